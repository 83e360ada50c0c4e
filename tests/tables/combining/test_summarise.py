"""Summarise."""

import pytest

from records.models import SavedEmail
from tables.actions import summarise
from tables.loading.loads import undo
from tables.models import Load
from tests.handling.support import activate, latest, run, save, step
from tests.support.actors import SYSTEM
from tests.support.workflows import retry_all, stuck
from tests.tables.checks.support import check, decide, waiting
from tests.tables.combining.support import (
    MAIL,
    keep,
    last,
    mail,
    output,
    read,
    stored,
    through,
)
from upkeep.deletion import delete_email

BY_FUND = step("summarise", by=["fund"], sum=["n"])


@pytest.mark.parametrize("dry_run", [False, True])
def test_each_group_gets_its_figures(dry_run, monkeypatch):
    monkeypatch.setattr(summarise, "ROWS_AT_ONCE", 2)
    rows = "Fund,N,Day B,0.1,2026-03-04 A,,2026-03-01 B,0.20,2026-03-02 ,9,2026-03-09 B,10,"
    how = {"by": "Fund", "sum": "N", "average": "N", "min": "Day", "max": "N", "count": "Rows"}

    done = through(read(rows), step("summarise", **how), dry_run=dry_run)

    assert last(done).names == ["Fund", "N", "N average", "Day min", "N max", "Rows"]
    assert output(done) == [
        "B,10.30,3.433333333333333333333333333,2026-03-02,10,3",
        "A,,,2026-03-01,,1",
        ",9,9,2026-03-09,9,1",
    ]


def test_a_total_keeps_every_digit():
    rows = f"Fund,N A,{'9' * 14}.5 A,0.{'0' * 39}1 B,1.5 B,-1.5"

    assert output(through(read(rows), BY_FUND)) == [f"A,{'9' * 14}.5{'0' * 38}1", "B,0.0"]


def test_pence_are_not_added_to_pounds_unless_asked():
    rows = "Fund,N GBP,1 GBp,2"

    assert output(through(read(rows), BY_FUND)) == ["GBP,1", "GBp,2"]
    how = BY_FUND["with"] | {"ignore_case": True}
    assert output(through(read(rows), step("summarise", **how))) == ["GBP,3"]


def test_a_files_totals_are_its_load(inbox):
    mail(inbox, One="Fund,N A,1.5 A,1", Two="Fund,N A,2", Three="Fund,N A,7")
    through(*MAIL, BY_FUND, keep("Totals"))
    assert stored("Totals") == ["One: A,2.5", "Three: A,7", "Two: A,2"]

    undo(Load.objects.get(name="Two.csv"), SYSTEM)
    delete_email(SavedEmail.objects.get(subject="One"), SYSTEM)

    assert output(latest()) == [",", "A,2", "A,7"]
    assert stored("Totals") == ["None: A,2.5", "Three: A,7"]  # A load outlives its email.


@pytest.mark.parametrize(
    ("files", "rows"), [("auto", ["One: A,1", "Two: A,2"]), ("together", ["None: A,3"])]
)
def test_a_retry_doubles_no_total(inbox, mended, files, rows):
    mail(inbox, One="Fund,N A,1", Two="Fund,N A,2")
    total = step("summarise", **BY_FUND["with"], files=files)
    through(*MAIL, total, keep("Totals"), step("fail", message="down"))
    mended.add("down")

    retry_all()

    assert (stored("Totals"), stuck()) == (rows, [])


def test_stored_rows_and_emails_are_taken_together(inbox):
    mail(inbox, One="Fund,N A,1", Two="Fund,N A,2")
    records = step("read_records", data_object="Held")

    assert output(through(save(data_object="Mail"), MAIL[1], keep("Held"), records, BY_FUND)) == [
        "A,3"
    ]
    emails = step("read_records", data_object="Mail")
    assert output(through(emails, step("summarise", count="Emails"), name="Count")) == ["2"]
    assert output(through(emails, MAIL[1], BY_FUND, name="Again")) == ["A,1", "A,2"]


@pytest.mark.parametrize(
    ("odd", "error"),
    [
        ("Fund,N A,2 A,closed", "Odd.csv, row 3: N has 'closed', which was not read as a number"),
        ("Fund,M A,2", "Odd.csv: It has no column N."),
    ],
)
@pytest.mark.parametrize("files", ["auto", "together"])
def test_no_total_leaves_out_what_it_cannot_add(inbox, odd, error, files):
    mail(inbox, One="Fund,N A,1.125", Odd=odd)
    both = step("read_table", different_columns="combine")

    done = through(save(), both, step("summarise", **BY_FUND["with"], files=files))

    assert error in done.error
    assert output(done) == (["A,1.125"] if files == "auto" else [])


def test_a_file_that_waited_for_review_gets_its_own_total_once(inbox):
    mail(inbox, One="Fund,N A,1 A,2", Two="Fund,N A,50 A,60")
    activate(*MAIL, check({"column": "N", "max": 10}), BY_FUND, keep("Totals"))
    run()
    assert stored("Totals") == ["One: A,3"]

    decide("accept")

    assert (stored("Totals"), stuck()) == (["One: A,3", "Two: A,110"], [])


def test_a_total_that_breaks_a_rule_holds_its_own_file(inbox):
    mail(inbox, One="Fund,N A,1 A,2", Two="Fund,N A,5 A,6")
    activate(*MAIL, BY_FUND, check({"column": "N", "max": 10}), keep("Totals"))
    run()
    assert (stored("Totals"), [each.name for each in waiting()]) == (["One: A,3"], ["Two.csv"])

    decide("accept")

    assert stored("Totals") == ["One: A,3", "Two: A,11"]


@pytest.mark.parametrize("cells", ["9 100 TBC", "(5.00) 1.25 TBC", "13/03/2026 01/04/2026 TBC"])
def test_amounts_and_dates_that_are_text_have_no_highest(cells):
    rows = read("Fund,N " + " ".join(f"A,{each}" for each in cells.split()))

    assert "N was read as text" in through(rows, step("summarise", max="N")).error


def test_codes_have_a_highest():
    rows = read("Fund,N A,417 A,912 B,1200 B,1200 C,A1 C,7 D,4000.10 D,4000.20")

    done = through(rows, step("summarise", by="Fund", max="N"))

    assert output(done) == ["A,912", "B,1200", "C,A1", "D,4000.20"]


@pytest.mark.parametrize(
    ("one", "other", "why"),
    [
        (("NAV in thousands", ""), ("NAV", ""), "thousands, and in whole units in Two.csv"),
        (("NAV", "$"), ("NAV", "€"), "$, and in € in Two.csv"),
    ],
)
def test_files_in_other_units_are_not_added_together(inbox, one, other, why):
    for name, (title, sign) in {"One": one, "Two": other}.items():
        text = f"{title}\n\nFund,Class,N\n{name},I,{sign}1.50\n{name},R,{sign}2.25\n"
        inbox.receive(name, attachments={f"{name}.csv": text.encode()})

    def total(by):
        return through(*MAIL, step("summarise", by=by, sum="N", files="together"), name=by)

    assert f"One.csv: N is in {why}" in total("Class").error
    assert output(total("Fund")) == ["One,3.75", "Two,3.75"]
