from datetime import date
from types import SimpleNamespace

import pytest

from drafting.documents.values import parts_of_name, parts_of_subject
from drafting.draft import plain
from drafting.due_times import due_for
from drafting.names import matches
from drafting.rules import Reports, checks_for, load_for
from formats.fields import only_value, rows_of_text
from tests.drafting.reports import at

IBAN = "DE89370400440532013000"


def reports(header, *files):
    """A header's names end in # for a number and @ for a date. A space ends a row."""
    kinds = {"#": "number", "@": "date"}
    columns = [
        {"name": n.rstrip("#@"), "type": kinds.get(n[-1], "text")} for n in header.split(",")
    ]
    names = [each["name"] for each in columns]
    rows = ([dict(zip(names, r.split(","), strict=True)) for r in f.split()] for f in files)
    return Reports(columns, list(rows))


@pytest.mark.parametrize(
    ("given", "load"),
    [
        # A status differs in a correction, and so is no part of the scope.
        (
            (
                "Fund,Date@,Status,Class,NAV#",
                "A,1,Draft,X,5 A,1,Draft,Y,6",
                "A,1,Final,X,5 A,1,Final,Y,7",
            ),
            {"mode": "replace", "scope": ["Fund", "Date"]},
        ),
        (
            ("Desk,Date@,Class,NAV#", "Asia,1,X,5 Asia,1,Y,6", "Rates,1,X,8 Rates,1,Y,9"),
            {"mode": "replace", "scope": ["Desk", "Date"]},
        ),
        (
            ("Trade ID,Date@,Amount#", "a,1,5 b,1,6", "c,2,5 d,2,6"),
            {"mode": "upsert", "key": ["Trade ID"]},
        ),
        # Open trades are listed again each day, and one that has left the list must go.
        (
            ("Trade ID,Date@,Amount#", "a,1,5 b,1,6", "b,2,6 c,2,7"),
            {"mode": "replace", "scope": ["Date"]},
        ),
        (("Account,Date@,Amount#", "A,1,5", "A,1,6"), {"mode": "append"}),
        (("Reference,Amount#", "A,5", "A,6", "A,7"), {"mode": "append"}),
        (("Reference,Date@,Amount#", "Rent,1,5 Fee,2,6"), {"mode": "replace", "scope": ["Date"]}),
        (("Account,Due@,Value#", "A,1,5 A,2,6"), {"mode": "replace", "scope": ["Account"]}),
        (
            ("Date@,Kind,NAV#", "1,Acc,5", "1,Dist,6", "2,Acc,7", "2,Dist,8"),
            {"mode": "replace", "scope": ["Kind", "Date"]},
        ),
        (
            ("Date@,Kind,NAV#", "1,Estimate,5", "1,Final,6", "2,Estimate,7", "2,Final,8"),
            {"mode": "replace", "scope": ["Date"]},
        ),
        (("Pair,Rate#", "EURUSD,1.1 GBPUSD,1.3"), {"mode": "replace"}),
    ],
)
def test_what_a_correction_replaces(given, load):
    assert plain(load_for(reports(*given))) == load


def checks(*given):
    found = reports(*given)
    return checks_for(found, load_for(found), "T", is_whole=True)


def test_checks_are_those_that_every_report_passes():
    header, good = "Class,Units#,Price#,Value#,Total#", "X,200,50,100,400 Y,500,60,300,400"
    formula = {"expression": "abs([Units] * [Price] / 100 - [Value]) <= 0.01"}
    total = {"sum": "Value", "equals": "Total", "within": "0.01"}

    assert all(rule in checks(header, good) for rule in (formula, total))
    assert not any(
        rule in checks(header, good, good.replace("300", "301")) for rule in (formula, total)
    )


def test_a_nav_may_move_twice_as_far_as_it_has_and_an_iban_not_at_all():
    found = checks(
        "Fund,Date@,NAV#,Pay to", *(f"A,{d},{nav},{IBAN}" for d, nav in enumerate((100, 102, 101)))
    )

    assert {"change": "NAV", "table": "T", "by": ["Fund"], "order": "Date", "within": "5%"} in found
    assert {"same": "Pay to", "table": "T", "by": ["Fund"]} in found


@pytest.mark.parametrize(
    ("days", "due"),
    [
        ("03-12 03-13 03-16 03-17", {}),
        ("03-04 03-11 03-19 03-25", {"repeat": "weekly", "weekday": "wednesday"}),
        ("01-30 02-27 03-31", {"repeat": "last_business_day"}),
        ("01-05 02-03 03-04", {"repeat": "nth_business_day", "business_day": 3}),
        ("01-05 01-07 02-10 02-24", {"on": False}),
    ],
)
def test_when_it_is_due(db, days, due):
    arrivals = [at(date.fromisoformat(f"2026-{day}"), 7, 45) for day in days.split()]
    emails = [SimpleNamespace(received=each, subject="NAV") for each in arrivals]
    emails.append(SimpleNamespace(received=arrivals[0].replace(hour=18), subject="Correction"))

    assert plain(due_for(emails, emails[0])) == due  # 09:00 is the default.


@pytest.mark.parametrize(
    ("find", "sample", "part", "later", "value"),
    [
        (parts_of_name, "NAV_GMF_20260302.csv", "GMF", "NAV_ASIA 2_20260401.csv", "ASIA 2"),
        (parts_of_name, "Cash_31Dec2026.csv", "31Dec2026", "Cash_04Jan2027.csv", "2027-01-04"),
        (
            parts_of_subject,
            "NAV - Macro - 2 March 2026",
            "Macro",
            "FW: NAV - Asia Eq - 1 May 2026",
            "Asia Eq",
        ),
        (
            parts_of_subject,
            "Confirmation TC-1002",
            "TC-1002",
            "Amended Confirmation TC-99871",
            "TC-99871",
        ),
        (
            parts_of_subject,
            "Cash 1 May 2026 to 5 May 2026",
            "5 May 2026",
            "Cash 1 June 2026 to 9 June 2026",
            "2026-06-09",
        ),
    ],
)
def test_a_part_of_a_name_is_found_in_later_ones(find, sample, part, later, value):
    (spec,) = (each.spec for each in find(sample) if each.text == part)

    assert only_value(spec, rows_of_text(later)) == value


def test_columns_that_differ_in_their_currency_or_type_are_not_matched():
    def numbers(*names):
        return [{"name": name, "type": "number"} for name in names]

    given = [*numbers("Value base", "Qty"), {"name": "Price source", "type": "text"}]

    assert matches(numbers("Value local", "Quantity", "Price"), given) == {"Quantity": "Qty"}
