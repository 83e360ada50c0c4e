"""Starts what is due, and describes schedules."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from cronsim import CronSim
from django.db import transaction
from django.db.models import Max, QuerySet
from django.utils import timezone
from pydantic import ValidationError

from common.schema import split_duration
from common.text import counted
from core import prepared
from core.background import wake_triggers
from workflows.definitions.schema import Definition, StepDefinition
from workflows.definitions.timing import Timing
from workflows.definitions.versions import definition_of, latest_versions
from workflows.engine.ending import SCHEDULE
from workflows.models import POLL, UNFINISHED, Queue, Run, Schedule, Workflow
from workflows.registry import TRIGGERS
from workflows.runs.starting import start_workflow, wake_worker

# Of one topic. The others stay due, so that they queue ahead of nobody else's run.
POLLS_AT_ONCE = 3
# After a turn that a fast clock started early, a gap longer than this is not worth a second run.
FREQUENT = timedelta(hours=1)


def _due_by(time: datetime) -> QuerySet[Schedule]:
    return Schedule.objects.filter(due_at__lte=time)


def start_due() -> None:
    """One run for each workflow that is due, however many ticks it has missed."""
    if not prepared.exists(_due_by, now := timezone.now()):
        return
    busy = Run.objects.filter(trigger__in=[SCHEDULE, POLL], status__in=UNFINISHED)
    # A busy one stays due, and starts when that run has ended.
    ready = _due_by(now).exclude(workflow__in=busy.exclude(workflow=None).values("workflow"))
    for pk in _admitted(ready):
        with transaction.atomic():
            workflow = Workflow.objects.select_for_update(no_key=True).filter(pk=pk).first()
            if workflow and (schedules := list(ready.filter(workflow=pk).select_for_update())):
                _start(workflow, schedules)


def _admitted(ready: QuerySet[Schedule]) -> list[int]:
    """The workflows to start now. Those that have waited longest come first."""
    groups = defaultdict(list)
    rows = ready.order_by("due_at", "workflow__polled_at", "pk")
    for pk, trigger, topic in rows.values_list("workflow", "workflow__trigger_type", "topic"):
        groups[trigger, topic].append(pk)
    admitted = []
    for (trigger, topic), due in groups.items():
        if topic:
            polls = Run.objects.filter(
                trigger=POLL, status__in=UNFINISHED, workflow__schedules__topic=topic
            )
            due = TRIGGERS[trigger].screen(topic, due)[: max(0, POLLS_AT_ONCE - polls.count())]
        admitted += due
    return list(dict.fromkeys(admitted))


def _start(workflow: Workflow, schedules: list[Schedule]) -> None:
    for schedule in schedules:
        timing = Timing.model_validate(schedule.timing)
        schedule.due_at = timing.next_after(timezone.now(), schedule.due_at)
        schedule.save(update_fields=["due_at"])
    definition = definition_of(workflow)
    trigger = TRIGGERS[definition.trigger_type]
    if trigger.poll is None:
        written = [Timing.model_validate(each.timing).written for each in schedules]
        start_workflow(
            workflow,
            trigger=SCHEDULE,
            zone=timing.time_zone,
            schedules=written,
            actor=workflow.version.actor,
        )
        return
    step = trigger.poll(trigger.settings.model_validate(definition.trigger_settings))
    start_poll(f"{trigger.label} of {workflow.name}"[:200], step, workflow)


def start_poll(name: str, step: StepDefinition, workflow: Workflow | None = None) -> Run:
    """With no workflow, it looks on behalf of several."""
    run = Run.objects.create(
        workflow=workflow,
        name=name,
        definition=Definition(name=workflow.name if workflow else name, steps=[step]).as_data(),
        trigger=POLL,
        user=workflow.version.author if workflow else None,
        queue=Queue.RUNS,
    )
    wake_worker(run)
    return run


def count_as_polled(schedules: list[Schedule], at: datetime) -> None:
    """A look that began then, after these rows were read, found nothing for their workflows.

    Call it in a transaction. It waits for no lock: a row that it passes over just stays due.
    """
    workflows = Workflow.objects.filter(pk__in=[each.workflow_id for each in schedules])
    workflows.filter(pk__in=_free(workflows)).update(polled_at=at)
    alike = defaultdict(list)
    for each in schedules:
        alike[tuple(sorted(each.timing.items()))].append(each)
    for timing, rows in alike.items():
        if (first := min(each.due_at for each in rows)) > at:
            continue
        # Those not yet due fall into step, so that one look serves them all from now on.
        due_at = Timing.model_validate(dict(timing)).next_after(timezone.now(), first)
        unchanged = Schedule.objects.filter(
            pk__in=[each.pk for each in rows], due_at__in={each.due_at for each in rows}
        )
        Schedule.objects.filter(pk__in=_free(unchanged)).update(due_at=due_at)


def _free(rows: QuerySet[Workflow] | QuerySet[Schedule]) -> list[int]:
    return list(rows.select_for_update(skip_locked=True, no_key=True).values_list("pk", flat=True))


def make_due(topic: str) -> None:
    """There is news of this, so the triggers that poll for it need not wait their turn."""
    if prepared.update(
        lambda topic: Schedule.objects.filter(topic=topic), topic, due_at=timezone.now()
    ):
        wake_triggers()


def bring_forward(now: datetime, slack: timedelta) -> bool:
    """Mends the schedules that only a fast clock could have set. Tells if there were any."""
    mended = 0
    for written, latest in Schedule.objects.values_list("timing").annotate(Max("due_at")):
        timing = Timing.model_validate(written)
        if latest <= (limit := timing.next_after(now + slack)):
            continue
        for each in Schedule.objects.filter(timing=written, due_at__gt=limit):
            unmoved = Schedule.objects.filter(pk=each.pk, due_at=each.due_at)
            due_at = _rightly_due(each, timing, now)
            mended += unmoved.exclude(due_at=due_at).update(due_at=due_at)
    return bool(mended)


def _rightly_due(schedule: Schedule, timing: Timing, now: datetime) -> datetime:
    coming = timing.first_after(now, schedule.due_at)
    following = timing.next_after(coming, coming)
    early = schedule.workflow.runs.filter(trigger=SCHEDULE, created_at__gte=coming)
    has_run = any(timing.written in each for each in early.values_list("schedules", flat=True))
    return following if has_run and following - coming > FREQUENT else coming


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
