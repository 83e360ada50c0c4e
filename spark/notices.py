"""The notices about SPARK itself."""

from collections.abc import Iterator

from django.urls import reverse

from core import heartbeats
from core.models import User
from core.notices import Notice
from workflows.models import Queue, Workflow, WorkflowState

RESTART = "Ask whoever looks after SPARK to restart it."


def stopped_services(user: User) -> Iterator[Notice]:
    alive = heartbeats.alive()
    unserved = [queue for queue in Queue if f"worker:{queue}" not in alive]
    if len(unserved) == len(Queue):
        yield Notice("No worker is running", f"Runs wait, and nothing is saved. {RESTART}", True)
    elif unserved:
        kinds = " and ".join(queue.label.lower() for queue in unserved)
        yield Notice(f"No worker takes {kinds}", f"They wait until one does. {RESTART}", True)
    if "beat" not in alive:
        yield Notice("The scheduler is not running", f"Schedules do not start. {RESTART}", True)


def unscheduled_workflows(user: User) -> Iterator[Notice]:
    for workflow in Workflow.objects.filter(state=WorkflowState.ACTIVE, schedules=None):
        if workflow.version.definition.get("trigger", {}).get("type") == "schedule":
            yield Notice(
                f"{workflow.name} has no schedule",
                "It is active, but never starts by itself.",
                action="Add a schedule" if user.can_edit else "",
                url=reverse("workflow-detail", args=[workflow.pk]),
            )
