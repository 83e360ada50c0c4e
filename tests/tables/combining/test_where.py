"""The conditions of Read Records."""

import pytest

from core.models import Workspace
from tests.handling.support import run, save, step
from tests.support.saving import MONDAY
from tests.tables.combining.support import fill, last, mail, output, read, through
from workflows.table import Table

ROWS = (
    "Fund,N,Day,Code Alpha,1.50,2026-03-01,0417 ALPHA,-2,2026-03-02,417 "
    "Straße,10,2026-03-03,X1 ,,,X2"
)


def records(*where, source="Held", **more):
    names = ("column", "operator", "compare_to")
    where = [dict(zip(names, each, strict=False)) for each in where]
    return step("read_records", data_object=source, where=where, **more)


def test_it_keeps_the_rows_that_filter_rows_would():
    fill("Held", ROWS)
    cases = {
        ("fund", "equals", "alpha"): "0417 417",
        ("Fund", "equals", "STRASSE"): "X1",
        ("Fund", "contains", "lph"): "0417 417",
        ("Fund", "does_not_equal", "alpha"): "X1 X2",
        ("Fund", "matches", "s*"): "X1",
        ("Fund", "equals", ""): "X2",
        ("N", "equals", 1.5): "0417",
        ("N", "less_than", "1.501"): "0417 417",
        ("N", "is_empty"): "X2",
        ("Day", "at_least", "2026-03-02"): "417 X1",
        ("Code", "equals", 417): "417",
    }

    for where, codes in cases.items():
        assert [row.values["Code"] for row in last(through(records(where)))] == codes.split(), where


def test_all_conditions_count_and_a_wrong_column_is_an_error():
    fill("Held", ROWS)

    both = records(("Fund", "equals", "Alpha"), ("N", "at_most", "0"))
    assert output(through(both)) == ["ALPHA,-2,2026-03-02,417"]
    wrong = records(("Fnud", "equals", "A"), ("N", "equals", "99"))
    assert "There is no column 'Fnud'. Columns: Code, Day" in through(wrong).error


@pytest.mark.parametrize(
    "where",
    [
        ("Subject", "contains", "late"),
        ("received", "equals", "2026-03-03"),
        ("attachments", "matches", "*.csv"),
    ],
)
def test_emails_are_filtered_by_the_runs_days(inbox, where):
    Workspace.objects.filter(pk=Workspace.current().pk).update(time_zone="Asia/Tokyo")
    inbox.receive("Early", at=MONDAY.replace(hour=14))
    inbox.receive("Late", at=MONDAY.replace(hour=15), attachments={"a.txt": b"a", "b.csv": b"b"})

    done = through(save(data_object="Mail"), records(where, source="Mail"))

    assert [row.values["subject"] for row in last(done)] == ["Late"]


def test_since_the_last_run_reads_each_match_once():
    fill("Held", "Fund,N A,1 B,2")
    new = records(("Fund", "equals", "A"), period="since_last_successful_run")
    assert output(through(new)) == ["A,1"]

    fill("Held", "Fund,N A,3 B,4")

    assert (output(run()), output(run())) == (["A,3"], [])


@pytest.mark.parametrize(
    ("column", "value", "form"), [("N", "1,000.00", "1234.5"), ("Day", "13/03/2026", "2026-03-02")]
)
def test_a_value_that_no_cell_could_equal_is_refused(column, value, form):
    rows, test = "N,Day 1000.00,13/03/2026", {"column": column, "compare_to": value}
    fill("Held", rows)

    filtered = through(read(rows), step("filter_rows", **test))
    stored = through(step("read_records", data_object="Held", where=[test]))

    assert all(f"write it as {form}." in each.error for each in (filtered, stored))


def test_a_column_that_a_file_lacks_counts_as_empty_cells(inbox):
    mail(inbox, Full="Fund,N A,1", Blank="Fund,N B,", Lacking="Fund,M C,1")
    both = save(), step("read_table", different_columns="combine")

    def funds(name, last_step):
        rows = Table(through(*both, last_step, name=name).steps.get(path="3"))
        return sorted(row.values["Fund"] for row in rows)

    assert funds("min", step("check_rows", rules=[{"column": "N", "min": 0}])) == ["A", "B", "C"]
    assert funds("filled", step("check_rows", rules=[{"column": "N", "required": True}])) == ["A"]
    assert funds("empty", step("filter_rows", column="N", operator="is_empty")) == ["B", "C"]
