"""Schedules as people read them."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from cronsim import CronSim
from django.utils import timezone
from pydantic import ValidationError

from core.durations import split_duration
from core.text import counted
from workflows.editing import latest_versions
from workflows.models import Schedule, Workflow
from workflows.registry import TRIGGERS
from workflows.timing import Timing

RUNS_AHEAD = 3


def in_words(timing: Timing) -> str:
    if timing.cron:
        return f"{CronSim(timing.cron, timezone.now()).explain()} ({timing.time_zone or 'UTC'})"
    number, unit = split_duration(timing.every)
    return f"Every {unit if number == 1 else counted(number, unit)}"


def next_runs(timing: Timing, due: datetime | None = None) -> list[datetime]:
    times = [due or timing.next_after(timezone.now())]
    while len(times) < RUNS_AHEAD:
        times.append(timing.next_after(max(times[-1], timezone.now()), times[-1]))
    return times


def timings_of(trigger: dict[str, Any]) -> list[Timing]:
    """None while the trigger's settings are incomplete."""
    settings = dict(trigger)
    kind = TRIGGERS.get(settings.pop("type", ""))
    try:
        return kind.timings(kind.settings.model_validate(settings)) if kind else []
    except ValidationError:
        return []


@dataclass(frozen=True)
class Scheduler:
    workflow: Workflow
    words: str  # Empty if it still needs a schedule.
    # It checks for something new at these times, and runs only if there is.
    polls: bool
    next_runs: list[datetime]


def schedulers() -> list[Scheduler]:
    """Those that are due soonest come first."""
    due: dict[int, dict[Timing, datetime]] = defaultdict(dict)
    for row in Schedule.objects.all():
        due[row.workflow_id][Timing.model_validate(row.timing)] = row.due_at
    found = []
    for version in latest_versions().order_by("workflow__name"):
        workflow, trigger = version.workflow, version.definition.get("trigger", {})
        if trigger == {"type": "schedule"}:
            found.append(Scheduler(workflow, "", False, []))
        for timing in timings_of(trigger):
            at, polls = due[workflow.pk].get(timing), bool(TRIGGERS[trigger["type"]].poll)
            found.append(
                Scheduler(workflow, in_words(timing), polls, next_runs(timing, at) if at else [])
            )
    return sorted(found, key=lambda each: (not each.next_runs, each.next_runs[:1]))
