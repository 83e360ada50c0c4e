"""Write to Database follows a reprocess, and its undo."""

from unittest.mock import patch

import pytest

from common.errors import RetryableError
from outbound.databases import rewriting
from outbound.databases.reprocessing import Rewriter
from records.models import SavedEmail
from tests.support.actors import SYSTEM
from tests.support.workflows import retry_all
from tests.tables.checks.support import decide
from tests.tables.mail import csv
from tests.upkeep.reprocessing.support import (
    APPEND,
    READ,
    RIGHT,
    SAVE,
    WRONG,
    apply,
    cells,
    outcomes,
    receive,
    reprocess,
    run,
    step,
    undo,
)
from upkeep.deletion import delete_email
from workflows.models import TableChunk

MODES = [
    {"mode": "append"},
    {"mode": "upsert", "key": "Fund"},
    {"mode": "replace", "scope": "Fund"},
]


def write(mode="append", **settings):
    return step("write_to_database", connection="books", table="nav", mode=mode, **settings)


def rows(books):
    return " ".join(map(",".join, books('SELECT "Fund", "NAV" FROM nav')))


@pytest.mark.parametrize("how", MODES)
def test_each_files_rows_are_replaced_and_put_back(books, inbox, how):
    receive(inbox, 2, "A,10,1 B,20,2")
    run(SAVE, READ, WRONG, write(**how))
    receive(inbox, 3, "A,10,3")  # By the wrong mapping, the same row as the day before.
    run(SAVE, READ, WRONG, write(**how))
    apply(SAVE, READ, RIGHT, write(**how))
    wrong, appends = rows(books), how["mode"] == "append"

    preview = reprocess(last="2026-03-02", dry_run=True)
    assert (rows(books), cells(preview)[0]) == (wrong, ("changed", "A", "NAV", "10", "1"))
    first = reprocess(last="2026-03-02")
    assert rows(books) == "A,1 " * appends + "A,10 B,2"
    second = reprocess()
    assert (rows(books), outcomes(second)) == ("A,1 " * appends + "A,3 B,2", ["same", "changed"])

    assert [undo(each).error for each in (second, first)] == ["", ""]
    assert rows(books) == wrong


@pytest.mark.parametrize("how", MODES[1:])
def test_a_key_that_a_file_gives_up_goes_back_to_the_file_before(sqlite, inbox, how):
    receive(inbox, 2, "A,10,1")
    run(SAVE, READ, WRONG, write(**how))
    receive(inbox, 3, "A,20,2 B,30,3 C,5,5")
    run(SAVE, READ, WRONG, write(**how))
    only_b = step("filter_rows", column="Fund", operator="equals", compare_to="B")
    apply(SAVE, READ, WRONG, only_b, write(**how))

    later = reprocess(first="2026-03-03")
    assert rows(sqlite) == "A,10 B,30"
    earlier = reprocess(last="2026-03-02")
    assert (rows(sqlite), outcomes(earlier)) == ("B,30", ["removed"])

    assert [undo(each).error for each in (earlier, later)] == ["", ""]
    assert rows(sqlite) == "A,20 B,30 C,5"


@pytest.mark.parametrize("how", MODES[1:])
@pytest.mark.parametrize("days", [(2, 3), (3, 2)])
def test_it_goes_back_however_many_writes_lie_between(sqlite, inbox, how, days):
    for day in days:
        receive(inbox, day, f"A,{day},1 B,{day},1")
        run(SAVE, READ, WRONG, write(**how))
    only_b = step("filter_rows", column="Fund", operator="equals", compare_to="B")
    apply(SAVE, READ, WRONG, only_b, write(**how))

    with patch.object(rewriting, "WRITES_RECALLED", 0):
        reprocess(first="2026-03-03")

    assert rows(sqlite) == "A,2 B,3"


