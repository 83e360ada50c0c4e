"""Compare Rows."""

from pathlib import Path

import pytest
from django.utils import timezone

from records.models import SavedEmail
from tables.loading.loads import undo
from tables.models import Load
from tests.handling.support import apply, latest, run, save, step, subjects
from tests.support import workflows
from tests.support.actors import SYSTEM
from tests.support.workflows import retry_all, stuck
from tests.tables.checks.support import decide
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
from tests.tables.loading.support import told
from tests.upkeep.reprocessing.support import reprocess
from upkeep.deletion import delete_email
from workflows.models import StepRun
from workflows.table import Table


def compare(**given):
    usual = {"table": "Positions", "key": ["Fund", "Code"], "columns": ["N"]}
    return step("compare_rows", **usual | given)


@pytest.mark.parametrize("dry_run", [False, True])
def test_it_outputs_the_breaks_only(dry_run):
    fill("Positions", "FUND,code,n F,A,10.50 F,B,7 F,C,3 F,E,")

    done = through(read("Fund,Code,N F,A,10.5 F,D,4 F,B,6.9 F,E,0"), compare(), dry_run=dry_run)

    assert last(done).names == ["Fund", "Code", "N in input", "N in table", "N difference", "Break"]
    assert output(done) == [
        "F,D,4,,4,only in input",
        "F,B,6.9,7,-0.1,different",
        "F,E,0,,,different",
        "F,C,,3,-3,only in table",
    ]
    assert "4 breaks: 2 different, 1 only in input, 1 only in table." in told(done)
    assert [row.source.line for row in last(done)[:3]] == [3, 4, 5]


@pytest.mark.parametrize(
    ("ours", "theirs", "given", "is_break"),
    [
        ("0.3", "0.1", {"within": 0.2}, False),
        ("1.00001", "1", {"within": 0.00001}, False),
        ("1.0000100000000000000000000000000000000000001", "1", {"within": 0.00001}, True),
        ("-202", "-200", {"within": "1%"}, False),
        ("202.01", "200", {"within": "1%"}, True),
        ("0.01", "0", {"within": "1%"}, True),
        ("5", "6", {"tolerances": {"n": 1}}, False),
        ("9007199254740993.0", "9007199254740992.0", {}, True),
        ("suspended", "6", {"within": 100}, True),
    ],
)
def test_tolerances_are_exact(ours, theirs, given, is_break):
    fill("Positions", f"Fund,Code,N F,A,{theirs} F,B,1.5")

    done = through(read(f"Fund,Code,N F,A,{ours} F,B,1.5"), compare(**given))

    assert (done.status, len(last(done))) == ("succeeded", is_break)


def test_text_and_dates_are_compared_as_they_are_under_other_names():
    fill("Positions", "Id,Name,Day 1,Oil,2026-03-02 2,Gas,2026-03-02")
    how = {"key": "Code", "table_key": "Id", "columns": "Title, Due", "table_columns": "Name, Day"}

    done = through(read("Code,Title,Due 1,Oil,2026-03-02 2,Gas,2026-03-03"), compare(**how))

    assert output(done) == ["2,Gas,Gas,2026-03-03,2026-03-02,different"]


def test_keys_of_two_types_keep_their_zeros_and_are_pointed_out():
    fill("Positions", "Fund,Code,N F,0417,1 F,5,1")

    done = through(read("Fund,Code,N F,417,1 F,5,1"), compare())

    assert output(done) == ["F,417,1,,1,only in input", "F,0417,,1,-1,only in table"]
    assert types(done)["Code"] == "text"
    assert "'Positions' has Fund 'F', Code '0417'. Case counts" in told(done)


def test_each_file_has_its_own_breaks_within_what_it_covers(inbox):
    fill("Positions", "Fund,Code,N F,A,1 F,B,2 G,A,3 G,B,4 H,A,5")
    mail(inbox, One="Fund,Code,N F,A,1", Two="Fund,Code,N G,A,9 G,B,4", Three="Fund,Code,N F,B,2")

    through(*MAIL, compare(key="Code", scope="Fund"), keep("Breaks"))

    assert stored("Breaks") == [
        "One: F,B,,2,-2,only in table",
        "Three: F,A,,1,-1,only in table",
        "Two: G,A,9,3,6,different",
    ]
    undo(Load.objects.get(name="One.csv"), SYSTEM)
    delete_email(SavedEmail.objects.get(subject="Three"), SYSTEM)
    assert stored("Breaks") == ["None: F,A,,1,-1,only in table", "Two: G,A,9,3,6,different"]
    assert "F,A,,1,-1,only in table" not in output(latest())


