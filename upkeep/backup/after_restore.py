"""SPARK remembers nothing between a backup and its restore, so nothing from then is sent again."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Max, Q, TextField, Value
from django.db.models.functions import Concat
from django.urls import reverse
from django.utils import timezone

from core.accounts.actor import Actor
from core.models import AuditEntry, Event
from core.notices import Notice
from outbound.email.delivery_log import AFTER_RESTORE, UNSENT
from outbound.models import Notification, SentEmail, SentState
from outbound.notifications import announcing, sending
from tables.models import ExcelLink
from workflows.access import definitions_of_run, sends
from workflows.definitions import editing
from workflows.definitions.versions import definition_of, latest_versions
from workflows.engine.ending import end
from workflows.handling.claims import REASONS, Cause
from workflows.handling.restores import MAY_HAVE_RUN
from workflows.models import (
    IN_REVIEW,
    LET_THROUGH,
    RESTORED,
    UNFINISHED,
    Correction,
    Handling,
    Review,
    Run,
    Status,
    Workflow,
    WorkflowState,
)

MAY_BE_DECIDED = (
    "SPARK was restored from a backup, and this may have been decided after that was made. "
    "Check what went out, since accepting it could send it again."
)
WHY_PAUSED = (
    "It sends, and the backup does not know what was sent after it was made. Activate it when you "
    "are ready: mail that it may have handled since then waits under Needs attention."
)


def record(made_at: datetime, paused: list[str]) -> None:
    # A reader of the feed may hold a cursor from the gap, so positions go on well beyond it.
    last = Event.objects.aggregate(last=Max("position"))["last"] or 0
    position = max(last + 1, time.time_ns() // 1_000_000)
    ids = list(Workflow.objects.filter(name__in=paused).values_list("pk", flat=True))
    payload = {"made_at": made_at.isoformat(), "paused": ids}
    done = {"pending": False, "announced": True}
    Event.objects.create(kind=RESTORED, key=position, position=position, payload=payload, **done)


def _still_paused() -> Iterator[Workflow]:
    for restore in Event.objects.filter(kind=RESTORED):
        since = AuditEntry.objects.filter(action="Activated a workflow", at__gt=restore.created_at)
        paused = Workflow.objects.filter(
            pk__in=restore.payload["paused"], state=WorkflowState.PAUSED
        )
        yield from paused.exclude(name__in=since.values("target")).order_by("name")


def paused_notices(actor: Actor) -> Iterator[Notice]:
    for workflow in _still_paused():
        yield Notice(
            f"{workflow.name} was paused by a restore",
            WHY_PAUSED,
            urgent=True,
            action="Review" if actor.can_edit else "",
            url=reverse("workflow-detail", args=[workflow.pk]),
        )


@dataclass(frozen=True)
class Halted:
    paused_workflows: list[str]
    cancelled_runs: list[int]
    uncertain_emails: int
    held_notifications: int


def halt_sending(made_at: datetime) -> Halted:
    emails = _doubt_emails()
    _doubt_mail(made_at)
    ExcelLink.objects.update(is_paused=True)  # One may have been revoked since.
    halted = Halted(_pause_workflows(), _settle_runs(), emails, _hold_notifications())
    record(made_at, halted.paused_workflows)
    return halted


def _doubt_emails() -> int:
    """So that resuming a run does not send them either."""
    due = Q(state=SentState.SENDING) | Q(state__in=UNSENT, run__status__in=UNFINISHED)
    return SentEmail.objects.filter(due).update(
        state=SentState.UNCERTAIN, reply=AFTER_RESTORE, updated_at=timezone.now()
    )


def _doubt_mail(made_at: datetime) -> None:
    """For every workflow: it may have been activated, run, or made to send since."""
    senders = [each.workflow_id for each in latest_versions() if sends([each.parsed])]
    Workflow.objects.update(backed_up_at=made_at, restored_at=timezone.now())
    # Someone may have retried these since.
    stuck = Handling.objects.needing_attention().filter(workflow__in=senders)
    _doubt_decisions(senders)
    stuck.exclude(cause__in=[Cause.HELD, Cause.RESTORE, *IN_REVIEW]).update(
        reason=Concat("reason", Value(f" {REASONS[Cause.RESTORE]}"), output_field=TextField())
    )


def _doubt_decisions(senders: list[int]) -> None:
    """One that had yet to take effect is asked for again, as its run may have sent since."""
    unsettled = Review.objects.filter(workflow__in=senders, settled=False)
    undecided = {"decided_by": "", "decided_at": None, "note": ""}
    Correction.objects.filter(review__in=unsettled).delete()
    unsettled.filter(state__in=LET_THROUGH).update(state=Review.State.WAITING, **undecided)
    unsettled.waiting().update(caution=MAY_BE_DECIDED)


def _pause_workflows() -> list[str]:
    active = Workflow.objects.filter(state=WorkflowState.ACTIVE).order_by("name")
    senders = [workflow for workflow in active if sends([definition_of(workflow)])]
    for workflow in senders:
        editing.pause(workflow, Actor.system("restore"))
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
    return due.update(state=Notification.State.UNDELIVERED, error=AFTER_RESTORE)
