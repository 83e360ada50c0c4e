"""What people change: expectations, waivers and the workspace's own holidays."""

from datetime import date, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from django.db import IntegrityError, transaction
from django.utils import timezone
from pydantic import ValidationError

from common.errors import InvalidInput, NotFound, invalid
from core.accounts import audit
from core.accounts.actor import Actor
from core.models import Scope, Workspace
from formats.name_patterns import file_patterns, steady_text
from ingestion.mailboxes import mailbox_named, source_of
from ingestion.sources.base import source_kinds
from monitoring.expectations.events import EXPECTATION
from monitoring.expectations.judging import Judge
from monitoring.expectations.settings import ExpectationSettings
from monitoring.expectations.timetable import Timetable
from monitoring.models import DeliveryState, DueDay, Expectation, Holiday
from records.models import SavedEmail
from workflows.definitions.editing import follow_rename, refuse_if_named
from workflows.definitions.versions import workflow_named

LONGEST_NOTE = 1000


def _must_edit(actor: Actor, expectation: Expectation | None = None) -> None:
    if expectation and not Expectation.objects.visible_to(actor).filter(pk=expectation.pk).exists():
        raise NotFound("There is no such expectation.")
    actor.require(Scope.MANAGE)


def save_expectation(
    settings: ExpectationSettings, actor: Actor, expectation: Expectation | None = None
) -> Expectation:
    """Makes one, or changes the one given. Days that have ended keep their state."""
    _must_edit(actor, expectation)
    row = expectation or Expectation()
    before = Expectation.objects.filter(pk=row.pk or 0).values_list("mailbox", "terms").first()
    was = _terms(row) if row.pk else {}
    row.mailbox = mailbox_named(settings.mailbox, actor, for_workflow=True)
    if settings.folder and not source_of(row.mailbox).has_folders:
        raise InvalidInput("This mailbox has no folders. Leave Folder empty.", field="folder")
    row.workflow = workflow_named(settings.workflow) if settings.workflow else None
    row.name, row.author = settings.name, actor.user
    row.terms = settings.model_dump(
        mode="json", exclude_defaults=True, exclude={"name", "mailbox", "workflow"}
    )
    if before and before != (row.mailbox.pk, row.terms):
        row.changed_at = timezone.now()
    try:
        with transaction.atomic():
            stored = Expectation.objects.select_for_update(no_key=True).filter(pk=row.pk or 0)
            old_name = stored.values_list("name", flat=True).first()
            row.save()
            if old_name and old_name != row.name:
                follow_rename(EXPECTATION, old_name, row.name, actor)
            _forget_today(row)
            changes = audit.changes(was, _terms(row))
            audit.record(actor, "Saved an expectation", f"{row}: {changes}")
    except IntegrityError:
        message = f"There is already an expectation named {row.name!r}. Choose another name."
        raise InvalidInput(message, field="name") from None
    return row


def _terms(row: Expectation) -> dict[str, Any]:
    return row.settings.model_dump(mode="json", exclude_defaults=True)


def _forget_today(expectation: Expectation) -> None:
    today = Timetable(expectation.settings).today()
    expectation.days.filter(day__gte=today).exclude(state=DeliveryState.WAIVED).delete()


@transaction.atomic
def delete_expectation(expectation: Expectation, actor: Actor) -> None:
    _must_edit(actor, expectation)
    refuse_if_named(EXPECTATION, expectation.name, "waits for it")
    audit.record(actor, "Deleted an expectation", expectation)
    expectation.delete()


def settings_from_email(email: SavedEmail) -> ExpectationSettings:
    """Mail like this one, each business day, by the first full hour that leaves 30 minutes."""
    if not email.mailbox or email.mailbox.kind not in source_kinds():
        raise InvalidInput("This email came from no mailbox. Choose one that was saved from one.")
    zone = Workspace.current().time_zone
    names = email.attachments.filter(inside=None).exclude(file=None).values_list("name", flat=True)
    subject = steady_text([email.subject])
    given = {
        "name": free_name(subject[:190] or email.from_address[:190] or "Delivery"),
        "mailbox": email.mailbox.name,
        "folder": "" if email.folder.casefold() == "inbox" else email.folder,
        "from": [email.from_address] if "@" in email.from_address else [],
        "subject_contains": subject,
        "files": file_patterns(names)[:50],
        "due_time": due_time_after(email.received.astimezone(ZoneInfo(zone))),
        "time_zone": zone,
    }
    try:
        return ExpectationSettings.model_validate(given)
    except ValidationError as error:
        raise invalid(error) from None


def due_time_after(arrived: datetime) -> str:
    due = arrived + timedelta(minutes=89)
    return f"{due:%H}:00" if due.date() == arrived.date() else "23:59"


def free_name(wanted: str) -> str:
    taken = set(Expectation.objects.values_list("name", flat=True))
    names = (wanted, *(f"{wanted} {number}" for number in range(2, len(taken) + 2)))
    return next(name for name in names if name not in taken)


@transaction.atomic
def waive(expectation: Expectation, day: date, note: str, actor: Actor) -> DueDay:
    """Nothing is owed on that day, which may be still to come."""
    _must_edit(actor, expectation)
    if not 0 < len(note.strip()) <= LONGEST_NOTE or "\0" in note:
        raise InvalidInput(f"Say why, in up to {LONGEST_NOTE} characters.", field="note")
    if not (period := Timetable(expectation.settings).period(day)):
        raise InvalidInput(f"{expectation} is not due on {day}. Choose a due day.", field="day")
    waiver = {"note": note.strip(), "reason": note.strip(), "waived_by": actor.user}
    audit.record(actor, "Waived a delivery", f"{expectation} on {day}: {note.strip()}")
    return expectation.days.update_or_create(
        day=day, defaults={"state": DeliveryState.WAIVED, "due_at": period.due, **waiver}
    )[0]


@transaction.atomic
def remove_waiver(expectation: Expectation, day: date, actor: Actor) -> None:
    """The day is judged again, as if it had never been waived."""
    _must_edit(actor, expectation)
    waived = expectation.days.select_for_update().filter(day=day, state=DeliveryState.WAIVED)
    if not (row := waived.first()):
        raise InvalidInput(f"{expectation} is not waived on {day}.", field="day")
    audit.record(actor, "Removed a waiver", f"{expectation} on {day}: {row.note}")
    judge = Judge(expectation)
    if day > judge.timetable.today() or not (period := judge.timetable.period(day)):
        row.delete()
        return
    row.note, row.waived_by, row.checked_at = "", None, None
    judge.decide(row, period, judge.evidence(period))
    row.save()


@transaction.atomic
def add_holiday(day: date, name: str, actor: Actor) -> Holiday:
    _must_edit(actor)
    if len(name) > 200 or "\0" in name:
        raise InvalidInput("A holiday's name is text of up to 200 characters.", field="name")
    audit.record(actor, "Added a holiday", day)
    return Holiday.objects.update_or_create(day=day, defaults={"name": name.strip()})[0]


@transaction.atomic
def remove_holiday(day: date, actor: Actor) -> None:
    _must_edit(actor)
    if Holiday.objects.filter(day=day).delete()[0]:
        audit.record(actor, "Removed a holiday", day)
