"""Unpivot, Sort and Remove Duplicates, and what holds for all the steps on rows."""

import random
from decimal import Decimal

import pytest

from formats.tables import cells
from tables.models import Load
from tests.handling.support import apply, run, save, step
from tests.tables.combining.support import (
    MAIL,
    fill,
    keep,
    last,
    mail,
    output,
    read,
    stored,
    through,
    types,
)
from workflows.table import Table

UNPIVOT = {"keep": ["class"], "name": "Date", "value": "NAV"}


def test_each_files_days_become_its_rows(inbox):
    mail(inbox, One="Class,02/03/2026,13/03/2026 A,1.50, B,0,3", Two="Class,2026-03-16 A,4")
    both = step("read_table", different_columns="combine")

    done = through(save(), both, step("unpivot", **UNPIVOT), keep("NAV"))

    assert stored("NAV") == [
        "One: A,2026-03-02,1.50",
        "One: B,2026-03-02,0",
        "One: B,2026-03-13,3",
        "Two: A,2026-03-16,4",
    ]
    assert types(done) == {"Class": "text", "Date": "date", "NAV": "number"}
    assert [row.source.line for row in last(done)] == [2, 3, 3, 2]


@pytest.mark.parametrize(
    ("text", "given", "result"),
    [
        ("Class,02/03/2026 A,1", {}, "could be 2026-03-02 or 2026-02-03. Set Day-first"),
        ("Class,02/03/2026 A,1", {"day_first": False}, ["A,2026-02-03,1"]),
        ("Class,16/03/2026 A,1", {"day_first": False}, "set Day-first dates to yes"),
        ("Class,2026-03-02,Change A,1,2", {}, "The header 'Change' is no date."),
        ("Class,2026-03-02,Change A,1,2", {"columns": "2026-03-02"}, ["A,2026-03-02,1"]),
        ("Class,2026-03-02,Change A,1,2", {"name_type": "text"}, ["A,2026-03-02,1", "A,Change,2"]),
        (
            "Class,Bid,Ask A,1, B,2,3",
            {"keep_empty": True},
            ["A,Bid,1", "A,Ask,", "B,Bid,2", "B,Ask,3"],
        ),
        ("Class,N A,1", {"keep": "Class, N"}, "Every column is kept"),
    ],
)
def test_unpivot_guesses_no_date(text, given, result):
    done = through(read(text), step("unpivot", **UNPIVOT | given))

    assert result in done.error if isinstance(result, str) else output(done) == result


@pytest.mark.parametrize(
    ("cells", "given", "order"),
    [
        ("10 9.50  -2 9.5", {}, "3 1 4 0 2"),
        ("10 9.50  -2 9.5", {"descending": "v"}, "0 1 4 3 2"),
        (f"1.{'0' * 40}2 1.{'0' * 40}1 -1.5", {}, "2 1 0"),
        ("b Z É a", {}, "3 0 2 1"),
        ("2026-03-02T09:30:00+00:00 2026-03-02T10:00:00+01:00", {}, "1 0"),
    ],
)
def test_sort_goes_by_value_and_keeps_ties_in_order(cells, given, order):
    rows = " ".join(f"r{n},{cell}" for n, cell in enumerate(cells.split(" ")))

    done = through(read(f"Row,V {rows}"), step("sort", by="V", **given))

    assert output(done) == [rows.split()[int(n)] for n in order.split()]


def test_sorted_rows_still_load_with_their_own_files(inbox):
    mail(inbox, One="Fund,N A,1 B,3", Two="Fund,N B,2 A,4")

    done = through(*MAIL, step("sort", by="Fund, N", descending="N"), keep("Out"))

    assert output(done) == ["A,4", "A,1", "B,3", "B,2"]
    assert [row.source.line for row in last(done)] == [3, 2, 3, 2]
    assert stored("Out") == ["One: A,1", "One: B,3", "Two: A,4", "Two: B,2"]


