"""Figures that a file gives rightly, and that would be wrong in their table."""

import pytest

from tests.tables.loading.support import arrive, lines, load, run_steps, table
from tests.tables.mail import load_mail, set_aside

pytestmark = pytest.mark.django_db
APPEND, ACCEPT = "mode: append", "mode: append, when_layout_changes: accept"


def report(title="NAV report", sign="", fund="A"):
    return f"{title}\n\nFund,Class,NAV\n{fund},I,{sign}1.50\n{fund},R,{sign}2.50\n".encode()


@pytest.mark.parametrize(
    ("before", "after", "units"),
    [
        (report("NAV (in thousands)"), report("NAV (in millions)"), ("millions", "thousands")),
        (report(), report("NAV in EUR '000"), ("thousands", "whole units")),
        (report(sign="$"), report(sign="€"), ("€", "$")),
    ],
    ids=["scale", "new scale", "currency"],
)
def test_a_report_that_changes_its_units_waits_until_that_is_accepted(inbox, before, after, units):
    inbox.receive(attachments={"nav 27 Feb.csv": before})
    inbox.receive(attachments={"nav 2 Mar.csv": after})

    run = load_mail(APPEND)

    assert "are in {}, and those of nav 27 Feb.csv".format(*units) in run.error
    assert (f"are in {units[1]}." in run.error, lines()) == (True, "A,I,1.50 A,R,2.50")
    for how in ACCEPT, APPEND:
        inbox.receive(how, attachments={"nav 3 Mar.csv": after})
        assert set_aside(load_mail(how)) == []


def test_other_funds_reports_and_senders_have_their_own_currencies(inbox):
    for day in "Monday", "Tuesday":
        inbox.receive(day, attachments={"nav.csv": report(sign="$")})
        inbox.receive(day, attachments={"nav.csv": report(sign="€", fund="B")})
        inbox.receive(day, attachments={"nav feeder.csv": report(sign="£")})
        inbox.receive(day, attachments={"nav.csv": report(sign="¥")}, sender="x@other.example")

    assert (load_mail(APPEND).error, table().loads.count()) == ("", 8)


def mapped(file, *columns):
    read = f"{{action: read_table, with: {{file: '{file.pk}'}}}}"
    map_columns = f"{{action: map_columns, with: {{columns: [{', '.join(columns)}]}}}}"
    return run_steps(read, map_columns, how=APPEND)


def test_a_column_that_is_renamed_keeps_its_currency():
    columns = "Fund", "{name: Value, from: NAV}"
    mapped(arrive("Fund,NAV A,$1.50"), *columns)

    assert "are in €" in mapped(arrive("Fund,NAV A,€1.50", 1), *columns).error


def test_a_figure_that_is_still_to_come_does_not_make_a_new_column_text():
    file = arrive("Fund,Ref,Rating,NAV A,1,1,1.5 B,TBC,NR,TBC")

    assert "NAV holds numbers, and this file has 'TBC' there, in row 3" in load(file).error
    assert not mapped(file, "Fund", "Ref", "Rating", "{name: NAV, type: text}").error


def test_a_date_that_fits_its_arrival_only_with_the_year_first_is_refused():
    text = "Fund,Date,NAV A,26/03/02,1"

    assert "could be 2002-03-26 or, with the year first, 2026-03-02" in load(arrive(text)).error
    assert not load(arrive(f"{text} B,14/05/09,2", 1)).error
    assert not load(arrive("Fund,Date,NAV A,26/02/26,1", 2)).error
