"""A correction meets its rows, even if its key column is read as another type."""

from tables.loading.loads import undo
from tables.models import Load
from tests.support.actors import SYSTEM
from tests.tables.loading.support import BY_FUND, arrive, lines, load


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

    assert "has rows with 2026-03-13 as text in Date" in load(correction, by_date).error

    undo(Load.objects.earliest("pk"), SYSTEM)
    assert (load(correction, by_date).error, lines()) == ("", "2026-03-13,3 2026-03-14,2")
