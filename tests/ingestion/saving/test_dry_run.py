from django.apps import apps

from tests.support.mail import make_email
from tests.support.saving import MONDAY, save_emails


def everything_stored(file_store):
    models = [
        model
        for label in ("core", "files", "tables", "ingestion", "vaults")
        for model in apps.get_app_config(label).get_models()
        if model.__name__ not in ("Workspace", "Mailbox")
    ]
    return [list(model.objects.values()) for model in models], sorted(file_store.rglob("*"))


def told(saved):
    emails = [email | {"id": None} for email in saved.emails]
    return emails, saved.already_saved, saved.more, saved.data_object


def test_a_dry_run_writes_nothing_and_tells_what_a_run_then_does(inbox, file_store):
    twice = make_email("twice")
    for number in range(3):
        inbox.receive(f"NAV {number}", attachments={"nav.csv": b"%d" % number, "x.exe": b""})
    inbox.receive(raw=twice, at=MONDAY.replace(hour=9))
    inbox.receive(raw=twice, at=MONDAY.replace(hour=9))

    for first in (True, False, False):
        before = everything_stored(file_store)
        dry = save_emails(max_emails=2, dry_run=True)

        assert everything_stored(file_store) == before
        assert dry.creates_data_object is first
        assert told(dry) == told(save_emails(max_emails=2))


def test_a_dry_run_leaves_out_mail_that_has_gone(inbox):
    gone = inbox.receive("gone")
    saved_then_gone = inbox.receive("saved")
    save_emails(max_emails=1)
    inbox.account.expunge(gone)
    inbox.account.expunge(saved_then_gone)

    dry = save_emails(dry_run=True)

    assert (dry.subjects, dry.already_saved) == ([], 0)


def test_a_dry_run_stops_at_its_time_limit_even_in_mid_download(inbox, start_proxy, monkeypatch):
    monkeypatch.setattr("ingestion.saving.save.DRY_RUN_SECONDS", 0.5)
    inbox.through(start_proxy(inbox.account.imap_port, stall_after=20_000))
    inbox.receive(attachments={"big.pdf": bytes(100_000)})

    dry = save_emails(dry_run=True)

    assert (dry.timed_out, dry.failed, dry.run.status) == (True, 0, "succeeded")
