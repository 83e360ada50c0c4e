"""Where a workflow starts, so that its first run does not take years of old mail by surprise."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from typing import Any, Literal

from django.db import transaction
from django.utils import timezone
from pydantic import ValidationError

from core.errors import SparkError
from core.models import User
from workflows.definition import Definition, StepDefinition, each_step
from workflows.dry_runs import dry_run_alone
from workflows.editing import activate, save_workflow
from workflows.models import Run, Status, Workflow
from workflows.registry import ACTIONS
from workflows.validation import from_variables


@dataclass(frozen=True)
class Backlog:
    """How an action that reads a history is told where to start."""

    # The setting that takes the first day.
    start: str
    # With any of these settings, the person has chosen already.
    bounds: tuple[str, ...]
    # The settings with which a dry run outputs a row only if there is one from before this day.
    older_than: Callable[[date], dict[str, Any]]


BACKLOGS: dict[str, Backlog] = {}


def first_utc_day(day: date) -> date:
    """Filters go by UTC, where a day of the workspace may begin on the day before."""
    return datetime.combine(day, time.min, timezone.get_current_timezone()).astimezone(UTC).date()


def today() -> date:
    return first_utc_day(timezone.localdate())


def unbounded_steps(workflow: Workflow, definition: Definition) -> list[StepDefinition]:
    """None after the first activation: a later start would skip what came during a pause."""
    return [
        step
        for _, step in each_step([] if workflow.activated_at else definition.steps)
        if step.action in BACKLOGS and not any(map(step.settings.get, BACKLOGS[step.action].bounds))
    ]


def look_for_older(steps: list[StepDefinition], user: User | None) -> list[Run]:
    """A dry run for each step. None at all if one cannot be tried, so that nothing is promised."""
    if any(from_variables(ACTIONS[step.action].settings, step.settings) for step in steps):
        return []
    with suppress(ValidationError, SparkError), transaction.atomic():
        return [
            dry_run_alone(
                ACTIONS[step.action],
                step.settings | BACKLOGS[step.action].older_than(today()),
                user,
            )
            for step in steps
        ]
    return []


def finding(looks: Iterable[Run]) -> Literal["older", "looking", "unknown", "none"]:
    looks = list(looks)
    records = [record for run in looks for record in run.steps.all()]
    if any(record.row_count for record in records):
        return "older"
    if not all(run.finished for run in looks):
        return "looking"
    cut_short = any(each.result.get("more") or each.result.get("timed_out") for each in records)
    sure = looks and not cut_short and all(run.status == Status.SUCCEEDED for run in looks)
    return "none" if sure else "unknown"


def starting_on(day: date | None, workflow: Workflow, definition: Definition) -> Definition:
    changed = definition.model_copy(deep=True)
    for step in unbounded_steps(workflow, changed):
        if day:
            step.settings[BACKLOGS[step.action].start] = day.isoformat()
    return changed


@transaction.atomic
def save_and_activate(
    workflow: Workflow, definition: Definition, author: User | None, based_on: int
) -> None:
    activate(save_workflow(definition, author, workflow=workflow, based_on=based_on))
