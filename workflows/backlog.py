"""Where a workflow starts, so that its first run does not take years of old mail by surprise."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any, Literal

from django.db import transaction
from pydantic import ValidationError

from core.errors import InvalidInput, SparkError
from core.models import User
from workflows.definition import Definition, StepDefinition
from workflows.dry_runs import dry_run_alone
from workflows.handling.sources import sources_of
from workflows.models import Run, Status, Workflow, midnight
from workflows.registry import ACTIONS
from workflows.validation import from_variables

TODAY, BEGINNING = "today", "beginning"
BEFORE_ALL_MAIL = datetime(1, 1, 2, tzinfo=UTC)


@dataclass(frozen=True)
class Backlog:
    """How an action that reads a history is told where to start."""

    # With any of these settings, the person has chosen already.
    bounds: tuple[str, ...]
    # The settings with which a dry run outputs a row only if there is one from before this day.
    older_than: Callable[[date], dict[str, Any]]
    # Whether the start also holds in a run by hand.
    by_hand_too: bool = True


BACKLOGS: dict[str, Backlog] = {}


def today() -> date:
    """Filters go by UTC, where a day of the workspace may begin on the day before."""
    return midnight().astimezone(UTC).date()


def start_named(start: str | None) -> datetime | None:
    if start is None or start == BEGINNING:
        return BEFORE_ALL_MAIL if start else None
    try:
        return midnight(None if start == TODAY else date.fromisoformat(start)).astimezone(UTC)
    except (ValueError, OverflowError):
        raise InvalidInput(
            f"The start must be {TODAY}, {BEGINNING} or a day like 2026-03-02.", field="start"
        ) from None


def unbounded_steps(workflow: Workflow, definition: Definition) -> list[StepDefinition]:
    """Those that a start would apply to, in the workflows that it runs too.

    None after the first activation: a later start would skip what came during a pause.
    """
    steps = [] if workflow.start_fixed else [each.step for each in sources_of(definition)]
    by_hand = definition.trigger_type == "manual"
    return [
        step
        for step in steps
        if step and (kind := BACKLOGS.get(step.action)) and (kind.by_hand_too or not by_hand)
        if not any(map(step.settings.get, kind.bounds))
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
