import mailbox
import os
import shutil

import pytest

from ingestion.actions.import_emails import IMPORT_EMAILS
from tests.support.mail import make_email
from tests.support.saving import records, summary
from workflows.runs import run_action

pytestmark = pytest.mark.django_db
RECEIVED = {"Received": "from a by b; Tue, 03 Mar 2026 09:30:00 +0100"}


def import_emails(*paths):
    settings = IMPORT_EMAILS.settings(paths=[path.as_uri() for path in paths])
    return summary(run_action(IMPORT_EMAILS, settings))


def test_the_same_mail_as_eml_mbox_and_maildir_is_saved_once(tmp_path):
    emails = [
        make_email("stamped", headers=RECEIVED, attachments={"nav.csv": b"1\r\n"}),
        make_email("dated", body="Hello\nFrom here on, use the new account.\n"),
        make_email("timeless", message_id=None, headers={"Date": None}),
    ]
    (tmp_path / "eml").mkdir()
    mbox, maildir = mailbox.mbox(tmp_path / "box"), mailbox.Maildir(tmp_path / "maildir")
    for number, raw in enumerate(emails):
        (tmp_path / "eml" / f"{number}.EML").write_bytes(raw)
        mbox.add(raw.replace(b"\r\n", b"\n"))
        maildir.add(raw)
    mbox.close()

    first = import_emails(tmp_path / "box")
    copy = import_emails(shutil.copytree(tmp_path / "eml", tmp_path / "copy"))
    rest = import_emails(tmp_path)

    assert (first.saved, copy.saved, rest.saved, rest.already_saved) == (3, 0, 0, 12)
    assert [(record["subject"], record["received"]) for record in records()] == [
        ("timeless", "1970-01-01T00:00:00Z"),
        ("dated", "2026-03-02T06:00:00Z"),
        ("stamped", "2026-03-03T08:30:00Z"),
    ]


def test_files_that_are_no_mail_are_named(tmp_path):
    (tmp_path / os.fsdecode(b"caf\xe9.eml")).write_bytes(make_email())
    (tmp_path / "broken.eml").write_bytes(b"%PDF-1.4")
    (tmp_path / "notes.txt").write_text("Date: today\nBuy milk")

    result = import_emails(tmp_path)

    assert (result.saved, result.failed) == (1, 1)
    assert "broken.eml" in result.notes[0]
    assert "notes.txt" in result.notes[1]
