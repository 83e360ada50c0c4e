"""A workflow's start, as its page shows it."""

from dataclasses import dataclass
from datetime import datetime

from workflows.backlog import BACKLOGS, BEFORE_ALL_MAIL
from workflows.editing import definition_of
from workflows.handling.sources import sources_of
from workflows.models import Workflow
from workflows.validation import TRIGGER


@dataclass(frozen=True)
class ShownStart:
    at: datetime | None  # None is the beginning.
    saves_older: bool = False


def start_of(workflow: Workflow) -> ShownStart | None:
    """None if it takes no mail, or its steps have dates of their own."""
    sources = sources_of(definition_of(workflow))
    if any(
        step
        and step.action in BACKLOGS
        and not any(map(step.settings.get, BACKLOGS[step.action].bounds))
        for step in (each.step for each in sources)
    ):
        at = workflow.start_at if workflow.start_at > BEFORE_ALL_MAIL else None
        return ShownStart(at, workflow.saves_older)
    by_trigger = workflow.activated_at and any(each.key == TRIGGER for each in sources)
    return ShownStart(workflow.activated_at) if by_trigger else None
