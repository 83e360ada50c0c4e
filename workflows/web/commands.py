"""What the editor's buttons and keys do. A command is posted as `name` or `name:argument`."""

from collections.abc import Callable

from common.errors import InvalidInput, SparkError
from workflows.access import require_to_manage
from workflows.definitions import activation, editing
from workflows.definitions.validation import TRIGGER, Problem
from workflows.handling.history import is_worth_reprocessing
from workflows.models import Run, WorkflowState
from workflows.panels import PICKERS
from workflows.registry import trigger_named, workflow_action
from workflows.runs.starting import start_by_hand
from workflows.web import dry_run_card
from workflows.web.editor import Editor

UNKNOWN = "SPARK does not know that command. Reload the page."
# One that gives a run leaves the editor for that run's page.
Command = Callable[[Editor, str], Run | None]


def _neighbour(editor: Editor, way: str) -> None:
    paths = [TRIGGER, *editor.draft.steps()]
    index = paths.index(editor.step) + (1 if way == "down" else -1)
    editor.select(paths[min(max(index, 0), len(paths) - 1)])


def _add(editor: Editor, name: str) -> None:
    name, _, dropped_at = name.partition(":")
    action = workflow_action(name)
    settings = action.panel.new_settings(action.settings)
    place = dropped_at or editor.place or editor.draft.end()
    editor.select(editor.draft.insert({"action": name, "with": settings}, place))
    editor.news["fresh"] = True


def _set_trigger(editor: Editor, name: str) -> None:
    trigger = trigger_named(name)
    if trigger is not editor.trigger:
        editor.news["fresh"] = True
        settings = trigger.panel.new_settings(trigger.settings)
        editor.draft.data["trigger"] = {"type": name} | settings
    editor.select(TRIGGER)


def _remove(editor: Editor, _: str) -> None:
    if editor.tab == "step" and editor.step != TRIGGER:
        path = editor.step
        _neighbour(editor, "up")
        editor.draft.remove(path)
        editor.news["toast"] = "Removed the step. Undo brings it back."


def _shift(editor: Editor, way: str) -> None:
    if editor.tab == "step" and editor.step != TRIGGER:
        editor.select(editor.draft.shift(editor.step, down=way == "down"))


def _move(editor: Editor, argument: str) -> None:
    path, _, place = argument.partition(":")
    editor.select(editor.draft.move(path, place))


def _press(editor: Editor, name: str) -> None:
    if button := editor.panel.buttons.get(name):
        editor.settings.update(button(editor.situation()))


def _make(editor: Editor, argument: str) -> None:
    kind, _, name = argument.partition(":")
    if not (picker := PICKERS.get(kind)) or not picker.make:
        raise InvalidInput(UNKNOWN)
    picker.make(name, editor.actor)
    editor.news["toast"] = f"Made the {kind} {name}."


def _refuse(editor: Editor, problems: list[Problem], outcome: str) -> None:
    if problems:
        editor.show_problem(problems[0])
        raise SparkError(f"{outcome} {problems[0].message}")


def _save(editor: Editor, over: str = "", take_over: bool = True) -> None:
    """`over` is the number of someone else's version, which the person has chosen to replace."""
    active = editor.workflow.state == WorkflowState.ACTIVE
    _refuse(editor, [each for each in editor.problems() if each.mistake or active], "Not saved.")
    based_on = int(over[:9]) if over.isdecimal() else editor.based_on
    try:
        editing.save_workflow(
            editor.draft.definition(),
            editor.actor,
            workflow=editor.workflow,
            based_on=based_on,
            take_over=take_over,
        )
    except SparkError as error:
        if error.field == "name":
            editor.show("about")
            editor.refusals["workflow.name"] = str(error)
        raise
    editor.reload()
    editor.news["toast"] = "Saved."
    editor.news["offer_reprocess"] = active and is_worth_reprocessing(editor.workflow, based_on)


