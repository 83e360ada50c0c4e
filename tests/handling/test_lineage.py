"""A step with two inputs, and rows that stem from several emails."""

import pytest

from files.models import File
from records.models import SavedEmail
from tests.handling.support import READ, apply, latest, run, save, send, step, subjects
from tests.support.actors import SYSTEM
from tests.support.workflows import logged, retry_all, stuck
from upkeep.deletion import delete_email
from workflows.definitions.validation import problems_of
from workflows.definitions.versions import definition_of
from workflows.handling.attention import needing_attention
from workflows.handling.retrying import retry
from workflows.models import Workflow
from workflows.runs.control import see_through
from workflows.table import Lineage, Row, Table, blocks_of

pytestmark = pytest.mark.usefixtures("mended")
TOTAL, FAIL = step("total"), step("fail", message="down")
HUNDRED = step("rows", rows=[{"N": "100"}])
LOG = step("log", message="{{N}}")


def each(*steps):
    return {"action": "for_each", "steps": steps}


@pytest.fixture(autouse=True)
def _mail(inbox):
    for subject, amount in (("One", 1), ("Two", 2)):
        inbox.receive(subject, attachments={f"{subject}.csv": f"Fund,N\nA,{amount}".encode()})


def test_a_further_input_must_be_an_earlier_step():
    apply(save(), step("total", other="later"), HUNDRED | {"name": "later"})

    (problem,) = problems_of(definition_of(Workflow.objects.get()), SYSTEM)

    assert str(problem) == "step 2: other: No earlier step has that name. Names: trigger."


def test_a_further_input_is_found_from_a_loop_and_within_a_nested_workflow():
    apply(HUNDRED | {"name": "rates"}, step("total", other="trigger"), name="Inner")
    rates = step("rows", rows=[{"N": "10"}]) | {"name": "rates"}
    inner = step("run_workflow", workflow="Inner")
    apply(rates, save(), READ, each(step("total", other="rates"), inner, LOG))

    assert sorted(logged(run())) == ["111", "112"]


@pytest.mark.parametrize(
    "steps",
    [
        [READ, step("total", refuse="down")],
        [READ, TOTAL, each(FAIL)],
        [READ | {"name": "mail"}, HUNDRED, step("total", other="mail"), each(FAIL)],
        [READ, TOTAL, step("map_columns", columns=["N"]), step("total", refuse="down")],
    ],
)
def test_a_row_that_fails_marks_each_of_its_emails_and_no_other(inbox, steps, mended):
    inbox.receive("Nil", attachments={"nil.csv": b"Fund,N\n"})
    apply(save(), *steps)

    run()

    assert [title.removesuffix(".csv") for title in stuck()] == ["One", "Two"]
    mended.add("down")
    assert ([new.status for new in retry_all()], stuck()) == (["succeeded"], [])


@pytest.mark.parametrize("sending", [send("{{N}}"), send("{{$rows}}"), each(send("{{$rows}}"))])
def test_a_retry_does_not_tell_twice_of_a_row_that_stems_from_several_emails(out, sending, mended):
    apply(save(), READ, TOTAL, sending, step("write_file", name="total"), FAIL)
    run()
    mended.add("down")

    assert [new.status for new in retry_all()] == ["succeeded"]
    assert (len(out.messages), File.objects.filter(name="total.csv").count()) == (1, 1)


@pytest.mark.parametrize("subject", ["{{N}}", "{{$rows}}"])
def test_nor_does_a_retry_of_just_one_of_them(out, subject, mended):
    same = step("map_columns", columns=[{"name": "N", "value": "5"}])
    apply(save(), READ, TOTAL, same, send(subject), FAIL)
    run()
    mended.add("down")

    (new,) = retry(needing_attention(SYSTEM).filter(email__subject="Two"), SYSTEM)

    assert (see_through(new).status, len(out.messages), stuck()) == ("succeeded", 1, ["One"])


def test_a_retry_tells_of_the_email_that_the_first_total_lacked(out):
    def only(name):
        check = {"name": "N", "expression": f"1 if File != '{name}' else 1 / 0"}
        return step("map_columns", columns=[{"name": "File", "email_field": "file_name"}, check])

    apply(save(), READ, only("Two.csv"), TOTAL, send("{{N}}"))
    run()
    apply(save(), READ, only("none"), TOTAL, send("{{N}}"))
    retry_all()

    assert (subjects(out), stuck()) == (["1", "1"], [])


def test_deleting_one_email_empties_all_that_stems_from_it():
    steps = [TOTAL, step("filter_rows", column="N", compare_to="3"), TOTAL]
    apply(save(), READ, *steps, step("map_columns", columns=["N"]))
    run()
    totals = latest().steps.filter(path__gt="2")
    assert [row.values["N"] for total in totals for row in Table(total)] == ["3"] * 4

    delete_email(SavedEmail.objects.get(subject="Two"), SYSTEM)

    rows = [row for total in totals for row in Table(total)]
    assert [row.values for row in rows] == [{"N": None}] * 4
    assert {parent.source.name for row in rows for parent in row.lineage.parents} == {"One.csv"}


@pytest.mark.parametrize("size", [1, 9])
def test_a_table_keeps_each_rows_lineage(size):

    joined = Lineage.of([Row({"Subject": "One"}, [3], 1)], looked_up=[Row({}, [4], 2)])
    rows = [Row({"N": "1"}, lineage=each) for each in (None, joined, None) for _ in range(size)]
    apply(HUNDRED)
    table = Table(run().steps.create(path="9"))

    table.append_blocks(blocks_of(rows))

    assert list(table) == rows
    assert (len(joined.parents), joined.records, joined.files) == (1, {1, 2}, {3, 4})
