"""Figures that a file gives rightly, and that would be wrong in their table."""

from tests.outbound.databases.test_reprocess import rows, write
from tests.tables.loading.test_units import report
from tests.upkeep.reprocessing.support import READ, SAVE, run


def test_a_report_that_changes_its_units_waits_until_that_is_accepted(books, inbox):
    def load(name, content, **settings):
        inbox.receive(name, attachments={name: content})
        return run(SAVE, READ, write(**settings)).error

    assert load("nav 27 Feb.csv", report("NAV (in thousands)")) == ""
    millions = report("NAV (in millions)")

    assert "in millions, and those of nav 27 Feb.csv are in thousands" in load("nav.csv", millions)
    assert len(rows(books).split()) == 2
    assert load("nav 3 Mar.csv", millions, when_layout_changes="accept") == ""
    assert load("nav 4 Mar.csv", millions) == ""


def test_each_fund_report_and_sender_has_its_own_currency(sqlite, inbox):
    def load(day, sign):
        inbox.receive(day, attachments={"nav.csv": report(sign=sign)})
        inbox.receive(day, attachments={"nav.csv": report(sign="€", fund="B")})
        inbox.receive(day, attachments={"nav feeder.csv": report(sign="£")})
        inbox.receive(day, attachments={"nav.csv": report(sign="¥")}, sender="x@other.example")
        return run(SAVE, READ, write()).error

    assert (load("Monday", "$"), load("Tuesday", "$")) == ("", "")
    assert "are in €, and those of nav.csv are in $" in load("Wednesday", "€")
    assert len(rows(sqlite).split()) == 2 * 11


def test_the_files_of_one_run_are_compared_too(sqlite, inbox):
    for sign in "$€":
        inbox.receive(sign, attachments={"nav.csv": report(sign=sign)})

    assert "are in €" in run(SAVE, READ, write()).error
    assert rows(sqlite) == "A,1.50 A,2.50"
