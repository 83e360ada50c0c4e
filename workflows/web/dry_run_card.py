"""The Dry run card: what it says before it runs, starting it, and its answer."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from common.errors import SparkError, invalid
from common.text import as_text
from core import background
from core.web.controls import Choice, Control
from core.web.forms import controls_for
from workflows.definitions import activation
from workflows.definitions.validation import TRIGGER, from_variables
from workflows.definitions.variables import Variable
from workflows.definitions.versions import step_ids_for
from workflows.models import LogLine, Queue, Run, Status, StepRun, Workflow
from workflows.output import steps_of
from workflows.panels import PICKERS, Panel, Situation
from workflows.registry import ACTIONS
from workflows.runs import dry_runs
from workflows.table import Table
from workflows.web.canvas import Face, face_of
from workflows.web.editor import Editor, ids_in
from workflows.web.pickers import OTHERS

ROWS_SHOWN = 20
LINES_SHOWN = 50
STEPS_SHOWN = 50
WHOLE = "Runs every step as it stands, and saves and sends nothing."


@dataclass(frozen=True)
class Card:
    explanation: str
    given: list[Control]
    # Why it cannot run, and the labels of the settings that it leaves out.
    obstacle: str = ""
    left_out: tuple[str, ...] = ()


def card_of(editor: Editor) -> Card | None:
    if editor.tab in ("run", "activate"):
        return Card(WHOLE, given_controls(editor))
    selected, panel = editor.selected, editor.panel
    if editor.tab != "step" or not selected or (editor.step == TRIGGER and not panel.alone_as):
        return None
    controls = controls_for(selected.settings, values=editor.settings)
    required = [each for each in controls if each.info.is_required()]
    obstacle = panel.incomplete if any(each.value is None for each in required) else ""
    if not panel.alone_as:
        return Card(panel.explanation, given_controls(editor), obstacle)
    later = from_variables(selected.settings, editor.settings)
    left_out = [each for each in controls if each.name in later]
    if needed := next((each for each in left_out if each in required), None):
        obstacle = f"{needed.label} comes from a variable. Use the whole workflow's dry run."
        left_out = []
    return Card(panel.explanation, [], obstacle, tuple(each.label for each in left_out))


def given_controls(editor: Editor) -> list[Control]:
    """What a run by hand asks for: what to run on, and the variables."""
    controls, trigger = [], editor.trigger
    if trigger and trigger.subject:
        subject = _given(editor, trigger.subject, f"The {trigger.subject} to run on")
        if picker := PICKERS.get(trigger.panel.subjects):
            situation = Situation(editor.actor, editor.workflow, editor.draft.data["trigger"])
            subject.choices = picker.choices(situation, {}, "")
            # Never another sender's, which Run would load and send on.
            matching = next((each.value for each in subject.choices if each.group != OTHERS), None)
            subject.value = subject.value or matching
            subject.note = "" if matching else "workflows/no_match.html"
            subject.choices = subject.choices or [Choice("", "There is none yet", greyed=True)]
        controls.append(subject)
    for declared in editor.draft.data.get("variables", []):
        with suppress(ValidationError):
            variable = Variable.model_validate(declared)
            hints: dict[str, Any] = {"picker": "file"} if variable.type == "file" else {}
            info = FieldInfo(default=variable.default, json_schema_extra=hints)
            controls.append(replace(_given(editor, variable.name, variable.name), info=info))
    return controls


def _given(editor: Editor, name: str, label: str) -> Control:
    return Control(f"given.{name}", label, editor.given.get(name))


@contextmanager
def refusals_beside_variables(editor: Editor) -> Iterator[None]:
    trigger = editor.trigger
    try:
        if trigger and trigger.subject and trigger.subject not in editor.given:
            can_pick = any(not each.greyed for each in given_controls(editor)[0].choices)
            advice = "so pick one" if can_pick else "and there is none to pick yet"
            raise SparkError(f"This workflow runs on one {trigger.subject}, {advice}.")
        yield
    except SparkError as error:
        if error.field:
            editor.refusals[f"given.{error.field}"] = str(error)
        raise


def start(editor: Editor) -> None:
    card = card_of(editor)
    if card is None or card.obstacle:
        return
    try:
        editor.news["run"] = _started(editor)
    except ValidationError as error:
        editor.news["not_run"] = str(invalid(error))
    except SparkError as error:
        editor.news["not_run"] = str(error)


def _started(editor: Editor) -> Run:
    whole = editor.tab != "step"
    if not whole and (action := ACTIONS.get(editor.panel.alone_as)):
        return dry_runs.dry_run_alone(action, editor.settings, editor.actor, _place(editor))
    draft = editor.draft if whole else editor.draft.up_to(editor.step)
    for problem in draft.problems(editor.actor):
        # The trigger plays no part in a run by hand.
        if problem.path != TRIGGER or problem.mistake:
            raise SparkError(f"First mend {problem}" if problem.path else problem.message)
    definition = draft.definition()
    start_at = activation.start_named(editor.start()) if editor.tab == "activate" else None
    with refusals_beside_variables(editor):
        return dry_runs.dry_run(editor.workflow, definition, editor.given, editor.actor, start_at)


def _place(editor: Editor) -> tuple[Workflow, str] | None:
    try:
        ids = step_ids_for(editor.draft.definition(), editor.workflow.pk)
    except ValidationError:  # Another step has a mistake.
        return None
    return (editor.workflow, ids[editor.step]) if editor.step in ids else None


def settle_last(editor: Editor, keep: bool) -> None:
    """The page drops `answering` when a setting changes. That answer is then not wanted."""
    for run_id in ids_in(editor.posted.get("dry_run", "")):
        if keep and "answering" in editor.posted:
            editor.news["run"] = dry_runs.dry_runs_of(editor.actor).filter(pk=run_id).first()
        else:
            dry_runs.abandon(run_id, editor.actor)


@dataclass(frozen=True)
class Result:
    """What one step did. Its action's result template gets it as `result`."""

    record: StepRun
    face: Face
    template: str
    own: dict[str, Any]
    log: list[LogLine]
    table: Table
    rows: list[list[str]]


