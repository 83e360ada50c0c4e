from django.db import transaction
from django.utils import timezone

from workflows.definition import Definition, ScheduleTrigger
from workflows.models import UNFINISHED, Schedule, Workflow
from workflows.runs import start_workflow
from workflows.timing import Timing


def arm(workflow: Workflow, definition: Definition) -> None:
    """Bring the schedule rows into line. One that did not change keeps its due time."""
    trigger = definition.trigger
    if not isinstance(trigger, ScheduleTrigger):
        workflow.schedules.all().delete()
        return
    timing = trigger.model_dump(exclude={"type"})
    workflow.schedules.exclude(timing=timing).delete()
    workflow.schedules.get_or_create(
        timing=timing, defaults={"due_at": trigger.next_after(timezone.now())}
    )


def start_due() -> None:
    """Start one run for each schedule that is due, however long ago that was."""
    now = timezone.now()
    for schedule in Schedule.objects.filter(due_at__lte=now).select_related("workflow"):
        workflow = schedule.workflow
        busy = workflow.runs.filter(trigger="schedule", status__in=UNFINISHED)
        if busy.exists():
            continue  # It stays due, and starts when that run has ended.
        following = Timing.model_validate(schedule.timing).next_after(now, schedule.due_at)
        with transaction.atomic():
            if Schedule.objects.filter(pk=schedule.pk, due_at=schedule.due_at).update(
                due_at=following
            ):
                start_workflow(workflow, trigger="schedule")
