"""A table of another database that is replaced with what Read Records finds."""

from tests.outbound.databases.test_reprocess import rows, write
from tests.tables.loading.test_copies import READ, price
from tests.upkeep.reprocessing.support import run


def test_it_gets_the_rows_of_every_file_and_follows_them(sqlite):
    price("A,1 B,2", 0)
    price("B,3 C,4", 1)
    assert (run(READ, write("replace"), name="Copy").error, rows(sqlite)) == ("", "A,1 B,3 C,4")

    price("A,5", 2)
    assert (run(READ, write("replace"), name="Copy").error, rows(sqlite)) == ("", "A,5 B,3 C,4")
