"""Saving more than fits in one batch."""

import threading

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from common.errors import SparkError
from ingestion.saving import scan
from ingestion.saving.summary import emails_of
from tests.support.processes import wait_for
from tests.support.proxy import Proxy
from tests.support.saving import RunFailed, records, save_emails

SUBJECTS = [f"NAV {number}" for number in range(6)]


@pytest.fixture
def proxy(inbox, monkeypatch):
    """In front of six emails, which make three batches."""
    monkeypatch.setattr(scan, "BYTES_A_BATCH", 25_000)
    for subject in SUBJECTS:
        inbox.receive(subject, body="figures\n" * 1200)
    with Proxy(inbox.account.imap_port) as proxy:
        yield inbox.through(proxy)


def while_judging(monkeypatch, subject, act):
    judge = scan.SaveScan._judge

    def watched(reading, item):
        if subject.encode() in item.raw:
            act()
        return judge(reading, item)

    monkeypatch.setattr(scan.SaveScan, "_judge", watched)


def test_the_next_batch_is_asked_for_while_this_one_is_read_and_only_once(proxy, monkeypatch):
    while_judging(monkeypatch, "NAV 5", lambda: wait_for(lambda: len(proxy.body_fetches) == 2))
    assert save_emails(all=True).subjects == SUBJECTS[::-1]
    assert len(proxy.body_fetches) == 3


def test_a_capped_run_downloads_nothing_beyond_its_cap(proxy):
    assert save_emails(max_emails=2).saved == 2
    assert sum(b"BODY.PEEK[]" in command for command in proxy.body_fetches) == 1


def test_what_other_settings_saved_is_not_downloaded_ahead(proxy):
    save_emails(all=True, save_attachments=False)
    assert save_emails(all=True).already_saved == 6
    assert len(proxy.body_fetches) == 3


def test_a_connection_that_drops_while_reading_ahead_loses_nothing(proxy):
    proxy.drop_before = b"Subject: NAV 3"
    assert save_emails(all=True).saved == 6
    assert proxy.drop_before is None
    assert [record["subject"] for record in records()] == SUBJECTS


def test_a_run_that_fails_does_not_wait_for_a_silent_server(proxy, monkeypatch):
    def fail():
        assert proxy.stalled.wait(30)
        raise SparkError("No more.")

    proxy.stall_after = 30_000
    while_judging(monkeypatch, "NAV 5", fail)
    with pytest.raises(RunFailed, match="No more"):
        save_emails(all=True)
    assert proxy.stalled.is_set()
    assert not [each for each in threading.enumerate() if each.name.startswith("read-ahead")]


def test_a_fault_in_downloading_keeps_the_batches_that_were_not_yet_committed(proxy, monkeypatch):
    fetch = scan.fetch

    def but_not_the_last(refs, source, ledgers, then):
        if not then:
            raise SparkError("No more.")
        return fetch(refs, source, ledgers, then)

    monkeypatch.setattr(scan, "fetch", but_not_the_last)
    with pytest.raises(RunFailed, match="No more"):
        save_emails(all=True)
    assert sorted(record["subject"] for record in records()) == SUBJECTS[2:]


def test_the_emails_of_a_save_are_streamed_newest_first(proxy, monkeypatch):
    monkeypatch.setattr("ingestion.saving.summary.SORTED_AT_ONCE", 4)
    step = save_emails(all=True).run.steps.get()
    assert [email["subject"] for email in emails_of(step)] == SUBJECTS[::-1]


def test_no_query_of_a_save_walks_through_the_saved_emails(proxy):
    """Without statistics, SQLite plans for six emails as it does for a million."""
    with CaptureQueriesContext(connection) as queries:
        assert save_emails(all=True).saved == 6
    if connection.vendor != "sqlite":
        return
    reads = [each["sql"] for each in queries if each["sql"].startswith("SELECT")]
    with connection.cursor() as cursor:
        steps = [row[3] for sql in reads for row in cursor.execute(f"EXPLAIN QUERY PLAN {sql}")]
    on_emails = [step for step in steps if "records_savedemail" in step]
    assert on_emails
    narrow = ("key=?", "rowid=?", "fingerprint=?", "original_id=?")
    assert [step for step in on_emails if not any(each in step for each in narrow)] == []
