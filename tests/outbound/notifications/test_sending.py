import base64
import hashlib
import json
import socket
import time

import pytest
from django.urls import reverse
from django.utils import timezone

from core.models import Event
from outbound.email.sent import mark_delivered, send_again
from outbound.models import Notification, SentEmail
from outbound.notifications import sending
from outbound.notifications.alerts import fault, recovered
from outbound.notifications.sending import notify
from tests.outbound.notifications.conftest import (
    FAILING,
    KEY,
    notify_after_the_wait,
    run_and_notify,
    told,
)
from tests.support.actors import SYSTEM, acting
from tests.support.web_server import allow_addresses
from tests.support.workflows import activate

PAGED = FAILING + "    notify: [{webhook: pager}]"


def signature_by_the_specification(request):
    """HMAC-SHA256 as RFC 2104 defines it, over the id, timestamp and body joined by full stops."""
    signed = [request.headers[f"webhook-{name}"].encode() for name in ("id", "timestamp")]
    block = KEY.ljust(64, b"\0")
    inner = hashlib.sha256(bytes(b ^ 0x36 for b in block) + b".".join([*signed, request.body]))
    outer = hashlib.sha256(bytes(b ^ 0x5C for b in block) + inner.digest())
    return "v1," + base64.b64encode(outer.digest()).decode()


def test_a_webhook_is_signed(receiver):
    began = int(time.time())
    run_and_notify(activate(PAGED))
    [request] = receiver.requests
    assert request.headers["webhook-signature"] == signature_by_the_specification(request)
    assert began <= int(request.headers["webhook-timestamp"]) <= time.time()
    body = json.loads(request.body)
    assert (body["type"], body["data"]["workflow"]) == ("run.failed", "NAV")


def test_a_webhook_is_retried_ever_later_under_one_id_and_then_given_up(receiver):
    receiver.pages["/in"] = (503, {}, b"")
    run_and_notify(activate(PAGED))
    waits = []
    while (each := Notification.objects.get()).state == "retrying":
        waits.append((each.due_at - timezone.now()).total_seconds())
        notify_after_the_wait()
    assert waits == sorted(waits)
    assert waits[-1] > 23 * 3600
    assert (each.state, len(receiver.requests), Event.objects.count()) == ("undelivered", 10, 1)
    assert len({request.headers["webhook-id"] for request in receiver.requests}) == 1


def test_a_webhook_that_is_gone_is_not_retried(receiver):
    receiver.pages["/in"] = (410, {}, b"")
    run_and_notify(activate(PAGED))
    assert Notification.objects.get().state == "undelivered"


def test_no_socket_is_opened_to_an_address_that_is_not_allowed(receiver, monkeypatch):
    allow_addresses("")
    opened = []
    monkeypatch.setattr(socket.socket, "connect", lambda self, address: opened.append(address))
    monkeypatch.setattr("spark.celery.app.send_task", lambda *_, **__: None)
    run_and_notify(activate(PAGED))
    assert "private or local address" in Notification.objects.get().error
    assert opened == []


def test_a_notification_cannot_start_a_workflow(receiver, client):
    workflow = activate(PAGED + "\n    trigger: {type: webhook}")
    run_and_notify(workflow)
    [request] = receiver.requests
    headers = {name: value for name, value in request.headers.items() if name.startswith("x-")}
    url = reverse("webhook", args=[workflow.hook_token])
    assert client.post(url, request.body, "application/json", headers=headers).status_code == 400
    assert workflow.runs.count() == 1


def test_a_crash_after_the_email_went_does_not_double_it(relay, ann, monkeypatch):
    def die(*_):
        raise SystemExit

    fault("disk", "Disk full", "", [ann])
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(sending, "_record", die)
        notify()
    notify_after_the_wait()
    assert (Notification.objects.get().state, len(relay.received)) == ("sent", 1)


def test_an_email_whose_reply_was_lost_is_not_sent_again(relay, ann):
    relay.hang_up_after = {1}
    fault("disk", "Disk full", "", [ann])
    notify()
    sending.retry(Notification.objects.get(), SYSTEM)
    notify_after_the_wait()
    assert (Notification.objects.get().state, len(relay.received)) == ("uncertain", 1)


@pytest.mark.parametrize("decide", [mark_delivered, send_again])
def test_an_uncertain_alert_is_settled_by_the_decision_on_the_sent_page(relay, ann, decide):
    relay.hang_up_after = {1}
    fault("disk", "Disk full", "", [ann])
    notify()
    decide(SentEmail.objects.get(), acting(ann))
    notify()
    assert Notification.objects.get().state == "sent"


def test_an_alert_that_reaches_a_corrected_address_is_sent(relay, ann):
    relay.replies[ann.email] = "450 Domain not found"
    fault("disk", "Disk full", "", [ann])
    notify()
    ann.email = "Ann@right.example"
    ann.save()
    notify_after_the_wait()
    assert (Notification.objects.get().state, relay.recipients) == ("sent", [ann.email])


def test_a_recovery_waits_for_its_fault_to_be_delivered(relay, ann):
    relay.data_replies = ["451 Later"]
    fault("disk", "Disk full", "", [ann])
    fault("disk", "Disk still full", "", [ann])
    notify()
    recovered("disk")
    recovered("disk")
    notify()
    assert told(relay) == []
    notify_after_the_wait()
    assert told(relay) == [("ann", "Disk full"), ("ann", "Recovered: Disk full")]


def test_an_undelivered_alert_stays_on_home_until_it_is_sent(client, relay, ann):
    client.force_login(ann)
    relay.replies[ann.email] = "550 No such user"
    fault("disk", "<b>Disk</b>", "", [ann])
    notify()
    assert "1 alert could not be delivered" in client.get("/").text
    listed = client.get(reverse("notification-list")).text
    assert "No such user" in listed
    assert "&lt;b&gt;Disk" in listed

    relay.replies.clear()
    client.post(reverse("notification-retry", args=[Notification.objects.get().pk]))
    notify()
    assert told(relay) == [("ann", "<b>Disk</b>")]
    assert "could not be delivered" not in client.get("/").text


def test_an_alert_with_no_sender_can_be_dismissed(client, ann):
    client.force_login(ann)
    fault("disk", "Disk full", "", [ann])
    notify()
    assert "no default sender" in client.get("/").text
    client.post(reverse("notification-dismiss-all"))
    assert Notification.objects.get().state == "dismissed"
