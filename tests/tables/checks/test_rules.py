"""Each rule finds what breaks it, and nothing else."""

import pytest
from pydantic import ValidationError

from drafting.wording import of_rule
from tables.checks.settings import Rule
from tables.models import CheckResult, Load
from tests.handling.support import LOAD, activate, apply, run, step
from tests.support.actors import SYSTEM
from tests.support.saving import MONDAY
from tests.tables.checks.support import JUMP, UPSERT, check, checked, deliver, navs, waiting
from tests.tables.loading.support import arrive, lines, load, told
from workflows.definitions.drafts import Draft
from workflows.runs.control import see_through
from workflows.runs.dry_runs import dry_run
from workflows.table import Table

APPLE, WRONG = "US0378331005", "US0378331006"


def problems():
    return [row.values["Problem"] for each in waiting() for row in Table(each.findings)]


def outcomes():
    return [each["outcome"] for each in CheckResult.objects.latest("pk").outcomes]


@pytest.mark.parametrize(
    ("rule", "text", "found"),
    [
        ({"column": "b", "required": True}, "A,B x,1 y,", ["B is empty."]),
        (
            {"column": "B", "min": 0, "max": 0.1},
            "A,B w,0.10 x,-0.01 y,0.1000000000000000001 z,",
            [
                "B is -0.01, which is below 0.",
                "B is 0.1000000000000000001, which is above 0.1.",
            ],
        ),
        ({"column": "B", "min": 0}, "A,B x,1 y,high", ["B is high, which is no number."]),
        (
            {"column": "B", "max": "2026-03-02"},
            "A,B x,2026-03-02T23:00:00 y,2026-03-03T00:00:00",
            ["B is 2026-03-03T00:00:00, which is above 2026-03-02."],
        ),
        (
            {"column": "A", "one_of": ["Buy", "sell"]},
            "A,B BUY,1 Sell,2 Hold,3",
            ["A is Hold, which is not allowed."],
        ),
        (
            {"column": "A", "one_of": [417]},
            "A,B 417,1 0417,2",
            ["A is 0417, which is not allowed."],
        ),
        (
            {"column": "A", "is": "isin"},
            f"A,B {APPLE},1 {WRONG},2",
            [f"A is {WRONG}, which is no valid ISIN."],
        ),
        (
            {"column": "A", "is": "currency"},
            "A,B EUR,1 EUX,2",
            ["A is EUX, which is no valid currency code."],
        ),
        (
            {"unique": ["A", "B"]},
            "A,B x,1.5 y,1.5 X,1.50",
            ["There is an earlier row for A X, B 1.50."],
        ),
        (
            {"expression": "abs(q * p - v) <= 0.01"},
            "Q,P,V 3,0.1,0.31 3,0.1,0.32 3,,0.3",
            [
                "abs(q * p - v) <= 0.01 is not true for Q 3, P 0.1, V 0.32.",
                "abs(q * p - v) <= 0.01 is not true for Q 3, P empty, V 0.3.",
            ],
        ),
        (
            {"expression": "A / B > 0"},
            "A,B 1,2 1,0",
            [
                "A / B > 0 is not true for A 1, B 0. "
                "It divides by zero. Write, say, A / B if B else None."
            ],
        ),
        ({"sum": "B", "equals": 0.3}, "A,B x,0.1 y,0.2", []),
        ({"sum": "B", "equals": 1, "within": "1%"}, "A,B x,0.5 y,0.49", []),
        (
            {"sum": "B", "equals": 1, "within": 0.001},
            "A,B x,0.5 y,0.49",
            ["B adds up to 0.99, and not to 1."],
        ),
        (
            {"sum": "B", "equals": "Net", "by": ["A"]},
            "A,B,Net x,1,3 x,2,3 y,2,3",
            ["B adds up to 2 for A y, and Net is 3."],
        ),
        ({"sum": "B", "equals": "Net"}, "A,B,Net x,1,", ["B adds up to 1, and Net is empty."]),
        ({"rows": 2}, "A,B x,1 y,2", []),
        ({"rows": {"max": 1}}, "A,B x,1 y,2", ["It has 2 rows, and should have at most 1."]),
        ({"rows": {"min": 1}}, "A,B", ["It has 0 rows, and should have at least 1."]),
    ],
)
def test_a_rule_finds_just_what_breaks_it(inbox, rule, text, found):
    checked(rule, then=[LOAD])
    inbox.receive(attachments={"a.csv": text.replace(" ", "\n").encode()})

    assert run().status == ("waiting" if found else "succeeded")
    assert problems() == found


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ({}, "just one of these"),
        ({"column": "A"}, "Say what must hold"),
        ({"column": "A", "unique": ["A"]}, "just one of these"),
        ({"sum": "A", "equals": "1", "order": "B"}, "takes no order"),
        ({"change": "A", "table": "T"}, "also needs within"),
        ({"change": "A", "table": "T", "within": "-1"}, "Give an amount"),
        ({"rows": {"min": 3, "max": 2}}, "above the most"),
        ({"expression": "import os"}, "cannot be read"),
    ],
)
def test_a_rule_that_says_nothing_clear_is_refused(rule, said):
    with pytest.raises(ValidationError, match=said):
        Rule.model_validate(rule)


