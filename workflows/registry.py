"""The actions that steps can use. Packages register theirs at start-up."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from core.errors import InvalidInput, listed
from core.models import User
from core.schema import Schema
from workflows.models import Queue

if TYPE_CHECKING:
    from workflows.engine.step import Step

S = TypeVar("S", bound=Schema)


@dataclass(frozen=True)
class Action(Generic[S]):
    name: str
    label: str
    group: str
    description: str
    settings: type[S]
    perform: Callable[[S, "Step"], None]
    # Raises if the step could not run for this user, as the workspace stands.
    check: Callable[[S, User | None], object] | None = None
    queue: Queue = Queue.RUNS
    in_workflows: bool = True


ACTIONS: dict[str, Action[Any]] = {}


def register_action(action: Action[Any]) -> None:
    ACTIONS[action.name] = action


def workflow_action(name: str) -> Action[Any]:
    offered = {key: action for key, action in ACTIONS.items() if action.in_workflows}
    if name not in offered:
        raise InvalidInput(f"There is no action {name!r}. Actions: {listed(offered)}.")
    return offered[name]