def answer_of(run: Run, path: str) -> dict[str, Any]:
    """`path` is empty for the whole workflow."""
    answer: dict[str, Any] = {"run": run, "path": path}
    if not run.finished:
        return answer | {
            "progress": run.steps.last(),
            "no_worker": f"worker:{Queue.DRY_RUNS}" not in background.alive(),
        }
    if path and run.of_workflow:
        records = list(dry_runs.at_path(run.steps.all(), path)[:1])
    else:
        records = steps_of(run)
    return answer | {
        "results": [_result(record) for record in records[:STEPS_SHOWN]],
        "more_steps": len(records) > STEPS_SHOWN,
        "explained": any(record.error for record in records),
        "idle_save": _idle_save(records[0]) if path and records else None,
    }


def _idle_save(record: StepRun) -> Face | None:
    """The save before it, if that had no mail and so left this step without rows."""
    saves = [name for name, action in ACTIONS.items() if action.brings_in]
    save = record.run.steps.filter(pk__lt=record.pk, action__in=saves).last()
    if not save or save.error or len(Table(save)) or len(Table(record)):
        return None
    return face_of(ACTIONS[save.action], save.action)


def _result(record: StepRun) -> Result:
    action, table = ACTIONS.get(record.action), Table(record)
    panel = action.panel if action and record.status == Status.SUCCEEDED else Panel()
    log = list(record.log.exclude(level="debug")[:LINES_SHOWN])
    rows = [
        [as_text(row.values.get(name)) for name in table.names] for row in islice(table, ROWS_SHOWN)
    ]
    face = face_of(action, record.action)
    return Result(record, face, panel.result, panel.result_context(record), log, table, rows)
