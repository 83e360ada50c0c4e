import pytest

from common.errors import SparkError
from tests.support.actors import SYSTEM
from workflows.definitions import editing
from workflows.definitions.versions import definition_of
from workflows.definitions.yaml_files import read_workflows, write_workflow
from workflows.models import Workflow

pytestmark = pytest.mark.django_db

DAILY = """\
name: Daily NAV
trigger: {type: schedule, cron: "*/10 * * * *", time_zone: Europe/London}
steps:
  - action: save_emails
    with: {mailbox: ops, from: f.example, max_emails: 50, labels: [NAV], save_attachments: no}
"""


def apply(text, encoding="utf-8"):
    return [editing.save_workflow(each, SYSTEM) for each in read_workflows(text.encode(encoding))]


def test_a_file_round_trips_and_only_a_change_makes_a_version():
    (workflow,) = apply(DAILY)
    exported = write_workflow(definition_of(workflow))

    apply(exported)
    assert workflow.version.number == 1
    assert "max_emails: 50\n" in exported
    assert "save_attachments: false\n" in exported

    apply(DAILY.replace("50", "60"))
    assert (workflow.version.number, Workflow.objects.count()) == (2, 1)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_the_same_workflow(encoding):
    assert read_workflows(DAILY.replace("\n", "\r\n").encode(encoding)) == read_workflows(
        DAILY.encode()
    )


@pytest.mark.parametrize("text", ["0123", "NO", "1.10", "12:30", "2026-03-02"])
def test_text_that_yaml_would_reinterpret_stays_as_typed(text):
    (workflow,) = apply(DAILY.replace("from: f.example", f"subject_contains: {text}"))

    assert definition_of(workflow).steps[0].settings["subject_contains"] == text


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("save_emails", "save_email", "no action 'save_email'. Actions: .*save_emails"),
        ("save_emails", "import_emails", "no action 'import_emails'"),
        ("max_emails: 50", "max_email: 50", "step 1: max_email: There is no such setting"),
        ("50", "500", "max_emails: Give 100 or less"),
        ("*/10 * * * *", "every day", "five fields"),
        ("*/10 * * * *", "0 0 30 2 *", "not a cron expression"),
        ("Europe/London", "London", "no time zone"),
        ("steps:", "name: Again\nsteps:", "Line 3 .* 'name' is given twice"),
        ("[NAV]", "!!timestamp x", "Line 5 .* leave out the !! tag"),
        ("[NAV]", "!!int ''", "Line 5 .* leave out the !! tag"),
        ("[NAV]", "!!binary /w==", "Line 5 .* leave out the !! tag"),
        ("[NAV]", r'["\0"]', "Line 5 .* stands for no character"),
        ("[NAV]", r'["\ud800"]', "Line 5 .* stands for no character"),
        ("[NAV]", r'["\UFFFFFFFF"]', "Line 5 .* stands for no character"),
        ("[NAV]", "[" * 280 + "]" * 280, "nested too deeply"),
        ("Daily NAV", r'"\x1f"', "name: This is required"),
        ("[NAV]", "[NAV", "Line 5 is not valid YAML"),
    ],
)
def test_a_mistake_is_named(old, new, message):
    with pytest.raises(SparkError, match=message):
        apply(DAILY.replace(old, new))


def test_a_next_line_character_round_trips():
    (definition,) = read_workflows(rb'{name: A, description: "a\Nb"}')

    assert read_workflows(write_workflow(definition).encode())[0].description == "a\x85b"


def test_activation_needs_the_mailbox():
    (workflow,) = apply(DAILY)

    with pytest.raises(SparkError, match="step 1: mailbox: There is no mailbox named 'ops'"):
        editing.activate(workflow, SYSTEM)


EVERYTHING = """\
name: All of it
description: Uses every part of the format.
trigger:
  type: schedule
  schedules:
  - cron: 0 7 * * MON-FRI
    time_zone: Europe/London
  - every: 2h
variables:
- name: day
  type: date
  default: previous business day
steps:
- action: save_emails
  name: Mail
  retries: 2
  time_limit: 5m
  with:
    mailbox: workspace
    received_from: '{{day}}'
    max_emails: 5
  on_failure:
  - action: log
    with:
      message: '{{$error}}'
- action: if
  input: Mail
  with:
    value: '{{$rows}}'
    operator: greater_than
    compare_to: '0'
  then:
  - action: for_each
    steps:
    - action: log
      with:
        message: '{{Subject}}'
"""


def test_every_part_of_a_workflow_round_trips():
    (workflow,) = apply(EVERYTHING)

    assert write_workflow(definition_of(workflow)) == EVERYTHING


def test_a_draft_may_be_incomplete_and_activation_says_all_that_is_missing():
    (workflow,) = apply(
        "name: A\nsteps:\n- action: save_emails\n"
        "- {action: log, input: B, with: {message: '{{$x}}'}}"
    )

    with pytest.raises(SparkError) as refusal:
        editing.activate(workflow, SYSTEM)

    assert str(refusal.value) == (
        "A, step 1: mailbox: This is required. step 2: input: No earlier step has that name. "
        "Names: trigger. step 2: message: There is no variable or tag '$x'."
    )


def test_an_active_workflow_cannot_be_saved_broken():
    (workflow,) = apply("name: A\nsteps: [{action: log, with: {message: hi}}]")
    editing.activate(workflow, SYSTEM)

    with pytest.raises(SparkError, match="message: This is required"):
        apply("name: A\nsteps: [{action: log}]")

    assert workflow.version.number == 1
