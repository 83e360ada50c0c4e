"""The time between a backup and its restore, of which SPARK remembers nothing.

Mail of that time is saved again from its mailbox. What it would send waits for a person.
"""

from datetime import datetime

from django.db.models import Max, Q

from core import prepared
from core.models import Event
from records.models import SavedEmail
from workflows.access import sends
from workflows.engine.ending import end
from workflows.handling.claims import UNHANDLED_FOR, Cause, may_have_handled
from workflows.models import RESTORED, Run, Sending, Status

MAY_HAVE_RUN = (
    "SPARK was restored from a backup, and this run may have sent its messages after that was "
    "made. If it did not, resume it."
)


def may_repeat(event: Event) -> bool:
    """Whether the installation that was backed up may have acted on the same thing."""
    for restore in prepared.fetch(lambda: Event.objects.filter(kind=RESTORED)):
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


def hold_if_in_doubt(run: Run, event: Event | None = None) -> None:
    """After a restore, a run that may have happened before starts cancelled.

    Give the event if this is the first run that it starts.
    """
    if (_event_in_doubt(event) or _mail_in_doubt(run)) and sends([run.parsed]):
        end(run, Status.CANCELLED, MAY_HAVE_RUN, cause=Cause.RESTORE)


def _event_in_doubt(event: Event | None) -> bool:
    if not event:
        return False
    return may_repeat(event) or prepared.exists(
        lambda pk: Run.objects.filter(pk=pk, sending=Sending.NOTHING), event.cause.get("run", 0)
    )


def _mail_in_doubt(run: Run) -> bool:
    if not (workflow := run.workflow) or not workflow.restored_at:
        return False
    emails = SavedEmail.objects.filter(handlings__run=run).defer("body")
    return any(may_have_handled(workflow, each) for each in emails)
