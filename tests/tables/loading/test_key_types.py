"""A correction meets its rows, even if its key column is read as another type."""

import pytest

from tables.loading import loader
from tables.loading.key_types import keys_among
from tables.loading.loads import undo
from tables.models import Load
from tests.support.actors import SYSTEM
from tests.support.workflows import retry_all
from tests.tables.loading.support import BY_FUND, arrive, keep_in_files, lines, load
from tests.upkeep.reprocessing.support import (
    READ,
    SAVE,
    apply,
    outcomes,
    receive,
    reprocess,
    run,
    step,
)

ACCEPT = f"{BY_FUND}, when_layout_changes: accept"
DOUBT = "may or may not be a key"
AS_TEXT = step("map_columns", columns=[{"name": "Fund", "type": "text"}, "Net"])
# The rows of some files, of which the last cannot be matched with those before.
UNSURE = [
    ["4000.10,1", "4000.10,2 A1,3"],
    ["4000.10,1", "4000.1,2 A1,3"],
    ["4000.10,1", "A1,2", "4000.10,3 A2,4"],
    ["5,1", "40.10,2 40.1,3 A1,4", "40.10,5"],
    ['"1,000",1 A1,2', "1000,3"],
    ['"1,000",1', '"1,000",2 A1,3'],
    ["A1,1", '"1,000",2', '"1,000",3 A1,4'],
    ["007,1", "7,2"],
    ["7,1", "007,2"],
    ["13/03/2026,1", "13/03/2026,2 TBC,3"],
    ["13/03/2026,1 TBC,2", "2026-03-13T00:00:00,3"],
    ["20260313,1", "13/03/2026,2"],
]
SURE = [
    (["7,1 8,2", "7,3 007,4", "7,5", "007,6"], "007,6 7,5 8,2"),
    (["1.5,1", "A1,2", "1.5,3", "1.5,4 A1,5"], "1.5,4 A1,5"),
    (["007,1", "07,2 A1,3"], "007,1 07,2 A1,3"),
]


def test_codes_stay_text_in_a_file_where_they_all_look_like_numbers(db):
    load(arrive("Fund,NAV 40.10,1 40.1,2 A1,3"), BY_FUND)

    for minute in 4, 5:
        load(arrive(f"Fund,NAV 40.10,{minute}", minute), BY_FUND)

    assert lines() == "40.1,2 40.10,5 A1,3"


def test_dates_that_an_earlier_file_left_as_text_are_not_doubled(db):
    by_date = "mode: upsert, key: [Date]"
    load(arrive("Date,NAV 13/03/2026,1 TBC,9"), by_date)
    assert load(arrive("Date,NAV 14/03/2026,2", 1), by_date).error == ""
    correction = arrive("Date,NAV 13/03/2026,3", 2)

    assert f"'2026-03-13' in row 2 {DOUBT}" in load(correction, by_date).error

    undo(Load.objects.earliest("pk"), SYSTEM)
    assert (load(correction, by_date).error, lines()) == ("", "2026-03-13,3 2026-03-14,2")


def file_of(rows, minute):
    return arrive(f"Fund,NAV,Fee {' '.join(f'{row},0.5' for row in rows.split())}", minute)


@pytest.mark.parametrize("files", UNSURE, ids=" > ".join)
def test_a_key_that_may_be_there_in_another_form_holds_its_file(db, files):
    for minute, rows in enumerate(files[:-1]):
        assert load(file_of(rows, minute), ACCEPT).error == ""
    before, error = lines(), load(file_of(files[-1], 9), ACCEPT).error

    assert lines() == before
    assert DOUBT in error or "matches rows on the dates" in error


@pytest.mark.parametrize(("files", "expected"), SURE)
def test_keys_that_meet_their_very_like_load_whatever_their_type(db, monkeypatch, files, expected):
    keep_in_files(monkeypatch)
    for minute, rows in enumerate(files):
        assert load(file_of(rows, minute), ACCEPT).error == ""

    assert lines().replace(",0.5", "") == expected


def test_the_rest_of_a_key_tells_such_rows_apart(db):
    how = "mode: replace, scope: [Fund, Date]"
    load(arrive("Fund,Date,NAV 7,2026-03-13,1"), how)

    assert load(arrive("Fund,Date,NAV 007,2026-03-14,2", 1), how).error == ""
    assert DOUBT in load(arrive("Fund,Date,NAV 007,2026-03-13,3", 2), how, dry_run=True).error


def test_text_that_map_columns_made_of_a_number_is_doubted_too(inbox):
    receive(inbox, 2, '"1,000",0.5,1 A1,0.5,2')
    save = step("save_rows", data_object="NAV", mode="upsert", key="Fund")
    run(SAVE, READ, AS_TEXT, save)
    receive(inbox, 3, '"1,000",0.5,3')

    assert DOUBT in run(SAVE, READ, AS_TEXT, save).error
    assert lines() == "1,000,1 A1,2"


def test_such_a_file_loads_once_all_the_earlier_ones_are_reprocessed_as_text(inbox):
    save = step(
        "save_rows", data_object="NAV", mode="upsert", key="Fund", when_layout_changes="accept"
    )
    for day, rows in (2, "4000.10,0,1"), (3, "4000.10,0,2"), (4, "4000.10,0,3 A1,0,4"):
        receive(inbox, day, rows)
        run(SAVE, READ, step("map_columns", columns=["Fund", "Net"]), save)
    reprocess()
    assert lines() == "4000.10,2"
    apply(SAVE, READ, AS_TEXT, save)
    reprocess(first="2026-03-03")
    assert lines() == "4000.10,2"

    assert outcomes(reprocess(dry_run=True)) == ["changed", "changed", "added"]
    reprocess(last="2026-03-03")
    retry_all()

    assert lines() == "4000.10,3 A1,4"


def test_plain_codes_are_not_all_fetched_to_check_the_next_file(db, monkeypatch):
    fetched = []

    def noting(*given):
        fetched.extend(found := list(keys_among(*given)))
        return found

    monkeypatch.setattr(loader, "keys_among", noting)
    for minute, rows in enumerate(["A1,1 09,1 11,1 12,1", "12,2 13,2"]):
        assert load(file_of(rows, minute), BY_FUND).error == ""

    assert sorted(cell.written for (cell,) in fetched) == ["09", "A1"]