def test_files_can_be_compared_together(inbox):
    fill("Positions", "Fund,Code,N F,A,1 G,A,3 H,A,5")
    mail(inbox, One="Fund,Code,N F,A,1", Two="Fund,Code,N G,A,4")

    through(*MAIL, compare(files="together"), keep("Breaks"))

    assert stored("Breaks") == ["None: G,A,4,3,1,different", "None: H,A,,5,-5,only in table"]


def test_with_no_breaks_nothing_is_written():
    fill("Positions", "Fund,Code,N F,A,1")

    done = through(read("Fund,Code,N F,A,1.0"), compare(), step("write_file", name="Breaks.xlsx"))

    assert (done.status, output(done), "No breaks." in told(done)) == ("succeeded", [], True)


def test_with_the_matches_a_corrected_file_clears_its_breaks(inbox):
    fill("Positions", "Fund,Code,N F,A,1")
    mail(inbox, Wrong="Fund,Code,N F,A,2", Right="Fund,Code,N F,A,1")

    through(*MAIL, compare(keep_matches=True), keep("Breaks", "replace", scope="Fund"))

    assert stored("Breaks") == ["Right: F,A,1,1,0,"]


@pytest.mark.parametrize("others", [{}, {"Full": "Fund,Code,N F,A,1"}])
def test_a_statement_with_no_rows_breaks_and_no_statement_does_not(inbox, others):
    fill("Positions", "Fund,Code,N F,A,1")
    done = through(*MAIL, compare(), keep("Breaks"))
    assert (done.status, "nothing was compared" in told(done)) == ("succeeded", True)

    mail(inbox, **others, Nil="Fund,Code,N")
    run()

    assert stored("Breaks") == ["Nil: F,A,,1,-1,only in table"]


def test_a_repeated_key_stops_only_the_files_that_it_concerns(inbox):
    fill("Positions", "Fund,Code,N F,A,1 G,A,3 G,A,3 H,A,1")
    mail(inbox, One="Fund,Code,N F,A,1 F,A,1", Two="Fund,Code,N G,A,3", Three="Fund,Code,N H,A,2")

    done = through(*MAIL, compare(scope="Fund"))

    assert "One.csv, row 3: The key Fund 'F', Code 'A' is repeated." in told(done)
    assert "Two.csv: The key Fund 'G', Code 'A' is repeated in 'Positions'" in told(done)
    assert (output(done), len(stuck())) == (["H,A,2,1,1,different"], 2)


def test_a_table_that_the_workflow_makes_is_empty_at_first_and_in_a_retry(inbox, mended):
    mail(inbox, One="Fund,Code,N F,A,1")
    steps = [save(), step("read_table") | {"name": "Read"}, compare()]
    steps += [keep("Positions", "replace") | {"input": "Read"}, step("fail", message="down")]
    through(*steps)
    mended.add("down")

    (again,) = retry_all()

    assert (again.status, "1 break: 1 only in input" in told(again)) == ("succeeded", True)
    mail(inbox, Two="Fund,Code,N F,A,3")
    assert "1 break: 1 different" in told(run())


def test_two_emails_of_one_run_are_retried_together(inbox, mended):
    mail(inbox, Books="Fund,Code,N F,A,1", Custody="Fund,Code,N F,A,2")
    steps = [save(subject_contains="Books"), step("read_table") | {"name": "Books"}]
    steps += [save(subject_contains="Custody"), step("read_table"), compare(table="", step="Books")]
    through(*steps, keep("Breaks"), step("fail", message="down"))
    mended.add("down")

    retry_all()

    assert (stored("Breaks"), stuck()) == (["Custody: F,A,2,1,1,different"], [])