def test_a_column_that_the_rows_lack_fails_the_run(inbox):
    checked({"column": "Price", "required": True})

    assert "There is no column 'Price'" in deliver(inbox, "A,2026-03-02,1").error


def test_values_are_looked_for_in_another_table_once_it_is_there(inbox):
    checked({"column": "fund", "in": "NAV"})

    assert deliver(inbox, "A,2026-03-02,1").status == "succeeded"
    assert outcomes() == ["not_checked"]
    deliver(inbox, "A,2026-03-03,1", "B,2026-03-03,1")

    assert problems() == ["Fund is B, which is not in NAV."]


@pytest.mark.parametrize("rule", [JUMP | {"table": "NAVs"}, {"column": "Fund", "in": "NAVs"}])
def test_a_misspelt_table_lets_nothing_through(inbox, rule):
    checked(rule)

    assert "There is no table named 'NAVs'" in deliver(inbox, "A,2026-03-02,1").error
    assert not Load.objects.exists()


def test_nor_does_a_column_that_another_workflows_table_lacks(inbox):
    load(arrive("Code A"))
    checked({"column": "Fund", "in": "NAV"}, then=[step("log", message="Passed")])

    assert "NAV has no column 'Fund'. Columns: Code." in deliver(inbox, "A,2026-03-02,1").error


def test_a_table_that_a_called_workflow_makes_is_waited_for(inbox):
    apply(UPSERT, name="Loader", trigger={"type": "manual"})
    checked(JUMP, then=[step("run_workflow", workflow="Loader")])

    deliver(inbox, "A,2026-03-02,1")

    assert outcomes() == ["not_checked"]


def test_the_canvas_tries_it_without_the_step_that_makes_its_table(db):
    file = arrive("Fund,Date,NAV A,2026-03-02,1")
    workflow = apply(step("read_table", file=str(file.pk)), check(JUMP), UPSERT)
    alone = Draft.of(workflow.version.parsed).up_to("2").definition()

    assert see_through(dry_run(workflow, alone, {}, SYSTEM)).status == "succeeded"
    assert outcomes() == ["not_checked"]


def test_a_fall_of_nine_tenths_waits_and_one_at_the_limit_loads(inbox):
    checked(JUMP)

    deliver(inbox, "A,2026-03-02,100", "B,2026-03-02,50")
    assert outcomes() == ["not_checked"]
    deliver(inbox, "A,2026-03-03,103", "C,2026-03-03,1")
    assert CheckResult.objects.latest("pk").outcomes[0]["detail"].startswith("Not checked in 1 row")
    deliver(inbox, "A,2026-03-04,103", "b,2026-03-04,5")

    assert problems() == ["NAV for Fund b fell by 90.00%, from 50 on 2026-03-02 to 5."]
    assert "2026-03-04" not in lines()


def test_previous_goes_by_the_order_column_in_one_run_and_across_runs(inbox):
    checked(JUMP)
    for day, nav in [(5, "106"), (2, "100"), (3, "103")]:
        inbox.receive(f"NAV {day}", attachments=navs(f"A,2026-03-0{day},{nav}"))

    assert run().status == "succeeded"
    assert deliver(inbox, "A,2026-03-04,100.5").status == "succeeded"
    deliver(inbox, "A,2026-03-03,106")

    assert problems() == ["NAV for Fund A rose by 6.00%, from 100 on 2026-03-02 to 106."]