def _prepare_run(editor: Editor, _: str) -> Run | None:
    """It starts at once, unless there is something to ask or to save."""
    _refuse(editor, editor.problems(), "It cannot run yet.")
    if editor.is_unsaved() or dry_run_card.given_controls(editor):
        editor.show("run")
        return None
    return _run(editor, "")


def _run(editor: Editor, _: str) -> Run:
    _refuse(editor, editor.problems(), "It cannot run yet.")
    _save(editor, take_over=False)
    with dry_run_card.refusals_beside_variables(editor):
        return start_by_hand(editor.workflow, editor.given, editor.actor)


def _try_all(editor: Editor, _: str) -> None:
    _refuse(editor, editor.problems(), "It cannot run yet.")
    editor.show("run")
    if not dry_run_card.given_controls(editor):
        dry_run_card.start(editor)


def _prepare_activation(editor: Editor, _: str) -> None:
    _refuse(editor, editor.problems(to_activate=True), "It cannot be activated yet.")
    steps = activation.unbounded_steps(editor.workflow, editor.draft.definition())
    looks = activation.look_for_older(steps, editor.actor)
    editor.news["looks"] = " ".join(str(run.pk) for run in looks)
    editor.show("activate")


def _activate(editor: Editor, _: str) -> None:
    _refuse(editor, editor.problems(to_activate=True), "It cannot be activated yet.")
    workflow, edited = editor.workflow, editor.draft.definition()
    # The tab has shown the warnings already.
    activation.activate(
        workflow, editor.actor, editor.start(), edited=edited, based_on=editor.based_on
    )
    editor.reload()
    editor.select(TRIGGER)
    editor.news["toast"] = f"{workflow.name} is active. {activation.what_it_lacks(edited)}"


def _pause(editor: Editor, _: str) -> None:
    editing.pause(editor.workflow, editor.actor)
    editor.news["toast"] = f"{editor.workflow.name} is paused."


def _nothing(editor: Editor, _: str) -> None:
    """Reading the panel has done it all."""


COMMANDS: dict[str, Command] = {
    **dict.fromkeys(["refresh", "suggest", "add_row", "remove_row"], _nothing),
    # The page keeps the history, and posts the form as it was then.
    **dict.fromkeys(["undo", "redo", "catch_up"], _nothing),
    "select": Editor.select,
    "show": Editor.show,
    "place": lambda editor, place: editor.show("configure", place),
    "neighbour": _neighbour,
    "add": _add,
    "trigger": _set_trigger,
    "remove": _remove,
    "make": _make,
    "shift": _shift,
    "move": _move,
    "press": _press,
    "save": _save,
    "prepare_run": _prepare_run,
    "run": _run,
    "try_all": _try_all,
    "dry_run": lambda editor, _: dry_run_card.start(editor),
    "prepare_activation": _prepare_activation,
    "activate": _activate,
    "pause": _pause,
}


# An outsider is told why at once, and not what they cannot find.
LASTING = {"press", "save", "run", "activate"}
# They redraw only parts of the page, or bring back a form of their own.
STAYING = {"refresh", "suggest", "undo", "redo"}
# They mean the same in whichever version.
HARMLESS = {"select", "show", "neighbour", "catch_up", "pause"}
EDITS = {"add", "trigger", "remove", "shift", "move", "press"}


def carry_out(editor: Editor) -> Run | None:
    name, _, argument = editor.posted.get("do", "").partition(":")
    if name not in COMMANDS:
        raise InvalidInput(UNKNOWN)
    if name in LASTING:
        require_to_manage(editor.actor, editor.workflow)
    moved_on = name not in STAYING and editor.catch_up()
    keep = name in ("save", "pause", "refresh", "suggest", "make") and not moved_on
    dry_run_card.settle_last(editor, keep)
    if moved_on and name not in HARMLESS:
        editor.news["not_done"] = name != "save"
        return None
    before = editor.draft.as_json()
    run = COMMANDS[name](editor, argument)
    changed = name in EDITS and editor.draft.as_json() != before
    editor.news["edited"] = changed or name in ("add_row", "remove_row")
    return run
