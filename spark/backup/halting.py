"""Stops what a backup shows as still to be sent, since it may have been sent after all."""

from dataclasses import dataclass
from datetime import datetime

from django.db.models import Q, TextField, Value
from django.db.models.functions import Concat
from django.utils import timezone

from outbound.email.delivery_log import UNSENT
from outbound.models import Notification, SentEmail, SentState
from outbound.notifications import announcing, sending
from spark.backup import gap
from workflows import editing
from workflows.engine.ending import end
from workflows.handling.claims import REASONS, Cause
from workflows.handling.retrying import MAY_HAVE_RUN
from workflows.models import UNFINISHED, Handling, Run, Status, Workflow, WorkflowState
from workflows.permissions import definitions_of_run, sends


@dataclass(frozen=True)
class Halted:
    paused_workflows: list[str]
    cancelled_runs: list[int]
    uncertain_emails: int
    held_notifications: int


def halt_sending(made_at: datetime) -> Halted:
    emails = _doubt_emails()
    _doubt_mail(made_at)
    halted = Halted(_pause_workflows(), _settle_runs(), emails, _hold_notifications())
    gap.record(made_at, halted.paused_workflows)
    return halted


def _doubt_emails() -> int:
    """So that resuming a run does not send them either."""
    due = Q(state=SentState.SENDING) | Q(state__in=UNSENT, run__status__in=UNFINISHED)
    return SentEmail.objects.filter(due).update(
        state=SentState.UNCERTAIN, reply=gap.MAY_HAVE_GONE, updated_at=timezone.now()
    )


def _doubt_mail(made_at: datetime) -> None:
    """For every workflow: it may have been activated, run, or made to send since."""
    senders = [each.workflow_id for each in editing.latest_versions() if sends([each.parsed])]
    Workflow.objects.update(backed_up_at=made_at, restored_at=timezone.now())
    # Someone may have retried these since.
    stuck = Handling.objects.needing_attention().filter(workflow__in=senders)
    stuck.exclude(cause__in=[Cause.HELD, Cause.RESTORE]).update(
        reason=Concat("reason", Value(f" {REASONS[Cause.RESTORE]}"), output_field=TextField())
    )


def _pause_workflows() -> list[str]:
    active = Workflow.objects.filter(state=WorkflowState.ACTIVE).order_by("name")
    senders = [workflow for workflow in active if sends([editing.definition_of(workflow)])]
    for workflow in senders:
        editing.pause(workflow)
    return [workflow.name for workflow in senders]


def _settle_runs() -> list[int]:
    cancelled = []
    unfinished = Run.objects.filter(status__in=UNFINISHED)
    for pk in list(unfinished.order_by("pk").values_list("pk", flat=True)):
        run = Run.objects.get(pk=pk)
        if not run.dry_run and sends(definitions_of_run(run)):
            end(run, Status.CANCELLED, MAY_HAVE_RUN, cause=Cause.RESTORE)
            cancelled.append(pk)
    unfinished.update(status=Status.QUEUED, lease_until=None)
    return cancelled


def _hold_notifications() -> int:
    announcing.announce()
    due = Notification.objects.filter(state__in=sending.UNFINISHED)
    return due.update(state=Notification.State.UNDELIVERED, error=gap.MAY_HAVE_GONE)