def test_sorted_emails_keep_their_files_and_lists(inbox):
    mail(inbox, B="Fund,N A,1", A="Fund,N B,2")

    done = through(
        save(data_object="Mail"),
        step("read_records", data_object="Mail"),
        step("sort", by="Subject"),
    )

    before = {row.record: row for row in Table(done.steps.get(action="read_records"))}
    assert [row.values["attachments"] for row in last(done)] == [["A.csv"], ["B.csv"]]
    assert all(row == before[row.record] for row in last(done))


@pytest.mark.parametrize(
    ("given", "rows"),
    [
        ({}, "A,1.0 a,1 A,2 A,1"),
        ({"key": "fund", "keep": "last"}, "a,1 A,2 A,1"),
        ({"files": "together"}, "A,1.0 a,1 A,2"),
        ({"files": "together", "key": "Fund", "ignore_case": True}, "A,1.0"),
    ],
)
def test_duplicates_go_within_each_file_unless_told_otherwise(inbox, given, rows):
    mail(inbox, One="Fund,N A,1.0 A,1 a,1 A,2", Two="Fund,N A,1")

    assert output(through(*MAIL, step("remove_duplicates", **given))) == rows.split()


def test_rows_with_no_key_are_not_duplicates_of_each_other():
    rows = read("Id,Leg,N 1,,5 ,,6 ,,7 1,,8")

    assert output(through(rows, step("remove_duplicates", key="Id, Leg"))) == ["1,,5", ",,6", ",,7"]


def test_sort_tells_of_amounts_that_it_takes_for_text():
    done = through(read("Row,V a,9 b,TBC c,100"), step("sort", by="V"))

    assert (
        done.steps.get(action="sort").log.filter(message__contains="'100' and '9' go by").exists()
    )


def test_a_run_with_no_mail_passes_every_step():
    steps = [step("sort", by="A"), step("remove_duplicates"), step("summarise", sum="A")]
    steps += [step("unpivot", **UNPIVOT), step("look_up", table="None", key="A")]

    done = through(*MAIL, *steps, step("compare_rows", table="None", key="A"), keep("Out"))

    assert (done.status, output(done)) == ("succeeded", [])


def test_many_blocks_give_what_plain_python_gives(monkeypatch):
    monkeypatch.setattr(cells, "CELLS_A_BLOCK", 700)
    chance = random.Random(1)
    rows = [
        (f"K{chance.randrange(900)}", Decimal(chance.randrange(10**6)) / 100) for _ in range(1500)
    ]
    books = {f"K{n}": Decimal(n) for n in range(100, 1000)}
    fill("Books", "Key,V " + " ".join(f"{key},{value}" for key, value in books.items()))
    source = read("Key,N " + " ".join(f"{key},{value}" for key, value in rows))
    totals, firsts = {}, {}
    for key, value in rows:
        totals[key] = totals.get(key, 0) + value
        firsts.setdefault(key, value)

    def result(*steps):
        return output(through(source, *steps))

    def lines(found):
        return [",".join(map(str, row)) for row in found]

    total = step("summarise", by="Key", sum="N")
    assert result(total) == lines(totals.items())
    assert result(step("remove_duplicates", key="Key")) == lines(firsts.items())
    assert result(step("sort", by="N")) == lines(sorted(rows, key=lambda row: row[1]))
    found = result(step("look_up", table="Books", key="Key", when_missing="drop_row"))
    assert found == lines((key, value, books[key]) for key, value in rows if key in books)
    how = {"table": "Books", "key": "Key", "columns": "N", "table_columns": "V", "within": 500}
    breaks = [line.split(",") for line in result(total, step("compare_rows", **how))]
    differences = {key: totals.get(key, 0) - books.get(key, 0) for key in totals | books}
    assert {line[0]: Decimal(line[3]) for line in breaks} == {
        key: each
        for key, each in differences.items()
        if abs(each) > 500 or (key in books) != (key in totals)
    }


def test_interleaved_files_load_without_a_query_for_each_row(inbox, django_assert_max_num_queries):
    rows = {name: "Fund,N " + " ".join(f"{name},{n}" for n in range(600)) for name in "AB"}
    mail(inbox, **rows)
    apply(*MAIL, step("sort", by="N"), keep("Out"))

    with django_assert_max_num_queries(1000):
        run()

    assert list(Load.objects.values_list("row_count", flat=True)) == [600, 600]
