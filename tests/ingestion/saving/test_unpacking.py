import os
from pathlib import Path

import pypdfium2
import pytest
from compressed_rtf import compress
from django.urls import reverse

from core.models import Event
from files.labels import create_label
from files.models import File
from files.passwords import FileLocked, readable_bytes
from files.store import blobs
from formats.containers.base import Keyring
from ingestion import tasks
from ingestion.actions.save_emails import IMPORT_EMAILS
from ingestion.saving.later_files import retry_locked
from records.models import SavedEmail
from tests.support.actors import SYSTEM
from tests.support.containers import (
    WORKBOOK,
    add_password,
    outlook_message,
    protected_pdf,
    protected_workbook,
    zipped,
)
from tests.support.saving import records, save_emails, summary
from vaults.models import Vault
from workflows.runs.control import run_action

PACK = {"nav.csv": b"1,2", "notes.txt": b"Final", "run.bat": b"echo"}


def listed(field="attachments"):
    (record,) = records()
    return [(file["name"], file.get("inside")) for file in record[field]]


def fired():
    events = Event.objects.filter(kind="file.received", quiet=False).order_by("pk")
    return [event.payload["name"] for event in events]


def test_inner_files_are_linked_labelled_and_announced(inbox):
    create_label("NAV", SYSTEM)
    inbox.receive(attachments={"outer.zip": zipped({"pack.zip": zipped(PACK)})})

    save_emails(labels=["NAV"])

    nav = File.objects.get(name="nav.csv", labels__name="NAV")
    assert (blobs.read(nav.blob_id), nav.parent.parent.name) == (b"1,2", "outer.zip")
    assert ("nav.csv", "pack.zip") in listed()
    assert listed("attachments_not_saved") == [("run.bat", "pack.zip")]
    assert fired() == ["outer.zip", "pack.zip", "nav.csv", "notes.txt"]


def test_a_container_is_kept_for_the_wanted_file_in_it(inbox):
    inbox.receive("Other", attachments={"other.zip": zipped({"a.txt": b"1"})})
    inbox.receive(attachments={"pack.zip": zipped(PACK), "b.zip": zipped({"b.txt": b"1"})})

    dry = save_emails(file_type="csv", dry_run=True)
    assert (dry.emails[0]["attachments"], File.objects.count()) == (["pack.zip", "nav.csv"], 0)

    assert save_emails(file_type="csv").left_out == 1
    assert listed() == [("pack.zip", None), ("nav.csv", "pack.zip")]


def test_a_later_save_unpacks_what_an_earlier_one_did_not_and_doubles_nothing(inbox):
    twins = zipped({"a/nav.csv": b"1", "b/nav.csv": b"1"})
    inbox.receive(attachments={"pack.zip": twins, "nav.csv": b"1"})
    save_emails(unpack=False)
    assert fired() == ["pack.zip", "nav.csv"]

    save_emails()
    save_emails(file_type="csv")
    save_emails(skip_already_saved=False)

    assert fired() == ["pack.zip", "nav.csv", "nav.csv", "nav.csv"]
    assert len(listed()) == 4


def test_winmail_dat_is_unpacked(inbox):
    case = Path(__file__).parents[2] / "formats/mime/cases/winmail-dat.eml"
    inbox.receive(raw=case.read_bytes())

    save_emails()

    assert listed() == [("winmail.dat", None), ("Fee accruals November.xlsx", "winmail.dat")]


def test_emails_that_hold_more_than_a_batch_are_all_saved_whole(inbox, monkeypatch):
    monkeypatch.setattr("ingestion.saving.scan.BYTES_A_BATCH", 1 << 20)
    large = bytes(range(256)) * 8200
    for _ in range(3):
        inbox.receive(attachments={"a.zip": zipped({"small": b"1", "large": large})})

    assert save_emails(all=True).saved == 3
    assert [blobs.read(file.blob_id) for file in File.objects.filter(name="large")] == [large] * 3


def test_a_new_password_opens_a_locked_zip_once_on_the_terms_of_its_save(inbox):
    create_label("NAV", SYSTEM)
    inbox.receive(attachments={"pack.zip": zipped(PACK, "right")})
    assert "Locked: pack.zip" in save_emails(file_type="csv", labels=["NAV"]).notes[0]
    assert records()[0]["attachments"][0]["locked"]

    add_password("wrong")
    assert retry_locked() == 0
    add_password("right")
    assert (retry_locked(), retry_locked()) == (1, 0)
    save_emails(file_name="*.csv")

    assert fired() == ["pack.zip", "nav.csv"]
    assert File.objects.get(name="nav.csv", labels__name="NAV").parent.locked is False


