"""A retry does not append a total that an earlier pass has written."""

from tests.handling.conftest import clock  # noqa: F401
from tests.handling.support import step
from tests.tables.combining.support import MAIL, through
from tests.tables.combining.test_retrying import FAIL, TOTAL, retry, three  # noqa: F401


def test_a_total_is_written_once(sqlite, mended):
    write = step("write_to_database", connection="books", table="totals", mode="append")
    through(*MAIL, TOTAL, write, FAIL)
    mended.add("down")

    assert retry("Two").status == "succeeded"
    assert sqlite("SELECT * FROM totals") == [("7",)]
