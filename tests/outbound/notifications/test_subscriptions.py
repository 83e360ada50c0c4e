import pytest
from django.urls import reverse

from core.events import EVENT_KINDS, raise_events
from core.models import Event, User
from outbound.models import Notification, Subscription
from outbound.notifications import alerts
from outbound.notifications.alerts import subscribe
from outbound.notifications.sending import notify
from tests.outbound.notifications.conftest import told
from tests.support.actors import acting
from tests.support.api_client import api_client
from tests.support.saving import save_emails
from tests.support.workflows import activate, logged, settle
from vaults.models import Vault


@pytest.fixture
def late(db):
    """Raises events of a kind that another package has registered."""
    alerts.register_event_kind(
        "late", "Late", lambda event: alerts.Alert(f"Late {event.key}", **event.payload)
    )
    yield lambda key, quiet=False, **payload: raise_events(
        [Event(kind="late", key=key, quiet=quiet, payload=payload)]
    )
    del EVENT_KINDS["late"]


@pytest.mark.parametrize("order", [(settle, notify), (notify, settle)])
def test_a_trigger_and_a_subscription_both_get_an_event_once(relay, ann, inbox, order):
    subscribe(acting(ann), "file.received")
    activate("""
        name: Load
        trigger: {type: file_received}
        steps: [{action: log, with: {message: ran}}]
    """)
    inbox.receive(attachments={"nav.csv": b"a,b\n1,2\n"})
    save_emails("ops")
    for work in order * 2:
        work()
    assert (told(relay), logged()) == ([("ann", "File received: nav.csv")], ["ran"])


def test_a_notification_that_is_saved_causes_no_other(relay, ann, inbox):
    subscribe(acting(ann), "email.saved")
    inbox.receive("NAV")
    save_emails("ops")
    notify()
    inbox.account.deliver(relay.received[0].raw)
    save_emails("ops")
    notify()
    assert Event.objects.filter(kind="email.saved").count() == 2
    assert told(relay) == [("ann", "Email saved: NAV")]


def test_a_backfill_an_earlier_event_and_a_broken_one_are_passed_over(relay, ann, late):
    late("earlier")
    subscribe(acting(ann), "late")
    late("backfill", quiet=True)
    late("broken", nonsense=1)
    late("NAV")
    notify()
    assert told(relay) == [("ann", "Late NAV")]


def test_a_burst_is_cut_short_by_email_but_whole_by_webhook(
    relay, receiver, ann, late, monkeypatch
):
    monkeypatch.setattr(alerts, "EMAILS_AN_HOUR", 2)
    subscribe(acting(ann), "late")
    subscribe(acting(ann), "late", "pager")
    for key in "abcde":
        late(key)
    notify()
    assert [title for _, title in told(relay)] == ["Late a", "Late b", "Too many to tell: Late"]
    assert len(receiver.requests) == 5


def test_a_limited_vault_is_told_of_only_to_members_and_its_own_webhooks(
    relay, receiver, ann, late
):
    vault = Vault.objects.create(name="Payroll", limited=True)
    vault.members.add(ann)
    subscribe(acting(User.objects.create_user("bob", "bob@fund.example")), "late")
    subscribe(acting(ann), "late")
    subscribe(acting(ann), "late", "pager")
    late("a", vaults=[vault.pk])
    notify()
    assert (told(relay), receiver.requests) == ([("ann", "Late a")], [])

    receiver.connection.vault = vault
    receiver.connection.save()
    late("b", vaults=[vault.pk])
    notify()
    assert len(receiver.requests) == 1


def test_people_manage_only_their_own_subscriptions(client, ann):
    other = subscribe(acting(User.objects.create_user("bob", "bob@fund.example")), "run.failed")
    client.force_login(ann)
    page = client.post(reverse("subscription-list"), {"kind": "email.saved"}, follow=True).text
    assert "By email to ann@fund.example" in page
    assert "bob@" not in page
    assert client.post(reverse("subscription-end", args=[other.pk])).status_code == 404
    client.post(reverse("subscription-end", args=[ann.subscriptions.get().pk]))
    assert list(Subscription.objects.all()) == [other]


def test_the_api_subscribes_with_the_send_scope_and_lists_deliveries(ann, late):
    assert api_client("read").post("subscriptions/", {"kind": "late"}).status_code == 403
    api = api_client("read", "send")
    assert api.post("subscriptions/", {"kind": "nope"}).status_code == 400
    made = api.post("subscriptions/", {"kind": "late"}).json()
    late("a")
    notify()
    [listed] = api.get("notifications/", undelivered=True).json()["results"]
    assert (listed["title"], listed["state"]) == ("Late a", "undelivered")
    assert api.post(f"notifications/{listed['id']}/retry/").json()["state"] == "waiting"
    assert api.http.delete(f"/api/v1/subscriptions/{made['id']}/").status_code == 204
    assert Notification.objects.get().subscription is None


def test_the_api_dismisses_the_one_alert_that_is_named(ann, late):
    api = api_client("read", "send")
    api.post("subscriptions/", {"kind": "late"})
    late("a")
    late("b")
    notify()
    first, second = api.get("notifications/", undelivered=True).json()["results"]
    url = f"notifications/{first['id']}/dismiss/"

    assert api_client("read").post(url).status_code == 403
    assert api.post("notifications/999999/dismiss/").status_code == 404
    assert api.post(url).json()["state"] == "dismissed"
    assert api.get("notifications/", undelivered=True).json()["results"] == [second]
