"""What a step's side panel has beyond its settings: pickers, a section and a Dry run card."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from common.registry import Registry
from core.accounts.actor import Actor
from core.web.controls import Choice
from core.web.forms import controls_for
from workflows.models import StepRun, Workflow
from workflows.table import Table


@dataclass(frozen=True)
class Situation:
    """The step that is being edited."""

    actor: Actor
    workflow: Workflow
    # As they stand, so they may be incomplete or wrong.
    settings: Mapping[str, Any] = field(default_factory=dict)
    # Those of its input, as far as they are known.
    columns: Sequence[str] = ()
    # The names that its Input can take.
    inputs: Sequence[str] = ()
    # The settings of the step that feeds it, and what it was last given in a run.
    input_settings: Mapping[str, Any] = field(default_factory=dict)
    last_input: Callable[[], Table] = Table
    # The workflow's own, and its trigger's.
    variables: Sequence[str] = ()
    # The columns of the earlier step that has this name, as far as they are known.
    columns_of: Callable[[str], Sequence[str]] = lambda name: ()


@dataclass(frozen=True)
class Picker:
    """The choices for every setting with the hint `{"picker": name}`."""

    # It is given the setting's hints and its value.
    choices: Callable[[Situation, Mapping[str, Any], str], list[Choice]]
    # The choices are only suggestions.
    free: bool = False
    # It asks another server, so only once the person comes to the field. It must be `free`.
    slow: bool = False
    # A template to show when there is nothing to choose.
    empty: str = ""
    # The value in a new step or row, unless the setting has the hint `starts_empty`.
    initial: Callable[[], str] = str
    # Its choices depend on these settings beside it, in its own row if it is in a list. The hints
    # that it is given have their values. A hint such as `{"table": "in"}` names another setting.
    reads: tuple[str, ...] = ()
    # What a card shows for a value, if that is an id.
    name_of: Callable[[str, Actor], str] = lambda value, actor: value
    # Makes one with a name that was typed into a list. The panel then offers to.
    make: Callable[[str, Actor], object] | None = None


@dataclass(frozen=True)
class Panel:
    """What the panel cannot tell from the settings model of an action or trigger."""

    initial: Callable[[], dict[str, Any]] = dict
    # A template that goes below the settings, and its context.
    section: str = ""
    section_context: Callable[[Situation], dict[str, Any]] = lambda situation: {}
    # `<button data-do="press:NAME">` in the section merges what these give into the settings.
    buttons: Mapping[str, Callable[[Situation], dict[str, Any]]] = field(default_factory=dict)
    # The Dry run card: its first line, what it says while a required setting is empty,
    # and the template and context of its answer.
    explanation: str = "Runs the workflow up to this step, and saves and sends nothing."
    incomplete: str = "Fill in the required settings first."
    result: str = "workflows/result.html"
    result_context: Callable[[StepRun], dict[str, Any]] = lambda record: {}
    # The card runs just the action of this name with the settings, and no earlier step.
    alone_as: str = ""
    # For a trigger: the picker of what a person can run it on.
    subjects: str = ""
    # For later steps' pickers: the names of its output's columns, given its settings as they
    # stand and those of its input. None if only a run can tell.
    output_columns: Callable[[Mapping[str, Any], Sequence[str], Actor], list[str] | None] | None = (
        None
    )

    def new_settings(self, kind: Any) -> dict[str, Any]:
        return initial_values(kind) | self.initial()


PICKERS: Registry[Picker] = Registry()


def initial_values(kind: Any) -> dict[str, Any]:
    """For a new step or row."""
    controls = (each for each in controls_for(kind) if not each.hints.get("starts_empty"))
    pickers = {each.name: PICKERS.get(each.hints.get("picker", "")) for each in controls}
    return {key: value for key, each in pickers.items() if each and (value := each.initial())}
