import errno
from datetime import timedelta

import pytest
from django.db import DataError
from django.utils import timezone

from core.inserting import insert
from ingestion.models import Outcome
from tests.support.saving import RunFailed, records, save_emails

TOO_MANY_PARTS = (
    b"Subject: bomb\r\nContent-Type: multipart/mixed; boundary=b\r\n\r\n"
    + b"--b\r\n\r\nx\r\n" * 2100
)


def test_an_unreadable_email_blocks_nothing_and_is_retried_with_back_off(inbox):
    inbox.receive("older")
    inbox.receive(raw=TOO_MANY_PARTS)

    first, second, third = (save_emails(max_emails=1) for _ in range(3))

    assert (first.subjects, first.failed, first.run.status) == (["older"], 1, "failed")
    assert "2,000 parts" in first.failures[0]["reason"]
    assert (second.failed, third.failed, third.awaiting_retry) == (1, 0, 1)
    Outcome.objects.update(retry_at=timezone.now())
    assert save_emails().failed == 1
    assert Outcome.objects.get(fate="failed").retry_at > timezone.now() + timedelta(minutes=4)


def test_an_email_past_the_size_limit_is_not_even_fetched(inbox, start_proxy, monkeypatch):
    monkeypatch.setattr("ingestion.saving.matching.MAX_BYTES", 5000)
    proxy = inbox.through(start_proxy(inbox.account.imap_port))
    inbox.receive(attachments={"big.pdf": bytes(10_000)})

    assert (save_emails().failed, proxy.body_fetches) == (1, [])


def test_an_email_that_the_database_refuses_does_not_sink_its_batch(inbox, monkeypatch):
    for subject in ("before", "poison", "after"):
        inbox.receive(subject)

    def refusing(rows):
        rows = list(rows)
        if any(row.subject == "poison" for row in rows):
            raise DataError
        return insert(rows)

    with monkeypatch.context() as patched:
        patched.setattr("ingestion.saving.batch_writer.insert", refusing)
        first = save_emails()

    assert (first.subjects, first.failed) == (["after", "before"], 1)
    assert save_emails().subjects == ["poison"]


@pytest.mark.parametrize("all", [False, True])
def test_a_full_disk_fails_the_run_and_loses_nothing(inbox, monkeypatch, file_store, all):
    inbox.receive(attachments={"nav.csv": b"1"})

    def full(path):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patched, pytest.raises(RunFailed, match="The disk is full"):
        patched.setattr("files.store.folder.sync", full)
        save_emails(all=all)

    assert (records(), [path for path in file_store.rglob("*") if path.is_file()]) == ([], [])
    assert save_emails(all=all).saved == 1
