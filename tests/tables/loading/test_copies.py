"""A table that is replaced with what Read Records finds in another."""

import pytest

from tables.loading.loads import undo
from tables.models import Load
from tests.support.actors import SYSTEM
from tests.support.workflows import retry_all
from tests.tables.loading.support import arrive, lines
from tests.upkeep.reprocessing.support import run, step

pytestmark = pytest.mark.django_db
READ = step("read_records", data_object="Prices")
REPLACE = step("save_rows", data_object="NAV", mode="replace")


def price(rows, minute):
    read = step("read_table", file=arrive(f"Fund,NAV {rows}", minute).pk)
    run(read, step("save_rows", data_object="Prices", mode="upsert", key="Fund"))


def test_it_gets_the_rows_of_every_file_and_follows_them():
    price("A,1 B,2", 0)
    price("B,3 C,4", 1)
    assert (run(READ, REPLACE, name="Copy").error, lines()) == ("", "A,1 B,3 C,4")

    price("A,5", 2)
    assert (run(READ, REPLACE, name="Copy").error, lines()) == ("", "A,5 B,3 C,4")

    for load in Load.objects.filter(object__name="Prices").order_by("pk")[1:]:
        undo(load, SYSTEM)
    assert (run(READ, REPLACE, name="Copy").error, lines()) == ("", "A,1 B,2")


def test_it_is_not_replaced_with_only_some_files():
    price("A,1", 0)
    share = step("map_columns", columns=["Fund", {"name": "NAV", "expression": "2 / NAV"}])
    run(READ, share, REPLACE, name="Copy")
    price("B,2", 1)
    price("C,0", 2)

    run(READ, share, REPLACE, name="Copy")
    assert lines() == "A,2"
    run(step("read_records", data_object="Prices"), REPLACE, name="Copy")
    retry_all()
    assert lines() == "A,1 B,2 C,0"


def test_of_the_files_that_are_new_since_the_last_run_the_latest_wins():
    price("A,1", 0)
    price("B,2", 1)
    since = step("read_records", data_object="Prices", period="since_last_successful_run")

    assert (run(since, REPLACE, name="Copy").error, lines()) == ("", "B,2")
