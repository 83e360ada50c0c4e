"""What a failed run has done with new records is not done again when they are read again."""

import re

import pytest
from django.conf import settings
from django.db import transaction

from records.models import SavedEmail
from tables.models import Load
from tests.handling.support import activate, run, save, step
from tests.handling.test_digests import BY_FUND, NEW, load  # noqa: F401
from tests.outbound.chat.conftest import channel, waits  # noqa: F401
from tests.outbound.databases.conftest import sqlite  # noqa: F401
from tests.support.actors import SYSTEM
from tests.tables.combining.support import stored
from upkeep.deletion import delete_email
from upkeep.emptying import empty_run
from workflows.runs.control import see_through
from workflows.runs.resuming import resume, run_again

FAIL = step("fail", message="Down")
WRITE = step("write_to_database", connection="books", table="sums", mode="append")
SAVE = step("save_rows", data_object="Sums", mode="append")
EXPORT = step("write_file", name="new.csv")
ONCE = [("F1", "1.5"), ("F2", "1.5"), ("F3", "1.5")]


@pytest.fixture
def fail_and_go_on(request, mended):
    deliver = request.getfixturevalue("load")

    def fail_and_go_on(*steps):
        activate(NEW, *steps, FAIL)
        deliver("F1", "F2")
        assert [run().error, run().error] == ["Down", "Down"]
        deliver("F3")
        mended.add("Down")
        assert run().status == "succeeded"

    return fail_and_go_on


def test_rows_are_appended_once(sqlite, fail_and_go_on):  # noqa: F811
    fail_and_go_on(WRITE)

    assert sqlite("SELECT * FROM sums") == ONCE


@pytest.fixture
def copy(settings, tmp_path):
    settings.HOME = tmp_path
    return step("copy_files", folder="out", path="{{$time}} {{name}}")


def copied(collect=False):
    """The funds in each file, oldest first."""
    files = sorted((settings.HOME / "exchange" / "out").glob("*.csv"))
    funds = [re.findall(r"F\d", each.read_text()) for each in files]
    for each in files if collect else ():
        each.unlink()
    return funds


@pytest.mark.parametrize("before", [[], [EXPORT]], ids=["attachments", "written files"])
def test_files_are_copied_once_though_they_were_collected(load, mended, clock, copy, before):  # noqa: F811
    activate(NEW, *before, copy, FAIL)
    load("F1", "F2")
    run()
    assert copied(collect=True) == [["F1", "F2"]]
    clock.shift(60)
    assert (run().error, copied()) == ("Down", [])
    load("F3")
    failed = run()
    mended.add("Down")
    clock.shift(60)

    assert run().status == see_through(resume(failed, SYSTEM)).status == "succeeded"
    assert copied() == [["F3"]]


@pytest.mark.parametrize("copies_first", [0, 1], ids=["the first", "the second"])
def test_nor_is_an_export_if_two_runs_fail_and_are_resumed(load, mended, clock, copy, copies_first):  # noqa: F811
    activate(NEW, EXPORT, step("fail", message="Before"), copy, FAIL)
    load("F1")
    first = run()
    load("F2")
    if copies_first:
        mended.add("Before")
    second = run()
    mended.update(["Before", "Down"])

    for failed in first, second:
        clock.shift(60)
        assert see_through(resume(failed, SYSTEM)).status == "succeeded"

    assert copied() == ([["F1", "F2"]] if copies_first else [["F1"], ["F2"]])


def test_rows_whose_file_was_not_copied_go_in_the_next(fail_and_go_on, copy):
    fail_and_go_on(EXPORT, FAIL, copy)

    assert copied() == [["F1", "F2", "F3"]]


@pytest.mark.parametrize(("before", "copies"), [([], 1), ([EXPORT], 2)], ids=["old", "export"])
def test_a_later_time_is_a_new_copy_only_of_a_new_file(load, clock, copy, before, copies):  # noqa: F811
    load("F1")
    activate(step("read_records", data_object="NAV"), *before, copy)
    run()
    clock.shift(60)
    run()
    assert copied(collect=True) == [["F1"]] * copies

    assert (run().status, copied()) == ("succeeded", [["F1"]])


def test_rows_are_posted_once(channel, fail_and_go_on):  # noqa: F811
    fail_and_go_on(step("post_message", connection="desk", text="{{Fund}}"))

    assert channel.posts == [["F1"], ["F2"], ["F3"]]


@pytest.mark.parametrize("append", [WRITE, SAVE], ids=["database", "table"])
@pytest.mark.parametrize("files", [[["F1", "F2"]], [["F1"], ["F2"]]], ids=["one", "two"])
@pytest.mark.parametrize("edited", [False, True])
def test_a_total_is_not_appended_again(sqlite, load, mended, append, files, edited):  # noqa: F811
    activate(NEW, BY_FUND, append, FAIL)
    for funds in files:
        load(*funds)
    failed = run()
    load("F3")
    mended.add("Down")
    if edited:
        activate(NEW, BY_FUND, append)

    assert f"Run {failed.pk} appended" in run().error
    assert see_through(resume(failed, SYSTEM)).status == run().status == "succeeded"

    if append is WRITE:
        assert sqlite("SELECT * FROM sums") == ONCE
    else:
        assert sum(each.row_count for each in Load.objects.filter(object__name="Sums")) == 3


def test_a_total_that_was_not_appended_holds_up_nothing(sqlite, fail_and_go_on):  # noqa: F811
    fail_and_go_on(BY_FUND, FAIL, WRITE)

    assert sqlite("SELECT * FROM sums") == ONCE


def delete(subject):
    delete_email(SavedEmail.objects.get(subject=subject), SYSTEM)


@pytest.mark.parametrize(
    ("append", "gone"), [(SAVE, ["F1"]), (WRITE, ["F1", "F2"]), (SAVE, [])], ids=["1", "2", "run"]
)
def test_nor_if_the_failed_run_was_emptied(sqlite, load, mended, append, gone):  # noqa: F811
    activate(NEW, BY_FUND, append, FAIL)
    load("F1")
    load("F2")
    failed = run()
    for subject in gone:  # Its rows stay in the table.
        delete(subject)
    if not gone:  # As retention does.
        empty_run(failed.pk, transaction.atomic)
    load("F3")
    mended.add("Down")

    assert f"Run again on run {failed.pk}" in run().error
    assert see_through(run_again(failed, SYSTEM)).status == run().status == "succeeded"

    if append is WRITE:
        assert sqlite("SELECT * FROM sums") == ONCE
    else:
        assert sorted(each.partition(": ")[2] for each in stored("Sums")) == list(
            map(",".join, ONCE)
        )


@pytest.mark.parametrize("left", [[], ["Two"]])
def test_a_count_of_deleted_emails_holds_up_only_those_that_are_left(inbox, mended, left):
    activate(save(data_object="Mail"), name="Save")
    new = step("read_records", data_object="Mail", period="since_last_successful_run")
    activate(new, step("summarise", count="Emails"), SAVE, FAIL)
    for subject in ["One", *left]:
        inbox.receive(subject)
    run("Save")
    failed = run()
    delete("One")
    inbox.receive("Three")
    run("Save")
    mended.add("Down")

    if left:
        assert "count them twice" in run().error
        see_through(run_again(failed, SYSTEM))

    assert run().status == "succeeded"
    assert sorted(int(each.partition(": ")[2]) for each in stored("Sums")) == [1, 1 + len(left)]
