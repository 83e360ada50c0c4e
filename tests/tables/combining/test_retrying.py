"""A retry of some emails or files never gives a total of only those."""

import pytest

from records.models import SavedEmail
from tables.loading.loads import undo
from tables.models import Load
from tests.handling.support import READ, activate, apply, run, save, send, step, subjects
from tests.support.actors import SYSTEM
from tests.support.workflows import retry_all, stuck
from tests.tables.checks.support import decide, waiting
from tests.tables.combining.support import MAIL, keep, mail, output, stored, through
from tests.tables.mail import csv
from workflows.handling import retrying, totals
from workflows.handling.bulk import dismiss_each, retry_each
from workflows.models import Handling
from workflows.runs.control import see_through

TOTAL = step("summarise", sum=["N"], files="together")
COUNT = step("summarise", count="Emails")
FAIL = step("fail", message="down")
KEEP = keep("Totals")
# It fails on Two.csv alone, and beside the total.
BESIDE = step("map_columns", columns=[{"name": "X", "expression": "1 / (N - 2)"}]) | {
    "input": "Rows"
}
MENDED = step("map_columns", columns=["N"]) | {"input": "Rows"}


@pytest.fixture(autouse=True)
def three(inbox):
    mail(inbox, One="Fund,N A,1", Two="Fund,N A,2", Four="Fund,N A,4")


def items(*names):
    return Handling.objects.filter(email__subject__in=names, workflow__name="Flow")


def retry(*names):
    (again,) = retrying.retry(items(*names), SYSTEM)
    return see_through(again)


@pytest.mark.parametrize(
    ("steps", "rows"),
    [
        ([READ, TOTAL], ["7"]),
        ([COUNT], ["3"]),
        ([READ, step("query_tables", query="select sum(N) as N from input")], ["7"]),
        ([READ, step("remove_duplicates", key=["Fund"], files="together"), TOTAL], ["1"]),
    ],
)
@pytest.mark.parametrize("fails_first", [True, False])
def test_a_retry_of_one_email_takes_all_that_are_added_up(mended, steps, rows, fails_first):
    failed = through(save(), *([FAIL, *steps] if fails_first else [*steps, FAIL]), KEEP)
    mended.add("down")

    again = retry("Two")

    failed.refresh_from_db()
    assert (again.status, stuck(), failed.redone_by) == ("succeeded", [], again)
    assert [each.partition(": ")[2] for each in stored("Totals")] == rows


def test_a_total_of_each_file_leaves_the_others_alone(mended):
    through(*MAIL, FAIL, step("summarise", sum=["N"]), KEEP)
    mended.add("down")

    retry("Two")

    assert (stored("Totals"), sorted(stuck())) == (["Two: 2"], ["Four", "One"])


def test_what_is_sent_after_a_loaded_total_has_all_of_it(mended, smtp_server):
    through(*MAIL, TOTAL, KEEP, FAIL, send("Total {{N}}"))
    mended.add("down")

    retry("One")

    assert (subjects(smtp_server), stored("Totals")) == (["Total 7"], ["None: 7"])


def test_only_a_dismissed_email_is_left_out(mended):
    through(*MAIL, FAIL, TOTAL, KEEP)
    mended.add("down")
    dismiss_each(items("Four"), SYSTEM)

    retry("One")

    assert (stored("Totals"), stuck()) == (["None: 3"], [])


def test_an_email_that_has_been_held_since_stops_the_total(mended):
    through(*MAIL, FAIL, TOTAL, KEEP)
    mended.add("down")
    four = SavedEmail.objects.filter(subject="Four")
    four.update(held=True, demand="verified")

    assert f"would lack email {four.get().pk}" in retry("One").error
    four.update(held=False)
    result = retry_each(Handling.objects.all(), SYSTEM)
    see_through(*result.runs)

    assert (result.count, result.refused, stored("Totals"), stuck()) == (3, {}, ["None: 7"], [])


def test_a_total_that_the_settings_did_not_show_fails_and_is_whole_next_time(mended, monkeypatch):
    monkeypatch.setattr(totals, "_adds_up", lambda definition, sources: False)
    through(*MAIL, FAIL, TOTAL, KEEP)
    mended.add("down")

    assert "which this retry has left behind" in retry("One").error
    retry("Two")

    assert (stored("Totals"), stuck()) == (["None: 7"], [])


def test_more_emails_than_a_retry_usually_takes_make_one_total(mended, monkeypatch):
    monkeypatch.setattr(retrying, "ITEMS_A_RUN", 2)
    through(*MAIL, FAIL, TOTAL, KEEP)
    mended.add("down")

    result = retry_each(Handling.objects.all(), SYSTEM)
    see_through(*result.runs)

    assert (result.count, result.refused, stored("Totals")) == (3, {}, ["None: 7"])


@pytest.mark.parametrize("from_records", [False, True])
def test_emails_that_are_done_still_count_and_nothing_is_sent_twice(smtp_server, from_records):
    rows = [save(), READ | {"name": "Rows"}]
    if from_records:
        through(*MAIL, keep("Held"), name="Fill")
        rows = [step("read_records", data_object="Held") | {"name": "Rows"}]
    through(*rows, TOTAL, send("Total {{N}}"), BESIDE)
    assert len(stuck()) == 1
    apply(*rows, TOTAL, send("Total {{N}}"), KEEP, MENDED)

    retry_all()

    assert (stored("Totals"), subjects(smtp_server), stuck()) == (["None: 7"], ["Total 7"], [])