def test_a_file_of_several_days_is_compared_with_itself(inbox):
    checked(JUMP)

    deliver(inbox, "A,2026-03-04,150", "A,2026-03-02,100", "A,2026-03-03,101")

    assert problems() == ["NAV for Fund A rose by 48.51%, from 101 on 2026-03-03 to 150."]


def test_a_file_that_waits_is_nobodys_previous_value(inbox):
    checked(JUMP)
    for day, nav in [(2, "100"), (3, "10"), (4, "101")]:
        inbox.receive(f"NAV {day}", attachments=navs(f"A,2026-03-0{day},{nav}"))

    run()

    assert lines() == "A,2026-03-02,100 A,2026-03-04,101"


def test_a_table_of_latest_values_is_compared_by_its_history(inbox):
    checked(JUMP, then=[step("save_rows", data_object="NAV", mode="upsert", key=["Fund"])])
    deliver(inbox, "A,2026-03-02,100")
    deliver(inbox, "A,2026-03-03,101")

    deliver(inbox, "A,2026-03-03,11")

    assert problems() == ["NAV for Fund A fell by 89.00%, from 100 on 2026-03-02 to 11."]


@pytest.mark.parametrize("order", [{}, {"order": "Date"}])
def test_changed_bank_details_wait_even_on_the_same_day(inbox, order):
    checked({"same": "IBAN", "table": "NAV", "by": ["Fund"]} | order, then=[LOAD])
    for minute, iban in enumerate(["DE89 3704", "de893704", "DE89 9999"]):
        files = navs(f"A,2026-03-02,{iban}", header="Fund,Date,IBAN")
        inbox.receive(f"Call {minute}", attachments=files, at=MONDAY.replace(minute=minute))
        run()

    (problem,) = problems()
    assert problem.startswith("IBAN for Fund A is DE89 9999, and was de893704")


@pytest.mark.parametrize(
    ("on_break", "state", "loaded"),
    [("fail", "failed", "A,2026-03-02,1"), ("warn", "succeeded", "A,2026-03-02,1 B,2026-03-02,-1")],
)
def test_a_break_can_fail_its_file_or_only_warn(inbox, on_break, state, loaded):
    checked({"column": "NAV", "min": 0}, on_break=on_break)
    inbox.receive("Good", attachments=navs("A,2026-03-02,1"))
    inbox.receive("Bad", attachments=navs("B,2026-03-02,-1"))

    assert (run().status, lines(), waiting()) == (state, loaded, [])


def test_a_dry_run_says_what_would_wait_and_asks_nobody(inbox):
    file = arrive("Fund,Date,NAV A,2026-03-02,-1")
    activate(step("read_table", file=str(file.pk)), check({"column": "NAV", "min": 0}), UPSERT)

    done = run(dry_run=True)

    assert (done.status, waiting()) == ("waiting", [])
    assert "NAV is -1, which is below 0. It would wait for review." in told(done)
    assert "Would load" not in told(done)


@pytest.mark.parametrize(
    ("limit", "words"),
    [("0.01", "to the cent"), ("0.01 + abs([Value]) / 10000", "give or take rounding")],
)
def test_a_proposed_formula_reads_as_it_did_in_the_proposal(inbox, admin_client, limit, words):
    rule = {"expression": f"abs([Quantity] * [Price] - [Value]) <= {limit}"}
    checked(rule, then=[LOAD])
    inbox.receive(attachments={"a.csv": b"Quantity,Price,Value\n3,2,6"})
    inbox.receive(attachments={"b.csv": b"Quantity,Price,Value\n3,2,7"})
    run()

    kept, said = Load.objects.get(), f"Quantity × Price = Value, {words}"
    assert said in admin_client.get(f"/data/loads/{kept.pk}/rows/{kept.first_id}/").text
    assert of_rule(rule) == f"{said}."
    assert problems() == [f"{said}, is not true for Quantity 3, Price 2, Value 7."]
