from datetime import timedelta
from email import message_from_bytes, policy
from urllib.parse import unquote

import pytest
from django.utils import timezone

from core.models import Event
from files.models import File
from ingestion.sender_checks.verdicts import check_senders
from providers.microsoft import messages, source
from records.models import DataObject, SavedEmail
from tests.providers.contract import PNG, add
from tests.support.mail import make_email
from tests.support.microsoft.wire import Response, error
from tests.support.saving import MONDAY, records, save_emails

PDF = b"%PDF-1.7 the figures"


def names(record, key="attachments"):
    return [each["name"] for each in record[key]]


def test_a_record_links_to_outlook_and_lists_cloud_links_as_not_saved(outlook):
    raw = make_email(attachments={"nav.pdf": PDF})
    outlook.add(raw, MONDAY, links=("Budget.xlsx", "nav.pdf"))

    save_emails()

    (record,) = records()
    assert DataObject.objects.get().name == "Emails - Outlook (ops@fund.example)"
    assert record["link"].startswith("https://outlook.example/owa/?ItemID=AAk%2F%2B")
    assert names(record) == ["nav.pdf"]
    assert names(record, "attachments_not_saved") == ["Budget.xlsx", "nav.pdf (link)"]
    assert "in the cloud" in record["attachments_not_saved"][0]["reason"]


@pytest.mark.parametrize("count", [1, 6])
def test_a_link_has_the_ordinary_id_since_outlook_does_not_open_an_immutable_one(
    microsoft, outlook, count
):
    messages = [add(outlook, f"NAV {number}", number) for number in range(count)]
    microsoft.take_counts()

    save_emails()

    linked = [unquote(record["link"].partition("=")[2]) for record in records()]
    assert linked == [each.ordinary_id for each in messages]
    assert sum("Immutable" not in c.headers.get("prefer", "") for c in microsoft.graph.calls) == 1


def test_headers_spare_a_download_only_when_they_can_be_trusted(microsoft, outlook):
    def person(address):
        return {"from": address and {"emailAddress": {"name": "F", "address": address}}}

    for minute, stored in enumerate([None, "/O=EXCHANGELABS/CN=A@B", "alias@other.example"]):
        when = MONDAY + timedelta(minutes=minute)
        outlook.add(make_email(f"wanted {minute}"), when, overrides=person(stored))
    add(outlook, "unwanted", sender="a@other.example")
    microsoft.take_counts()

    assert save_emails(sender="fabrikam.example").saved == 3
    assert sum(call.segments[-1] == "$value" for call in microsoft.graph.calls) == 3


@pytest.mark.parametrize("moment", ["?$select", "/$value"])
def test_mail_that_leaves_or_moves_between_list_and_get(microsoft, outlook, moment):
    gone, moved = add(outlook, "gone"), add(outlook, "moved", 1)
    microsoft.on(gone.id + moment, lambda: outlook.remove(gone), times=1)
    microsoft.on(moved.id + moment, lambda: outlook.move(moved, "NAV"), times=1)

    saved = save_emails()

    assert (saved.failed, saved.subjects) == (0, ["moved"])
    assert save_emails(folder="NAV").saved == 0


@pytest.mark.parametrize(("result", "verdict"), [("fail", "failed"), ("pass", "unknown")])
def test_a_rebuilt_email_keeps_a_failed_sender_check(outlook, result, verdict):
    stamp = f"spf=none smtp.mailfrom=x.example; DMARC={result} header.from=fabrikam.example"
    outlook.add(make_email(headers={"Authentication-Results": stamp}), MONDAY, mime_fails=True)

    save_emails()
    check_senders()

    assert SavedEmail.objects.get().verdict == verdict