def test_an_undone_total_of_one_emails_files_comes_back_whole(inbox):
    inbox.receive("Pack", attachments={"a.csv": csv("Fund,N A,1"), "b.csv": csv("Fund,N A,2")})
    through(save(subject_contains="Pack"), READ, TOTAL, KEEP)
    undo(Load.objects.get(), SYSTEM)

    retry("Pack")

    assert stored("Totals") == ["Pack: 3"]


def test_the_other_side_of_a_comparison_keeps_all_its_emails(inbox, mended):
    mail(inbox, Books1="Fund,N A,1", Books2="Fund,N B,2", Custody="Fund,N A,1 B,3")
    books = save(subject_contains="Books"), READ | {"name": "Books"}
    compare = step("compare_rows", step="Books", key=["Fund"], columns=["N"])
    through(*books, save(subject_contains="Custody"), READ, FAIL, compare)
    mended.add("down")

    assert output(retry("Books1", "Custody")) == ["B,3,2,1,different"]


def test_no_count_of_emails_lacks_one_that_has_failed():
    check = {"name": "X", "expression": "1 if Subject != 'Two' else 1 / 0"}

    done = through(save(), step("map_columns", columns=["Subject", check]), COUNT)

    assert "would lack Two" in done.error


def test_emails_that_are_to_be_counted_are_approved_together():
    activate(save(), step("approve", role="admin"), COUNT, KEEP)
    run()
    assert len(waiting()) == 1

    decide("accept")

    assert stored("Totals") == ["None: 3"]


ODD = step("map_columns", columns=["Fund", "N", {"name": "X", "expression": "1 / (N - 2)"}])


@pytest.mark.parametrize("in_one_email", [False, True])
def test_a_total_that_an_edit_adds_has_what_was_done_too(inbox, in_one_email):
    files = {f"{n}.csv": csv(f"Fund,N A,{n}") for n in (1, 2, 4)}
    mine = save(subject_contains="Pack") if in_one_email else save()
    if in_one_email:
        inbox.receive("Pack", attachments=files)
    through(mine, READ, ODD, keep("Rows"))
    apply(mine, READ, keep("Rows", when_layout_changes="accept"), TOTAL, KEEP)

    retry_all()

    assert ([each.partition(": ")[2] for each in stored("Totals")], stuck()) == (["7"], [])
    assert len(stored("Rows")) == 3


def test_it_is_not_appended_to_the_rows_that_it_adds_up():
    through(*MAIL, ODD, step("map_columns", columns=["N"]), KEEP)
    apply(*MAIL, TOTAL, KEEP)

    assert "would count them twice" in retry("Two").error
    assert stored("Totals") == ["Four: 4", "One: 1"]
    for load in Load.objects.all():
        undo(load, SYSTEM)
    retry("Two")

    assert stored("Totals") == ["None: 7"]


BOOKS = save(subject_contains="Books"), READ, ODD | {"name": "Books"}
CUSTODY = save(subject_contains="Custody"), READ, ODD | {"name": "Custody"}
OF_BOOKS = {"step": "Books", "key": ["Fund"], "columns": ["N"]}
COMPARE = step("compare_rows", **OF_BOOKS) | {"input": "Custody"}
LOOK_UP = step("look_up", **OF_BOOKS, prefix="Our", when_missing="leave_empty")


@pytest.mark.parametrize("join", [COMPARE, LOOK_UP], ids=["compare", "look up"])
def test_the_other_side_must_not_lack_a_file_that_has_failed(inbox, join):
    files = {"a.csv": csv("Fund,N A,1"), "b.csv": csv("Fund,N B,2")}
    inbox.receive("Books", attachments=files)
    mail(inbox, Custody="Fund,N A,1")

    done = through(*BOOKS, *CUSTODY, join)

    assert "would lack b.csv" in done.error
    assert "would lack b.csv" in retry("Custody").error
    apply(BOOKS[0], READ | {"name": "Books"}, *CUSTODY, COMPARE)
    assert output(retry("Custody")) == ["B,,2,-2,only in table"]


@pytest.mark.parametrize("sides", [BOOKS + CUSTODY, CUSTODY + BOOKS], ids=["last", "first"])
def test_a_file_of_the_input_that_has_failed_stops_no_other(inbox, sides):
    mail(inbox, Books="Fund,N A,1", Custody1="Fund,N A,3", Custody2="Fund,N A,2")

    done = through(*sides, COMPARE)

    assert (output(done), stuck()) == (["A,3,1,2,different"], ["Custody2.csv"])


def test_the_files_of_the_other_side_wait_together(inbox):
    mail(inbox, Books1="Fund,N A,1", Books2="Fund,N B,5", Custody="Fund,N A,1 B,4")
    check = step("check_rows", rules=[{"column": "N", "max": 4}]) | {"name": "Books"}

    done = through(*CUSTODY, *BOOKS[:2], check, COMPARE)

    assert not any(each.row_count for each in done.steps.filter(action="compare_rows"))
    assert output(decide("accept").continued_in) == ["B,4,5,-1,different"]
