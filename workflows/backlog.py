"""Where a workflow starts, so that its first run does not take years of old mail by surprise."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from typing import Any, Literal
from zoneinfo import ZoneInfo

from django.db import transaction
from django.utils import timezone
from pydantic import ValidationError

from core.errors import InvalidInput, SparkError
from core.models import User, Workspace
from workflows.definition import Definition, StepDefinition, each_step
from workflows.dry_runs import dry_run_alone
from workflows.models import Run, Status, Workflow
from workflows.registry import ACTIONS
from workflows.validation import from_variables

TODAY, BEGINNING = "today", "beginning"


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


def _zone() -> ZoneInfo:
    return ZoneInfo(Workspace.current().time_zone)


def _first_utc_day(day: date) -> date:
    """Filters go by UTC, where a day of the workspace may begin on the day before."""
    return datetime.combine(day, time.min, _zone()).astimezone(UTC).date()


def today() -> date:
    return _first_utc_day(timezone.localdate(timezone=_zone()))


def day_named(start: str | None) -> date | None:
    """The UTC day to start from. None means from the beginning."""
    if start is None or start == BEGINNING:
        return None
    try:
        return today() if start == TODAY else _first_utc_day(date.fromisoformat(start))
    except (ValueError, OverflowError):
        raise InvalidInput(
            f"The start must be {TODAY}, {BEGINNING} or a day like 2026-03-02.", field="start"
        ) from None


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