def test_the_files_of_one_email_that_share_a_scope_keep_each_others_rows(sqlite, inbox):
    files = {"a.csv": csv("Fund,Gross,Net A,10,1"), "b.csv": csv("Fund,Gross,Net B,2,2")}
    inbox.receive(attachments=files)
    run(SAVE, READ, WRONG, write("replace"))
    apply(SAVE, READ, RIGHT, write("replace"))

    assert (outcomes(reprocess()), rows(sqlite)) == (["changed", "same"], "A,1 B,2")


def test_a_file_that_was_brought_in_leaves_again_with_an_undo(sqlite, inbox):
    receive(inbox, 2, "A,10,1")
    run(SAVE)
    apply(SAVE, READ, RIGHT, write())

    assert outcomes(reprocess(dry_run=True)) == ["added"]
    applied = reprocess()
    assert rows(sqlite) == "A,1"
    assert (undo(applied).error, rows(sqlite)) == ("", "")


def test_a_row_with_a_twin_keeps_the_twin_and_its_own_key(postgres, inbox):
    postgres('CREATE TABLE nav (id serial PRIMARY KEY, "Fund" text, "NAV" numeric)')
    for day in 2, 3:
        receive(inbox, day, f"A,10,{day}")
    run(SAVE, READ, WRONG, write())
    apply(SAVE, READ, RIGHT, write())

    reprocess(first="2026-03-03")

    assert postgres("SELECT * FROM nav") == [("1", "A", "10"), ("3", "A", "3")]


@pytest.mark.parametrize("is_edited", [True, False])
def test_appended_rows_that_cannot_be_found_again_are_not_doubled(sqlite, inbox, is_edited):
    receive(inbox, 2, "A,10,1 B,20,2")
    run(SAVE, READ, WRONG, write())
    apply(SAVE, READ, RIGHT, write())
    if is_edited:
        sqlite("UPDATE nav SET NAV = '11' WHERE Fund = 'A'")
    else:
        TableChunk.objects.update(least_record=None)
    before = rows(sqlite)

    (file,) = reprocess().files

    assert (file.outcome, "no longer has" in file.reason, rows(sqlite)) == ("kept", True, before)


@pytest.mark.parametrize("is_retried", [True, False])
def test_a_step_that_stops_just_after_the_commit_can_be_retried_and_undone(
    sqlite, inbox, is_retried
):
    receive(inbox, 2, "A,10,1")
    run(SAVE, READ, WRONG, write())
    apply(SAVE, READ, RIGHT, write())
    with patch.object(Rewriter, "_tell", side_effect=RetryableError("The line went dead.")):
        stopped = reprocess()

    if is_retried:
        assert [each.error for each in retry_all()] == [""]

    assert rows(sqlite) == "A,1"
    assert (undo(stopped).error, rows(sqlite)) == ("", "A,10")


def test_a_total_that_was_approved_takes_the_place_of_all_its_files(sqlite, inbox):
    inbox.receive(attachments={"a.csv": csv("Fund,NAV A,1"), "b.csv": csv("Fund,NAV A,2")})
    run(SAVE, READ, write())
    total = step("summarise", by=["Fund"], sum=["NAV"], files="together")
    apply(SAVE, READ, total, step("approve", role="admin"), write())

    reprocess()
    decide("accept")

    assert rows(sqlite) == "A,3"


@pytest.mark.parametrize(("how", "left"), [(MODES[0], "A,1 A,2"), (MODES[1], "A,2")])
def test_a_tables_rows_are_not_written_again_when_their_email_is_deleted(sqlite, inbox, how, left):
    receive(inbox, 2, "A,10,1")
    receive(inbox, 3, "A,20,2")
    run(SAVE, READ, RIGHT, APPEND)
    copy = step("read_records", data_object="NAV"), write(**how)
    run(*copy, name="Copy")

    delete_email(SavedEmail.objects.get(subject="NAV 2"), SYSTEM)

    assert (run(*copy, name="Copy").error, rows(sqlite)) == ("", left)
