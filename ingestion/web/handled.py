"""What each workflow did with an email, for its page and the Explorer's."""

from collections.abc import Collection, Sequence
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from core.errors import InvalidInput
from core.models import User
from workflows.handling import history
from workflows.models import Run, Workflow
from workflows.web.runs import number_in


def handled_context(
    user: User, fingerprints: Collection[str], send_url: str, sendable: bool
) -> dict[str, Any]:
    handled = history.history_of(fingerprints, user)
    offered = history.workflows_to_offer(handled) if sendable and user.can_edit else []
    return {"handled": handled, "offered": offered, "send_url": send_url}


def chosen_workflow(request: HttpRequest) -> Workflow:
    pk = number_in(request.POST.get("workflow", "")) or 0
    if found := Workflow.objects.filter(pk=pk).first():
        return found
    raise InvalidInput("Choose a workflow to send it to.")


def to_runs(runs: Sequence[Run]) -> HttpResponse:
    return redirect("run-detail", runs[0].pk) if len(runs) == 1 else redirect("run-list")
