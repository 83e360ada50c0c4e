import errno
from datetime import timedelta

import pytest
from django.db import DataError
from django.utils import timezone

from core.inserting import insert
from ingestion.attention import count_for
from ingestion.models import Outcome
from tests.support.actors import SYSTEM
from tests.support.copies import rename_login
from tests.support.saving import MONDAY, RunFailed, fails_to_save, records, save_emails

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


@pytest.mark.parametrize("moves_along", [True, False])
def test_a_failure_from_before_a_move_of_server_is_listed_until_it_is_saved(
    inbox, dovecot, moves_along
):
    inbox.receive("In the same second", at=MONDAY)
    save_emails()
    uid = inbox.receive("NAV", at=MONDAY)
    with fails_to_save():
        save_emails()
    if not moves_along:
        inbox.account.expunge(uid)
    rename_login(inbox, dovecot)

    assert save_emails().subjects == ["NAV"] * moves_along
    assert count_for(SYSTEM) == (0 if moves_along else 1)


def test_one_that_fails_on_both_servers_is_listed_once(inbox, dovecot):
    inbox.receive(raw=TOO_MANY_PARTS)
    save_emails()
    rename_login(inbox, dovecot)

    assert (save_emails().failed, count_for(SYSTEM)) == (1, 1)
