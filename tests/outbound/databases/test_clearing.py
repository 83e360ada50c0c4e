"""A table of breaks in another database follows the latest file, also if that has none."""

import pytest

from tests.handling.conftest import clock  # noqa: F401
from tests.handling.support import step
from tests.tables.checks.support import decide
from tests.tables.combining.support import MAIL, fill, through
from tests.tables.combining.test_clearing import COMPARE, HEAD, statement
from tests.upkeep.reprocessing import support as reprocessing

BY_FUND = {"mode": "replace", "scope": ["fund"]}
BY_KEY = {"mode": "upsert", "key": ["Fund", "ISIN"]}


@pytest.fixture(autouse=True)
def book(inbox):
    fill("Book", f"{HEAD} A,X,1 B,X,2")


def write(how):
    return step("write_to_database", connection="books", table="breaks", **how)


def breaks(books):
    return " ".join(map(",".join, books('SELECT "Fund", "Quantity in input" FROM breaks')))


@pytest.mark.parametrize("how", [BY_FUND, BY_KEY])
def test_a_corrected_file_clears_its_own_funds_breaks(books, inbox, how):
    steps = COMPARE, write(how)
    statement(inbox, *steps, first="A,X,9 B,X,9")

    statement(inbox, *steps, second="A,X,1")
    assert breaks(books) == "B,9"
    statement(inbox, *steps, third="A,X,8 B,X,2")
    assert breaks(books) == "A,8"


def test_with_no_scope_it_clears_them_all(sqlite, inbox):
    statement(inbox, COMPARE, write({"mode": "replace"}), first="A,X,9 B,X,9", second="A,X,1")

    assert breaks(sqlite) == ""


def test_old_breaks_that_are_accepted_later_stay_cleared(sqlite, inbox):
    steps = COMPARE, step("approve", role="admin"), write(BY_FUND)
    statement(inbox, *steps, first="A,X,9 B,X,9")
    statement(inbox, *steps, second="A,X,1")

    decide("accept")

    assert breaks(sqlite) == "B,9"


@pytest.mark.parametrize("how", [BY_FUND, BY_KEY])
@pytest.mark.parametrize(
    ("old", "new", "before", "after"), [("0", "0.1", "A,1.01", ""), ("0.1", "0", "", "A,1.01")]
)
def test_a_reprocess_and_its_undo_never_bring_back_older_breaks(
    sqlite, inbox, how, old, new, before, after
):
    was, now = (step("compare_rows", **COMPARE["with"], within=each) for each in (old, new))
    statement(inbox, was, write(how), first="A,X,9")
    statement(inbox, was, write(how), second="A,X,1.01")
    statement(inbox, was, write(how), third="B,X,2")
    through(*MAIL, now, write(how))

    done = reprocessing.reprocess("Flow")

    assert (reprocessing.outcomes(done), breaks(sqlite)) == (["same", "changed", "same"], after)
    assert (reprocessing.undo(done).error, breaks(sqlite)) == ("", before)
