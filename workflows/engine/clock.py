"""Starts what is due."""

from django.db import transaction
from django.utils import timezone

from core.wake import wake_triggers
from workflows.definition import Definition
from workflows.editing import definition_of
from workflows.engine.ending import SCHEDULE
from workflows.models import POLL, UNFINISHED, Queue, Run, Schedule, Workflow
from workflows.registry import TRIGGERS
from workflows.starting import start_workflow, wake_worker
from workflows.timing import Timing


def start_due() -> None:
    """One run for each workflow that is due, however many ticks it has missed."""
    due = Schedule.objects.filter(due_at__lte=timezone.now())
    busy = Run.objects.filter(trigger__in=[SCHEDULE, POLL], status__in=UNFINISHED)
    # A busy one stays due, and starts when that run has ended.
    ready = due.exclude(workflow__in=busy.exclude(workflow=None).values("workflow"))
    for pk in set(ready.values_list("workflow", flat=True)):
        with transaction.atomic():
            workflow = Workflow.objects.select_for_update(no_key=True).get(pk=pk)
            if schedules := list(ready.filter(workflow=workflow).select_for_update()):
                _start(workflow, schedules)


def _start(workflow: Workflow, schedules: list[Schedule]) -> None:
    for schedule in schedules:
        timing = Timing.model_validate(schedule.timing)
        schedule.due_at = timing.next_after(timezone.now(), schedule.due_at)
        schedule.save(update_fields=["due_at"])
    definition = definition_of(workflow)
    trigger = TRIGGERS[definition.trigger_type]
    if trigger.poll is None:
        written = [Timing.model_validate(each.timing).written for each in schedules]
        start_workflow(workflow, trigger=SCHEDULE, zone=timing.time_zone, schedules=written)
        return
    step = trigger.poll(trigger.settings.model_validate(definition.trigger_settings))
    run = Run.objects.create(
        workflow=workflow,
        name=f"{trigger.label} of {workflow.name}"[:200],
        definition=Definition(name=workflow.name, steps=[step]).as_data(),
        trigger=POLL,
        user=workflow.version.author,
        queue=Queue.RUNS,
    )
    wake_worker(run)


def make_due(topic: str) -> None:
    """There is news of this, so the triggers that poll for it need not wait their turn."""
    if Schedule.objects.filter(topic=topic).update(due_at=timezone.now()):
        wake_triggers()
