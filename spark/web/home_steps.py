"""The first-use steps: from no mailbox to scheduled, saved mail."""

from dataclasses import dataclass

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from core.web.access import for_editors
from core.web.site import user_of
from ingestion.mailbox.first_workflow import create_workflow
from ingestion.mailboxes import mailbox_named
from records.models import Mailbox
from workflows.models import Workflow, WorkflowState
from workflows.starting import start_by_hand

EVERY = "5m"


@dataclass(frozen=True)
class FirstSteps:
    current: int
    mailboxes: list[Mailbox]  # Those that a workflow can read.
    workflow: Workflow | None


def first_steps(mailboxes: list[Mailbox], has_emails: bool) -> FirstSteps | None:
    """None once a workflow has been activated and mail has been saved."""
    started = Workflow.objects.exclude(state=WorkflowState.DRAFT).order_by("pk").last()
    if started and has_emails:
        return None
    usable = [
        each
        for each in mailboxes
        if (not each.connection.vault.is_personal if each.connection else each.on)
    ]
    workflow = started or Workflow.objects.order_by("pk").last()
    return FirstSteps(
        [*map(bool, (usable, workflow, started)), False].index(False) + 1, usable, workflow
    )


@for_editors
@require_POST
def create_first_workflow(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    mailbox = mailbox_named(request.POST.get("from", ""), user, for_workflow=True)
    return redirect("workflow-detail", create_workflow(user, mailbox.name, every=EVERY).pk)


@for_editors
@require_POST
def run_first_workflow(request: HttpRequest, pk: int) -> HttpResponse:
    run = start_by_hand(get_object_or_404(Workflow, pk=pk), {}, user_of(request))
    return redirect("run-detail", run.pk)