@pytest.mark.parametrize("headers", [{}, {"internetMessageHeaders": None}])
def test_without_mime_the_email_is_rebuilt_and_never_doubled(outlook, headers):
    content = {"attachments": {"Gebühren.pdf": PDF}, "inline_images": {"logo": PNG}}
    raw = make_email("Européen — 基金", sender='"Müller, Zoë" <zoe@woodgrove.example>', **content)
    mail = message_from_bytes(raw, policy=policy.SMTP)
    mail.add_attachment(message_from_bytes(make_email("Forwarded"), policy=policy.SMTP))
    message = outlook.add(
        mail.as_bytes(), MONDAY, mime_fails=True, links=("Cloud.xlsx",), overrides=headers
    )

    save_emails()
    (rebuilt,) = records()
    message.mime_fails = False
    outlook.move(message, "NAV")
    save_emails(folder="NAV")

    (whole,) = records()
    assert names(rebuilt) == names(whole) == ["Gebühren.pdf", "Forwarded.eml"]
    assert rebuilt["attachments"][0] == whole["attachments"][0]
    assert "Cloud.xlsx" in names(rebuilt, "attachments_not_saved")
    for name in ("id", "subject", "from", "to", "message_id", "received"):
        assert rebuilt[name] == whole[name]
    assert rebuilt["body"].strip() == whole["body"].strip()
    assert sorted(Event.objects.values_list("kind", flat=True)) == [
        "email.saved",
        "file.received",
        "file.received",
    ]


def test_an_email_that_cannot_be_had_at_all_fails_alone_and_is_tried_again(microsoft, outlook):
    outlook.add(make_email("stuck", attachments={"a.pdf": PDF}), MONDAY, mime_fails=True)
    add(outlook, "fine", 1)
    microsoft.on("/attachments/", error(500, "ErrorInternalServerError"), times=5)

    first = save_emails()

    assert (first.subjects, first.failed) == (["fine"], 1)
    assert save_emails().subjects == ["stuck"]


@pytest.mark.parametrize("way", ["announced", "unannounced", "rebuilt"])
def test_an_email_past_the_size_limit_fails_alone(microsoft, outlook, monkeypatch, way):
    for module in (source, messages):
        monkeypatch.setattr(module, "MAX_BYTES", 5000)
    raw = make_email(attachments={"a.pdf": bytes(6000)})
    large = outlook.add(raw, MONDAY, mime_fails=way == "rebuilt")
    if way == "unannounced":
        microsoft.on(f"{large.id}/$value", Response(200, raw, delivery=way))
    add(outlook, "small", 1)

    saved = save_emails()

    assert saved.subjects == ["small"]
    assert "over the limit" in saved.failures[0]["reason"]


def being_scanned(outlook, age=timedelta(minutes=1)):
    same = {"subject": "NAV", "message_id": "<nav@fabrikam.example>"}
    return outlook.add(
        make_email(attachments={"nav.pdf": PDF}, **same),
        timezone.now() - age,
        while_scanned=make_email(attachments={"nav.pdf": b"placeholder"}, **same),
    )


@pytest.mark.parametrize("filters", [{}, {"file_type": "pdf"}, {"only_unread": True}], ids=str)
def test_an_email_is_completed_in_the_same_record_when_the_scanner_lets_go(outlook, filters):
    message = being_scanned(outlook)

    runs = [save_emails(**filters), save_emails(**filters)]
    (waiting,) = records()
    assert [(run.saved, run.waiting) for run in runs] == [(1, 1), (0, 1)]
    assert (names(waiting), names(waiting, "attachments_not_saved")) == ([], ["nav.pdf"])
    assert not Event.objects.exists()
    outlook.change(message, while_scanned=None, read=True)
    runs = [save_emails(**filters), save_emails(**filters)]

    (record,) = records()
    assert [(run.saved, run.waiting) for run in runs] == [(1, 0), (0, 0)]
    assert (record["id"], record["attachments_not_saved"]) == (waiting["id"], [])
    assert (names(record), File.objects.get().blob.size) == (["nav.pdf"], len(PDF))
    assert Event.objects.count() == 2


def test_a_scan_that_ends_during_the_download_loses_nothing(microsoft, outlook):
    message = being_scanned(outlook)
    microsoft.on("$value", lambda: outlook.change(message, while_scanned=None), times=1)

    save_emails(), save_emails()

    assert [names(record) for record in records()] == [["nav.pdf"]]


def test_a_placeholder_that_stays_is_given_up_and_never_becomes_a_file(outlook):
    being_scanned(outlook, timedelta(days=3))

    assert save_emails().waiting == 0
    save_emails(subject_contains="NAV")

    assert records()[0]["attachments_not_saved"] == [
        {"name": "nav.pdf", "reason": "Microsoft's scanner did not release it"}
    ]
    assert not File.objects.exists()
