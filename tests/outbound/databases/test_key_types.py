"""A correction meets its rows or waits, even if its key column is read as another type."""

import pytest

from outbound.databases.target import Target
from tests.outbound.databases.test_write import NAV, UPSERT, arrives, load
from tests.support.workflows import retry_all
from tests.tables.loading.test_key_types import AS_TEXT, DOUBT
from tests.upkeep.reprocessing.support import READ, SAVE, apply, receive, reprocess, run, step

ACCEPT = UPSERT | {"when_layout_changes": "accept"}


@pytest.mark.parametrize(
    "files",
    [
        ["40.10 A1", "40.10"],
        ["A1", "40.10", "40.10 A1"],
        ['"1,000" A1', "1000"],
        ["007", "7"],
    ],
    ids=" > ".join,
)
def test_a_key_that_may_be_there_in_another_form_holds_its_file(books, files):
    def write(minute):
        rows = (f"{key},2026-03-02,{minute}.5" for key in files[minute].split())
        return load(arrives(*rows, minute=minute), mode="upsert", key=["Fund", "Date"]).error

    assert not any(map(write, range(len(files) - 1)))
    before = books(NAV)

    assert (DOUBT in write(len(files) - 1), books(NAV)) == (True, before)


def test_such_a_file_is_written_once_the_earlier_ones_are_reprocessed_as_text(sqlite, inbox):
    write = step("write_to_database", connection="books", table="nav", **ACCEPT)
    for day, rows in (2, "4000.10,0,1"), (3, "4000.10,0,2 A1,0,3"):
        receive(inbox, day, rows)
        last = run(SAVE, READ, step("map_columns", columns=["Fund", "Net"]), write)
    assert DOUBT in last.error

    apply(SAVE, READ, AS_TEXT, write)
    reprocess(last="2026-03-02")
    retry_all()

    assert sqlite("SELECT * FROM nav") == [("4000.10", "2"), ("A1", "3")]


def test_plain_codes_are_not_all_fetched_to_check_the_next_file(books, monkeypatch):
    fetched, distinct = [], Target.distinct

    def noting(*given):
        fetched.extend(found := list(distinct(*given)))
        return found

    monkeypatch.setattr(Target, "distinct", noting)
    for minute, keys in enumerate([["A1", "09", "11", "12"], ["12", "13"]]):
        rows = (f"{key},2026-03-02,1.5" for key in keys)
        assert load(arrives(*rows, minute=minute), mode="upsert", key=["Fund", "Date"]).error == ""

    assert (sorted(fetched), len(books(NAV))) == ([["09"], ["A1"]], 5)
