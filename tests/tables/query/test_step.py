"""Query Tables."""

from dataclasses import replace

import pytest

from records.models import DataObject, SavedEmail
from tables.actions import query_tables
from tables.models import Load
from tests.handling.conftest import clock  # noqa: F401
from tests.handling.support import LOAD, READ, apply, latest, run, save, step
from tests.support.actors import SYSTEM
from tests.support.workflows import retry_all, stuck
from tests.tables.loading.support import arrive, lines
from upkeep.deletion import delete_email
from vaults.vaults import save_shared_vault
from workflows.access import vaults_named
from workflows.definitions.validation import problems_of
from workflows.definitions.versions import definition_of
from workflows.handling.attention import needing_attention
from workflows.handling.retrying import retry
from workflows.models import Workflow
from workflows.runs.control import see_through
from workflows.table import Table

pytestmark = pytest.mark.usefixtures("mended")
FAIL = step("fail", message="down")
EACH, BY_FUND = "select Fund, N * 2 as N from input", "select Fund, sum(N) N from input group by 1"
TOTAL = "select sum(N) as N from input"


def query(text, **settings):
    return step("query_tables", query=text, **settings)


def output(of_run):
    last = of_run.steps.filter(action="query_tables").latest("pk")
    return [tuple(map(row.values.get, Table(last).names)) for row in Table(last)]


@pytest.fixture(autouse=True)
def _mail(inbox):
    for subject, rows in (("One", "A,1.5\nA,1"), ("Two", "B,2")):
        inbox.receive(subject, attachments={f"{subject}.csv": f"Fund,N\n{rows}".encode()})


@pytest.fixture
def sectors():
    given = step("rows", rows=[{"Fund": "A", "Sector": "Oil"}, {"Fund": "B", "Sector": "Gas"}])
    apply(given, step("save_rows", data_object="Sectors", mode="append"), name="Sectors")
    run("Sectors")
    return DataObject.objects.get(name="Sectors")


@pytest.mark.parametrize("dry_run", [False, True])
def test_it_joins_its_input_with_a_table(sectors, dry_run):
    read = step("read_table", file=str(arrive("Fund,N A,1.5 B,2 A,1").pk))
    apply(read, query('select * from input join "Sectors" using (Fund)'))

    found = output(run(dry_run=dry_run))

    assert found == [("A", "1.5", "Oil"), ("B", "2", "Gas"), ("A", "1", "Oil")]


def test_tags_and_parameters_are_only_values():
    text = "select {{$flow}}, '{{$flow}}', :p, N * {{$rows}} from input where Fund = 'B'"
    name = "x'; select 1 --"
    apply(save(), READ, query(text, parameters={"p": "{{$flow}}"}), name=name)

    assert output(run(name)) == [(name, name, name, "6.0")]


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ('select * from "{{$flow}}"', "Line 1, column 16: A tag is a value"),
        ("select * from {{$flow}}", "Line 1, column 15: Syntax error"),
        ("delete from input", "Give one SELECT"),
    ],
)
def test_a_draft_says_what_is_wrong_with_its_query(text, told):
    apply(query(text))

    (problem,) = problems_of(definition_of(Workflow.objects.get()), SYSTEM)

    assert (problem.field, told in problem.message) == ("query", True)


def test_its_tables_count_among_the_workflows_vaults_and_close_the_run(sectors):
    board = save_shared_vault("Board", [], SYSTEM)
    DataObject.objects.filter(pk=sectors.pk).update(vault=board)

    def named(text):
        return vaults_named(definition_of(apply(query(text))), SYSTEM)

    assert named("with Sectors as (select 1) select * from Sectors") == set()
    assert named("select (select count(*) from sectors where {{$flow}} > '')") == {board.pk}
    assert board in run().vaults.all()


def test_a_load_of_a_limited_vault_closes_the_run(sectors):
    board = save_shared_vault("Board", [], SYSTEM)
    sectors.loads.get().vaults.add(board)
    apply(query("select count(*) from Sectors"))

    assert (output(run()), board in latest().vaults.all()) == ([("2",)], True)


def test_it_leaves_out_held_mail():
    apply(save(data_object="Mail"), name="Save")
    run("Save")
    SavedEmail.objects.filter(subject="Two").update(held=True, demand="verified")
    apply(query("select subject, attachments from Mail"))

    assert output(run()) == [("One", ["One.csv"])]


def test_a_result_over_the_cap_fails_the_step(monkeypatch):
    monkeypatch.setattr(query_tables, "LIMITS", replace(query_tables.LIMITS, rows=2))
    apply(query("from range(3)"))

    assert "has over 2 rows" in run().error
    assert output(latest()) == []


