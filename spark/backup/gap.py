"""The time between a backup and its restore, of which SPARK remembers nothing.

Mail of that time is saved again from its mailbox. What it would send waits for a person.
"""

import time
from collections.abc import Iterator
from datetime import datetime

from django.db.models import Max, Q
from django.urls import reverse

from core.models import AuditEntry, Event, User
from core.notices import Notice
from records.models import SavedEmail
from workflows.handling.claims import UNHANDLED_FOR
from workflows.handling.retrying import MAY_HAVE_RUN
from workflows.models import RESTORED, Run, Sending, Workflow, WorkflowState
from workflows.permissions import sends

MAY_HAVE_GONE = "SPARK was restored from a backup, and this may have been sent after that was made."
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


def _restores() -> list[Event]:
    return list(Event.objects.filter(kind=RESTORED))


def may_repeat(event: Event) -> bool:
    """Whether the installation that was backed up may have acted on the same thing."""
    for restore in _restores():
        start = datetime.fromisoformat(restore.payload["made_at"]) - UNHANDLED_FOR
        if event.pk < restore.pk or start < _happened(event) < restore.created_at:
            return True
    return False


def _happened(event: Event) -> datetime:
    """When its cause came about, which for mail that is saved again is long before the event."""
    if "happened_at" in event.payload:
        return datetime.fromisoformat(event.payload["happened_at"])
    emails, otherwise = Q(pk=event.payload.get("email") or 0), event.created_at
    if run := Run.objects.filter(pk=event.payload.get("run") or 0).first():
        if run.event and run.event.pk < event.pk:
            return _happened(run.event)
        emails, otherwise = emails | Q(run_id=run.pk), run.created_at
    latest = SavedEmail.objects.filter(emails).aggregate(latest=Max("received"))["latest"]
    return latest or otherwise


def hold_run(run: Run) -> str:
    cause = run.event.cause.get("run", 0) if run.event else 0
    remade = Run.objects.filter(pk=cause, sending=Sending.NOTHING)
    repeats = run.event and (may_repeat(run.event) or remade.exists())
    return MAY_HAVE_RUN if repeats and sends([run.parsed]) else ""


def hold_notification(occasion: str) -> str:
    kind, _, number = occasion.partition(" ")
    event = Event.objects.filter(pk=int(number)).first() if kind == "event" else None
    return MAY_HAVE_GONE if event and may_repeat(event) else ""


def _still_paused() -> Iterator[Workflow]:
    for restore in _restores():
        since = AuditEntry.objects.filter(action="Activated a workflow", at__gt=restore.created_at)
        paused = Workflow.objects.filter(
            pk__in=restore.payload["paused"], state=WorkflowState.PAUSED
        )
        yield from paused.exclude(name__in=since.values("target")).order_by("name")


def paused_notices(user: User) -> Iterator[Notice]:
    for workflow in _still_paused():
        yield Notice(
            f"{workflow.name} was paused by a restore",
            WHY_PAUSED,
            urgent=True,
            action="Review" if user.can_edit else "",
            url=reverse("workflow-detail", args=[workflow.pk]),
        )