@pytest.mark.parametrize(
    ("name", "make"), [("a.xlsx", protected_workbook), ("a.pdf", protected_pdf)]
)
def test_a_locked_document_is_announced_when_it_can_be_read(inbox, name, make):
    inbox.receive(attachments={name: make("right")})
    save_emails()
    assert fired() == []
    with pytest.raises(FileLocked):
        readable_bytes(File.objects.get())

    add_password("right")
    retry_locked()

    assert fired() == [name]
    plain = readable_bytes(File.objects.get(locked=False))
    assert plain == WORKBOOK if name == "a.xlsx" else len(pypdfium2.PdfDocument(plain)) == 1


@pytest.mark.parametrize(
    ("senders", "limited", "opens"),
    [("fabrikam.example", False, True), ("contoso.example", False, False), ("", True, False)],
)
def test_only_the_senders_passwords_in_an_open_vault_are_tried(inbox, senders, limited, opens):
    add_password("right", senders, Vault.objects.create(name="Other", limited=limited))
    inbox.receive(attachments={"pack.zip": zipped(PACK, "right")})

    save_emails()
    retry_locked()

    assert ("nav.csv" in fired()) == opens


def test_a_new_password_wakes_the_task_that_tries_it(
    db, monkeypatch, django_capture_on_commit_callbacks
):
    sent = []
    monkeypatch.setattr("spark.celery.app.send_task", lambda task, *_, **__: sent.append(task))

    with django_capture_on_commit_callbacks(execute=True):
        add_password("right")

    assert sent == [tasks.retry_locked.name]


def test_a_password_that_comes_during_a_save_is_tried_as_soon_as_the_save_ends(
    inbox, monkeypatch, django_capture_on_commit_callbacks
):
    def send_task(task, *ids, **options):
        if task == "ingestion.retry_locked":
            retry_locked()

    add_password("right")  # Its own call to the worker has come and gone.
    monkeypatch.setattr("ingestion.saving.matching.keyring_for", lambda *sender: Keyring())
    monkeypatch.setattr("spark.celery.app.send_task", send_task)
    inbox.receive(attachments={"pack.zip": zipped(PACK, "right")})

    with django_capture_on_commit_callbacks(execute=True):
        assert "Locked: pack.zip" in save_emails().notes[0]

    assert "nav.csv" in fired()


def test_a_locked_file_that_fails_holds_up_no_other(inbox, monkeypatch):
    broken, read = zipped({"first.csv": b"1"}, "right"), blobs.read
    inbox.receive(attachments={"a.zip": broken, "b.zip": zipped(PACK, "right")})
    save_emails()
    add_password("right")

    with monkeypatch.context() as patch:
        patch.setattr(blobs, "read", lambda key: 1 / 0 if read(key) == broken else read(key))
        assert retry_locked() == 1
    assert retry_locked() == 1


def test_a_backfills_locked_files_trigger_nothing_when_they_open(inbox):
    inbox.receive(attachments={"pack.zip": zipped(PACK, "right")})
    save_emails(all=True)
    add_password("right")

    assert (retry_locked(), fired()) == (1, [])


def test_the_pages_show_what_is_locked_and_what_lies_inside(inbox, editor, client):
    inbox.receive(attachments={"outer.zip": zipped({"pack.zip": zipped(PACK, "right")})})
    save_emails()
    outer, inner = File.objects.order_by("pk")

    email = client.get(reverse("email-detail", args=[SavedEmail.objects.get().pk])).text
    pages = [client.get(reverse("file-detail", args=[each.pk])).text for each in (outer, inner)]

    assert "in outer.zip" in email and ">Locked<" in email
    assert ">pack.zip</a>" in pages[0]
    assert "No password for its sender opens it." in pages[1]


def test_import_takes_msg_files_and_reports_a_damaged_one(db, tmp_path):
    data = outlook_message("Gebühren", "nav@fabrikam.example", "Final", {"nav.csv": b"1,2"})
    (tmp_path / "good.msg").write_bytes(data)
    (tmp_path / "bad.msg").write_bytes(data[:700])

    saved = summary(
        run_action(IMPORT_EMAILS, IMPORT_EMAILS.settings(paths=[tmp_path.as_uri()]), actor=SYSTEM)
    )

    (record,) = records()
    assert (saved.subjects, saved.failed, listed()) == (["Gebühren"], 1, [("nav.csv", None)])
    assert (record["from_address"], record["body"].strip()) == ("nav@fabrikam.example", "Final")


def test_a_msg_file_that_was_imported_without_its_rtf_body_is_not_new(db, tmp_path):
    def imported(name, rtf):
        (tmp_path / name).write_bytes(outlook_message("NAV", "a@b.example", "", {}, rtf))
        os.utime(tmp_path / name, (1_700_000_000, 1_700_000_000))
        settings = IMPORT_EMAILS.settings(paths=[(tmp_path / name).as_uri()])
        return summary(run_action(IMPORT_EMAILS, settings, actor=SYSTEM)).subjects

    assert imported("before.msg", None) == ["NAV"]
    assert imported("now.msg", compress(rb"{\rtf1 Final}")) == []