def test_a_run_with_no_mail_succeeds():
    apply(save(subject_contains="None"), READ, query(EACH), LOAD)

    assert (run().status, Load.objects.count()) == ("succeeded", 0)


@pytest.mark.parametrize(
    ("text", "loads", "rows"),
    [
        (EACH, ["One", "Two"], "A,2.0 A,3.0 B,4.0"),
        (BY_FUND, ["One", "Two"], "A,2.5 B,2.0"),
        (TOTAL, [None], "4.5"),
        (f"with t as ({BY_FUND}) select * from t", [None], "A,2.5 B,2.0"),
    ],
)
@pytest.mark.parametrize("one_by_one", [False, True])
def test_each_email_loads_once_however_it_is_retried(text, loads, rows, one_by_one, mended):
    apply(save(), READ, query(text), LOAD, FAIL)
    run()
    mended.add("down")

    if one_by_one:
        see_through(*retry(needing_attention(SYSTEM).filter(email__subject="Two"), SYSTEM))
        assert stuck() == ["One"] * (text == EACH)  # A sum takes both.
    if stuck():
        retry_all()

    assert list(Load.objects.order_by("pk").values_list("email__subject", flat=True)) == loads
    assert (lines(), stuck()) == (rows, [])


def test_no_total_is_made_without_an_email_that_has_failed(mended):
    def failing(name):
        check = {"name": "Check", "expression": f"1 if File != '{name}' else 1 / 0"}
        columns = ["N", {"name": "File", "email_field": "file_name"}, check]
        return save(), READ, step("map_columns", columns=columns), query(TOTAL), LOAD, FAIL

    apply(*failing("Two.csv"))
    assert "would lack Two.csv" in run().error
    mended.add("down")
    apply(*failing("none"))
    retry_all()

    assert (lines(), stuck()) == ("4.5", [])


def test_the_files_of_one_email_add_up_to_a_load_of_that_email(inbox):
    inbox.receive("Both", attachments={"a.csv": b"Fund,N\nA,1", "b.csv": b"Fund,N\nA,2"})
    apply(save(subject_contains="Both"), READ, query(TOTAL), LOAD)

    run()

    assert (lines(), Load.objects.get().email.subject) == ("3", "Both")


@pytest.mark.parametrize(
    ("text", "failed"), [(EACH, ["Two"]), (BY_FUND, ["Two"]), (TOTAL, ["One", "Two"])]
)
def test_a_row_that_fails_marks_the_emails_behind_it(text, failed):
    check = {"name": "Check", "expression": "1 / ((N - 4) * (N - 4.5))"}
    check["expression"] = "1 / (N - 2)" if text == BY_FUND else check["expression"]
    apply(save(), READ, query(text), step("map_columns", columns=["N", check]))

    run()

    assert [title.removesuffix(".csv") for title in stuck()] == failed


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("select N from input order by N", ["1", "1.5", None]),
        (TOTAL, [None]),
        ("select sum(N) over () from input", [None] * 3),
        ("select N / (select sum(N) from input) from input", [None] * 3),
        ("select count(*) from NAV", [None]),
        ("select max(subject) from Mail", [None]),
        ("select N from input where Fund = 'A' and exists (from NAV)", [None] * 2),
    ],
)
def test_deleting_an_email_empties_the_rows_that_stem_from_it(text, left):
    apply(save(data_object="Mail"), READ, LOAD, query(text))
    run()

    delete_email(SavedEmail.objects.get(subject="Two"), SYSTEM)

    assert [cell for (cell,) in output(latest())] == left


@pytest.mark.parametrize(
    ("text", "gone", "rows"),
    [
        (TOTAL, "Two", "4.5"),
        (f"{TOTAL} where exists (from Mail)", "Other", "4.5"),
        (f"{EACH} where exists (from Mail)", "Other", "A,2.0 A,3.0 B,4.0 C,0.0"),
    ],
)
def test_a_retry_after_a_deletion_loses_and_doubles_nothing(text, gone, rows, mended, inbox):
    inbox.receive("Other", attachments={"Other.csv": b"Fund,N\nC,0"})
    apply(save(data_object="Mail", subject_contains="Other"), name="Save")
    run("Save")
    apply(save(data_object="Mail"), READ, query(text), LOAD, FAIL)
    run()
    delete_email(SavedEmail.objects.get(subject=gone), SYSTEM)
    assert lines() == rows

    mended.add("down")
    retry_all()
    assert (lines(), stuck()) == (rows, [])
