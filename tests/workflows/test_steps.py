from datetime import UTC, date

import pytest

from common.errors import SparkError
from core.models import User, Workspace
from files.uploads import upload
from tests.support.actors import SYSTEM
from tests.support.saving import records
from tests.support.workflows import apply, logged, run
from vaults.models import Vault
from vaults.vaults import delete_user
from workflows.actions.logic import holds
from workflows.definitions.variables import Days
from workflows.runs.control import see_through
from workflows.runs.starting import start_by_hand

pytestmark = pytest.mark.django_db

FUNDS = """
name: Funds
steps:
- action: rows
  name: All
  with:
    rows: [{Fund: Macro, NAV: "104.2"}, {Fund: "{{$flow}}", NAV: "98"}, {Fund: Asia, NAV: "131"}]
"""


@pytest.mark.parametrize(
    ("value", "how", "other", "expected"),
    [
        ("1.50", "equals", "1.5", True),
        ("0417", "equals", "417", False),
        ("NAV", "equals", "nav", True),
        ("9", "less_than", "10", True),
        ("2026-03-02T23:00:00-02:00", "equals", "2026-03-03", True),
        ("2026-03-02T06:00:00Z", "at_most", "2026-03-02", True),
        (["a.pdf", "b.csv"], "matches", "*.PDF", True),
        (None, "greater_than", "0", False),
        (None, "is_empty", "", True),
        ("abc", "does_not_contain", "B", False),
    ],
)
def test_comparisons(value, how, other, expected):
    assert holds(value, how, other, UTC) is expected


def test_text_is_not_put_in_order_as_if_it_were_a_number():
    with pytest.raises(SparkError, match="both be numbers"):
        holds("1,234", "greater_than", "5", UTC)


@pytest.mark.parametrize(
    "wanted", ["equals, compare_to: 2026-03-03", "at_least, compare_to: 2026-03-03T07:00"]
)
def test_days_and_times_with_no_zone_are_the_workspaces(wanted):
    Workspace.objects.filter(pk=Workspace.current().pk).update(time_zone="Asia/Tokyo")

    run(f"""
        name: Morning
        steps:
        - action: rows
          with: {{rows: [{{At: "2026-03-02T14:00:00Z"}}, {{At: "2026-03-02T23:00:00Z"}}]}}
        - {{action: filter_rows, with: {{column: At, operator: {wanted}}}}}
        - {{action: log, with: {{message: "{{{{At}}}}"}}}}
    """)

    assert logged() == ["2026-03-02T23:00:00Z"]


def test_a_called_workflow_goes_on_when_someone_whom_it_notifies_has_left():
    ann = User.objects.create_user("ann", "ann@fund.example")
    apply("{name: Inner, notify: [{to: ann}], steps: [{action: log, with: {message: Loaded}}]}")
    delete_user(ann, SYSTEM)

    run("{name: Outer, steps: [{action: run_workflow, with: {workflow: Inner}}]}")

    assert logged() == ["Loaded"]


def test_a_step_takes_the_previous_table_or_a_named_one():
    run(FUNDS + """
- {action: filter_rows, with: {column: NAV, operator: greater_than, compare_to: "100"}}
- {action: log, with: {message: "{{$row}} of {{$rows}}: {{Fund}}"}}
- {action: log, input: All, with: {message: "{{$rows}} in {{$flow}}"}}
""")  # fmt: skip

    assert logged() == ["1 of 2: Macro", "2 of 2: Asia", "3 in Funds"]


def test_for_each_gives_each_row_to_its_steps_and_if_picks_a_branch():
    run(FUNDS + """
- action: for_each
  steps:
  - action: if
    with: {value: "{{NAV}}", operator: at_least, compare_to: "100"}
    then: [{action: log, with: {message: "{{Fund}} up"}}]
    else: [{action: log, with: {message: "row {{$row}} down"}}]
- {action: log, with: {message: "{{$rows}} done"}}
""")  # fmt: skip

    assert logged() == ["Macro up", "row 2 down", "Asia up", "3 done"]


def test_variables_are_typed_fill_any_setting_and_are_not_expanded_again(inbox):
    for subject in ("NAV {{$flow}} 1", "NAV {{$flow}} 2", "NAV Typed"):
        inbox.receive(subject)
    text = """
        name: Typed
        variables:
        - {name: cap, type: number, default: 1}
        - {name: day, type: date, default: yesterday}
        - {name: words}
        steps:
        - action: save_emails
          with:
            mailbox: ops
            max_emails: "{{cap}}"
            received_to: "{{day}}"
            subject_contains: "{{words}}"
        - {action: log, with: {message: "{{Subject}}"}}
    """

    run(text, words="{{$flow}}", day="2026-03-02")

    assert logged() == ["NAV {{$flow}} 2"]
    assert "'words' has no value" in run(text).error
    with pytest.raises(SparkError, match="cap must be a number"):
        run(text, cap="many")
    with pytest.raises(SparkError, match=r"no variable 'cpa'\. Variables: cap, day, words"):
        run(text, cpa="1")


@pytest.mark.parametrize(
    ("name", "day"),
    [("today", 2), ("yesterday", 1), ("previous business day", 27), ("last successful run", 20)],
)
def test_relative_dates_on_a_monday(name, day):
    assert Days(date(2026, 3, 2), date(2026, 2, 20)).named(name).day == day


def test_a_nested_workflow_gets_variables_and_hands_back_its_table():
    apply("""
        name: Over
        variables: [{name: limit, type: number}]
        steps:
        - {action: filter_rows, with: {column: NAV, operator: at_least, compare_to: "{{limit}}"}}
    """)

    run(FUNDS + """
- {action: run_workflow, with: {workflow: Over, variables: {limit: 110}}}
- {action: log, with: {message: "{{Fund}}"}}
""")  # fmt: skip

    assert logged() == ["Asia"]


def test_cycles_are_refused_when_saved_and_when_run():
    calls = "{{name: {}, variables: [{{name: x}}], steps: [{{action: run_workflow, with: {}}}]}}"
    apply(calls.format("A", "{workflow: B}"))

    with pytest.raises(SparkError, match="B → A → B"):
        apply(calls.format("B", "{workflow: A}"))
    assert "would run itself" in run(calls.format("C", "{workflow: '{{x}}'}"), x="C").error


def test_a_dry_run_shows_each_step_and_saves_nothing(inbox):
    inbox.receive("NAV")

    dry = run(
        """
        name: Dry
        steps:
        - {action: save_emails, with: {mailbox: ops}}
        - {action: log, with: {message: "Would load {{Subject}}"}}
        """,
        dry_run=True,
    )

    assert (dry.status, logged(), records()) == ("succeeded", ["Would load NAV"], [])


def test_a_blank_variable_does_not_switch_a_filter_off():
    text = FUNDS + """
- {action: filter_rows, with: {column: Fund, operator: contains, compare_to: "{{fund}}"}}
variables: [{name: fund}]
"""  # fmt: skip

    assert "'fund' has no value" in run(text, fund=" ").error


def test_a_nested_file_workflow_can_be_given_a_file_and_must_be_runnable():
    upload("nav.csv", b"1", Vault.default(), SYSTEM)
    step = "{action: run_workflow, with: {workflow: B, variables: {file: nav.csv}}}"
    outer = f"{{name: A, steps: [{step}]}}"
    apply("{name: B, trigger: file_received, steps: [{action: log, with: {message: '{{Name}}'}}]}")

    started = start_by_hand(run(outer).workflow, {}, SYSTEM)
    apply("{name: B, trigger: file_received}")

    assert (logged(), "has no steps" in see_through(started).error) == (["nav.csv"], True)