def test_the_how_tos_workflow_sends_the_breaks_and_nothing_without(inbox, smtp_server, clock):
    fill("Positions", "Fund,ISIN,Quantity F,A,1")
    page = (Path(__file__).parents[3] / "docs/how-to/rows.md").read_text()
    text = page.split("```yaml")[1].split("```")[0]
    workflows.activate(text.replace("      to:", "      connection: out\n      to:"))

    for quantity in (1, 2):
        statement = {"custody.csv": f"Fund,ISIN,Quantity\nF,A,{quantity}".encode()}
        inbox.receive("Custody", at=timezone.now(), attachments=statement)
    clock.shift(120)
    workflows.settle()

    assert (subjects(smtp_server), stuck()) == (["1 custody breaks"], [])


def test_reprocessing_replaces_each_files_breaks(inbox):
    fill("Positions", "Fund,Code,N F,A,1 F,B,1")
    mail(inbox, One="Fund,Code,N F,A,2 F,B,1", Two="Fund,Code,N F,A,2 F,B,9")
    through(*MAIL, compare(), keep("Breaks"))
    apply(*MAIL, compare(within=1), keep("Breaks"))

    reprocess("Flow")

    assert stored("Breaks") == ["Two: F,B,9,1,8,different"]


def test_a_reprocessed_file_is_not_compared_with_itself(inbox, clock):
    steps = [save(), step("read_table") | {"name": "Read"}, compare(), keep("Breaks")]
    apply(*steps, keep("Positions", "replace") | {"input": "Read"})
    for subject, held in (("One", 1), ("Two", 3)):
        mail(inbox, **{subject: f"Fund,Code,N F,A,{held}"})
        run()
        clock.shift(60)

    reprocess("Flow")

    assert stored("Breaks") == ["One: F,A,1,,1,only in input", "Two: F,A,3,1,2,different"]


OPEN = step("filter_rows", column="N", operator="greater_than", compare_to="0")


@pytest.mark.parametrize(
    ("emptying", "others"),
    [
        (OPEN, {}),
        (OPEN, {"Full": "Fund,Code,N F,A,1"}),
        (step("query_tables", query="from input where N > 0"), {"Full": "Fund,Code,N F,A,1"}),
    ],
)
def test_a_file_that_a_step_has_emptied_lacks_all_that_the_table_has(inbox, emptying, others):
    fill("Positions", "Fund,Code,N F,A,1")
    mail(inbox, **others, Closed="Fund,Code,N F,A,0", Nil="Fund,Code,N")

    through(*MAIL, emptying, compare(), keep("Breaks"))

    assert stored("Breaks") == [f"{each}: F,A,,1,-1,only in table" for each in ("Closed", "Nil")]


def test_an_emptied_file_is_not_compared_beside_a_total_of_all(inbox):
    fill("Positions", "Fund,Code,N F,A,1")
    mail(inbox, Full="Fund,Code,N F,A,1", Closed="Fund,Code,N F,A,0")
    total = step("summarise", by="Fund, Code", sum="N", files="together")

    assert "No breaks" in told(through(*MAIL, OPEN, total, compare()))


@pytest.mark.parametrize("others", [{}, {"Full": "Fund,Code,N F,A,1"}])
@pytest.mark.parametrize("order", [1, -1])
def test_an_emptied_file_is_compared_once_though_another_waits(inbox, order, others):
    fill("Positions", "Fund,Code,N F,A,1")
    mail(inbox, **others, Closed="Fund,Code,N F,A,0", Large="Fund,Code,N F,A,9")
    check = step("check_rows", rules=[{"column": "N", "max": 5}])
    through(*MAIL, *[OPEN, check][::order], compare())

    decide("accept")

    outputs = map(Table, StepRun.objects.filter(action="compare_rows"))
    breaks = sorted((row.title, row.values["Break"]) for each in outputs for row in each)
    assert breaks == [("Closed.csv", "only in table"), ("Large.csv", "different")]


def test_an_emptied_file_is_compared_inside_a_loop_and_a_called_workflow(inbox):
    fill("Positions", "Fund,Code,N F,A,1")
    mail(inbox, Closed="Fund,Code,N F,A,0")
    apply(step("for_each") | {"steps": [MAIL[1], OPEN, compare()]}, name="Inner")

    done = through(save(), step("run_workflow", workflow="Inner"))

    assert (done.error, "1 break: 1 only in table" in told(done)) == ("", True)
