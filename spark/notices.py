"""The notices about SPARK itself."""

from collections.abc import Iterator

from django.urls import reverse

from core.models import User
from core.notices import Notice
from workflows.models import Workflow, WorkflowState


def unscheduled_workflows(user: User) -> Iterator[Notice]:
    for workflow in Workflow.objects.filter(state=WorkflowState.ACTIVE, schedules=None):
        if workflow.version.definition.get("trigger", {}).get("type") == "schedule":
            yield Notice(
                f"{workflow.name} has no schedule",
                "It is active, but never starts by itself.",
                action="Add a schedule" if user.can_edit else "",
                url=reverse("workflow-detail", args=[workflow.pk]),
            )
