import pytest

from core.models import Workspace
from files.uploads import upload
from tests.support.actors import SYSTEM
from tests.support.saving import MONDAY, save_emails
from tests.support.workflows import apply, run
from vaults.models import Vault
from workflows.models import Run
from workflows.runs.control import see_through
from workflows.runs.resuming import resume, run_again
from workflows.table import Table

pytestmark = pytest.mark.django_db

SINCE = "period: since_last_successful_run"


def reading(settings, then="", source="Mail"):
    step = f"{{action: read_records, with: {{data_object: {source}, {settings}}}}}"
    return f"{{name: Read, steps: [{step}, {then}]}}"


def read(done, column="subject"):
    return [row.values[column] for row in Table(done.steps.get(action="read_records"))]


def arrive(inbox, subject, day=2, hour=6, **content):
    inbox.receive(subject, at=MONDAY.replace(day=day, hour=hour), **content)
    save_emails(data_object="Mail")


def test_days_are_those_of_the_workspace_and_both_ends_count(inbox):
    Workspace.objects.filter(pk=Workspace.current().pk).update(time_zone="Asia/Tokyo")
    for subject, day, hour in (("4th", 3, 15), ("3rd", 3, 14), ("2nd", 2, 6), ("5th", 5, 6)):
        arrive(inbox, subject, day, hour)

    assert read(run(reading("from_date: 2026-03-03, to_date: 2026-03-04"))) == ["3rd", "4th"]
    assert read(run(reading("period: entire_day, day: 2026-03-04"))) == ["4th"]


def test_emails_of_one_second_are_read_in_their_order_of_delivery(inbox):
    for subject in ("first", "second", "third"):
        inbox.receive(subject, at=MONDAY)
    save_emails(data_object="Mail")

    assert read(run(reading("period: date_range"))) == ["first", "second", "third"]


def test_each_email_is_read_once_even_if_it_is_saved_long_after_it_came(inbox):
    arrive(inbox, "Friday", day=6)
    assert read(run(reading(SINCE), dry_run=True)) == read(run(reading(SINCE))) == ["Friday"]

    arrive(inbox, "Monday")

    assert [read(run(reading(SINCE))) for _ in range(2)] == [["Monday"], []]


def test_what_a_failed_run_read_is_read_again(inbox, mended):
    arrive(inbox, "A")
    assert run(reading(SINCE, "{action: fail, with: {message: Down}}")).status == "failed"

    assert read(run(reading(SINCE))) == ["A"]


def test_resuming_a_failed_run_repeats_nothing_that_the_next_has_read(inbox, mended):
    flow = reading(SINCE, "{action: fail, with: {message: Down}}")
    arrive(inbox, "A")
    failed = run(flow)
    mended.add("Down")
    assert read(run(flow)) == ["A"]

    resumed = see_through(resume(failed, SYSTEM))

    assert (resumed.status, read(resumed)) == ("succeeded", [])


def test_two_failed_runs_that_are_both_resumed_share_no_record(inbox, mended):
    flow, failed = reading(SINCE, "{action: fail, with: {message: Down}}"), []
    for subject in "AB":
        arrive(inbox, subject)
        failed.append(run(flow))
    mended.add("Down")

    assert [read(see_through(resume(each, SYSTEM))) for each in failed] == [["A"], ["B"]]


def test_a_retry_leaves_newer_records_to_the_next_run(inbox, mended):
    flow = reading(SINCE, "{action: fail, with: {message: Down}}")
    arrive(inbox, "A")
    failed = run(flow)
    mended.add("Down")
    arrive(inbox, "B")

    assert read(see_through(run_again(failed, SYSTEM))) == ["A"]
    assert read(run(flow)) == ["B"]


def test_overlapping_runs_neither_share_nor_lose_a_record(inbox):
    arrive(inbox, "A")
    first = Run.objects.filter(pk=run(reading(SINCE)).pk)
    first.update(status="queued", retry_at=MONDAY.replace(year=2999))
    arrive(inbox, "B")
    assert read(run(reading(SINCE))) == []

    first.update(status="succeeded")

    assert read(run(reading(SINCE))) == ["B"]


def test_only_running_again_returns_to_a_file_that_was_set_aside(inbox):
    arrive(inbox, "Good", attachments={"a.csv": b"Fund,Date\nA,2026-04-03\n"})
    arrive(inbox, "Bad", attachments={"b.csv": b"Fund,Date\nB,03/04/2026\n"})
    first = run(reading(SINCE, "{action: read_table}"))
    assert first.partial
    assert read(run(reading(SINCE))) == []

    apply(reading(SINCE, "{action: read_table, with: {day_first: true}}"))
    again = see_through(run_again(first, SYSTEM))

    assert (again.status, read(again)) == ("succeeded", ["Bad"])


def test_a_tables_new_rows_are_read_with_their_source():
    def load(name, data):
        upload(name, data, Vault.default(), SYSTEM)
        done = run(f"""
        name: Load
        steps:
        - {{action: read_table, with: {{file: {name}}}}}
        - {{action: save_rows, with: {{data_object: NAV, mode: upsert, key: [Fund]}}}}
        """)
        assert done.error == ""

    load("first.csv", b"Fund,NAV\nA,1.50\nB,2.50\n")
    assert read(run(reading(SINCE, source="NAV")), "NAV") == ["1.50", "2.50"]
    load("second.csv", b"Fund,NAV\nB,2.75\n")

    (row,) = Table(run(reading(SINCE, source="NAV")).steps.get())

    assert (row.values, row.source.name) == ({"Fund": "B", "NAV": "2.75"}, "second.csv")
    assert read(run(reading("period: entire_day", source="NAV")), "NAV") == ["1.50", "2.75"]
