"""The actions and triggers that workflows can use. `spark.wiring` installs them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Generic, TypeVar

from common.errors import InvalidInput, listed
from common.registry import Registry
from common.schema import Schema
from core.accounts.actor import Actor
from core.models import Event
from records.models import SavedEmail
from workflows.definitions.schema import StepDefinition
from workflows.definitions.timing import Timing
from workflows.engine.step import Step
from workflows.models import Handling, Queue, Run, StepRun, Workflow
from workflows.panels import Panel
from workflows.table import Column, Row

S = TypeVar("S", bound=Schema)
# It gets the settings as they are written, and gives None if only a run can fill them in.
FilesFor = Callable[[Mapping[str, Any], Handling, Run], list[int] | None]


@dataclass(frozen=True)
class Backlog:
    """How an action that reads a history is told where to start."""

    # With any of these settings, the person has chosen already.
    bounds: tuple[str, ...]
    # The settings with which a dry run outputs a row only if there is one from before this day.
    older_than: Callable[[date], dict[str, Any]]
    # Whether the start also holds in a run by hand.
    by_hand_too: bool = True


@dataclass(frozen=True, kw_only=True)
class Declaration(Generic[S]):
    """What actions and triggers have in common."""

    icon: str = ""  # Its name in Lucide.
    # Of its output, if they are always the same.
    columns: Sequence[Column] = ()
    panel: Panel = field(default_factory=Panel)
    # Raises if it could not run for this user, as the workspace stands.
    check: Callable[[S, Actor], object] | None = None
    # The files of an email that it would hand over with these settings. It saves any that lack.
    files_for: FilesFor | None = None


@dataclass(frozen=True)
class Action(Declaration[S]):
    name: str
    label: str
    group: str
    description: str
    settings: type[S]
    # It may be called again after a crash, and must then leave what one call leaves.
    perform: Callable[[S, Step], None]
    # Its output has the columns of its input.
    passes_on: bool = False
    # It claims emails for its workflow. Its rows commit with the claims, and outlast an attempt.
    brings_in: bool = False
    # It starts a table from stored records, so a retry can give it just those that failed.
    looks_up: bool = False
    # Whether, with these settings as they are written, its table does not stem from its input.
    starts_table: Callable[[Mapping[str, Any]], bool] = lambda settings: False
    # Whether, with these settings as they are written, it takes its input's files as one table.
    # It is told whether they stem from a stored table. Then none goes on while another waits.
    mixes_files: Callable[[Mapping[str, Any], bool], bool] | None = None
    # Whether the output of this finished step has been overtaken, so a resume must not use it.
    is_stale: Callable[[StepRun], bool] | None = None
    # The lists of steps that it holds, such as `then` and `else`.
    branches: tuple[str, ...] = ()
    # It runs other steps, so each attempt goes through it again to reach them.
    nests: bool = False
    # It sends or changes something outside SPARK, for which a token needs the send scope.
    sends: bool = False
    # What it sends is a load, so a reprocess replaces that even if it is to send nothing.
    loads: bool = False
    # What a run of this step alone tells the program that asked for it.
    summary: Callable[[StepRun], dict[str, Any]] | None = None
    # If it reads a history, so that a workflow's start applies to it.
    backlog: Backlog | None = None
    # What it did in a run that a new run, unlike a retry, would do twice. Or nothing.
    repeats: Callable[[Run], str] = lambda run: ""
    # For a run's page: the heading, words and address of a link to what it left elsewhere.
    link: Callable[[Run], tuple[str, str, str] | None] = lambda run: None
    # Called in the transaction that takes a run from its worker, who can then record nothing more.
    on_stop: Callable[[Run], None] = lambda run: None
    queue: Queue = Queue.RUNS
    in_workflows: bool = True

    def starts_anew(self, settings: Mapping[str, Any]) -> bool:
        """Whether its table does not stem from its input."""
        return self.brings_in or self.looks_up or self.starts_table(settings)


@dataclass(frozen=True)
class Item:
    """An email or a file, as a workflow claims it."""

    key: str  # The email's fingerprint, or the file's identity.
    files: Sequence[int] = ()
    email: SavedEmail | None = None
    file: int | None = None
    waits_for: str = ""  # A `Handling.Cause`, if a person must decide before it goes on.


@dataclass(frozen=True)
class Start:
    """What a trigger hands to a run."""

    variables: dict[str, Any] = field(default_factory=dict)
    columns: list[Column] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    vault: int | None = None
    item: Item | None = None  # The email or file that the run is for.
    callers: list[int] = field(default_factory=list)  # The users who may have chosen all this.


@dataclass(frozen=True)
class Trigger(Declaration[S]):
    name: str
    label: str
    description: str
    settings: type[S]
    variables: tuple[str, ...] = ()
    # Whether its runs start with nobody to give the declared variables.
    unattended: bool = True
    # For events of this kind, `match` gives a Start to fire the workflow, or None.
    event: str = ""
    match: Callable[[S, Event, Workflow], Start | None] | None = None
    # A person runs it on something by giving this variable, which `by_hand` looks up. That
    # also gets the settings as they are written, which in a draft may be incomplete.
    subject: str = ""
    by_hand: Callable[[str, Mapping[str, Any], Actor], Start] | None = None
    # What it hands over for an item that it has claimed.
    start_for: Callable[[Handling], Start] | None = None
    # If its items are files: those of an email that someone sends to it by hand.
    items_in: Callable[[S, SavedEmail], list[Item]] | None = None
    # When it is due. With `poll`, that step runs then, and not the workflow.
    timings: Callable[[S], list[Timing]] = lambda settings: []
    poll: Callable[[S], StepDefinition] | None = None
    topic: Callable[[S], str] = lambda settings: ""
    # Given a topic and the ids of its workflows that are due, those to poll now. The rest stay due.
    screen: Callable[[str, list[int]], list[int]] = lambda topic, due: due
    # What an active workflow with these settings still lacks, if anything.
    lacks: Callable[[S], str] = lambda settings: ""
    # What else whoever activates it should know.
    caution: Callable[[S], str] = lambda settings: ""


ACTIONS: Registry[Action[Any]] = Registry()
TRIGGERS: Registry[Trigger[Any]] = Registry()


def workflow_actions() -> Mapping[str, Action[Any]]:
    return {name: action for name, action in ACTIONS.items() if action.in_workflows}


def workflow_action(name: str) -> Action[Any]:
    if name not in workflow_actions():
        raise InvalidInput(f"There is no action {name!r}. Actions: {listed(workflow_actions())}.")
    return ACTIONS[name]


def backlog_of(step: StepDefinition | None) -> Backlog | None:
    """None too if the step has dates of its own."""
    backlog = ACTIONS[step.action].backlog if step and step.action in ACTIONS else None
    return backlog if step and backlog and not any(map(step.settings.get, backlog.bounds)) else None


def trigger_named(name: str) -> Trigger[Any]:
    if name not in TRIGGERS:
        raise InvalidInput(f"There is no trigger {name!r}. Triggers: {listed(TRIGGERS)}.")
    return TRIGGERS[name]
