"""Keeps each due day's row up to date. A check that was missed is made up by the next."""

import logging
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from celery import shared_task
from django.db import transaction
from django.utils import timezone

from common.deadline import OutOfTime
from common.errors import SparkError
from core.accounts.actor import Actor
from ingestion.explorer.messages import folders_of
from ingestion.explorer.search import Message, search
from ingestion.mailboxes import backing_off
from ingestion.models import OutcomeState
from ingestion.saving.filters import MailFilter
from ingestion.saving.plan import key_of
from ingestion.sender_checks.holds import HOLD_FIELDS, falls_short, hold
from ingestion.sources.base import is_outgoing
from monitoring.expectations.arrivals import NO_DELIVERY
from monitoring.expectations.board import HISTORY_DAYS
from monitoring.expectations.events import raise_for
from monitoring.expectations.judging import Judge
from monitoring.expectations.sorting import TELLING
from monitoring.expectations.timetable import DAY, Period
from monitoring.models import DeliveryState, DueDay, Expectation
from records.models import SavedEmail
from tables.data_objects import lock
from vaults.errors import Unreachable

logger = logging.getLogger(__name__)

LOOK_AGAIN = timedelta(minutes=15)
CHECK_PAST_DAYS = timedelta(hours=1)


def check_all() -> None:
    silent: dict[int, str] = {}
    for expectation in Expectation.objects.select_related("mailbox__connection", "workflow"):
        try:
            check(expectation, silent)
        except Exception:  # One must not hide the state of the others.
            logger.exception("Expectation %s could not be checked.", expectation.pk)


def check(expectation: Expectation, silent: dict[int, str] | None = None) -> None:
    """`silent` gathers the mailboxes that did not answer, so that each is waited for only once."""
    silent = {} if silent is None else silent
    judge, now = Judge(expectation), timezone.now()
    today = judge.timetable.today()
    # A monthly period can outlast the history, so the last due day is always among them.
    last = judge.timetable.before(today)
    days = {last, *(today - DAY * back for back in range(HISTORY_DAYS))}
    stored = {row.day: row for row in expectation.days.filter(day__in=days)}
    connection = expectation.mailbox.connection
    known = backing_off(connection) if connection else None
    outage = known.error if known else silent.get(expectation.mailbox_id, "")
    for day in sorted(days):
        if not (period := judge.period(day)):
            continue
        # Made at once, so that a worker that checks at the same time has the same row.
        row = stored.get(day) or expectation.days.get_or_create(day=day)[0]
        # The last due day's file is the likeliest to come yet.
        if not judge.is_final(row) and (day == last or not _is_resting(row, period, now)):
            outage = _check_day(judge, row, period, outage, silent)


def _is_resting(row: DueDay, period: Period, now: datetime) -> bool:
    if row.state == DeliveryState.CANNOT_TELL or not row.checked_at:
        return False
    return row.checked_at > max(period.closes, now - CHECK_PAST_DAYS)


def _check_day(
    judge: Judge, row: DueDay, period: Period, outage: str, silent: dict[int, str]
) -> str:
    """Gives why the mailbox cannot be read, so that it is not tried again for each day."""
    if judge.demand:
        _hold_unverified(judge.sorter.emails(period), judge.demand)
    now, evidence = timezone.now(), judge.evidence(period)
    if evidence.lacking and now > period.due and _needs_a_look(row, period, now):
        try:
            if not outage:
                row.sighting = look_for(judge, period, evidence.lacking, evidence.elsewhere)
                row.looked_at = now
        except SparkError as error:
            outage = str(error)
            if isinstance(error, Unreachable | OutOfTime):
                silent[judge.expectation.mailbox_id] = outage
        row.look_error = outage
        judge.sorter.forget(period)  # It may have been saved meanwhile.
        evidence = judge.evidence(period)
    judge.decide(row, period, evidence)
    row.checked_at = now
    with transaction.atomic():
        # Meanwhile it may have been waived, or dropped by a change to the settings.
        current = DueDay.objects.select_for_update().filter(pk=row.pk)
        if current.exclude(state=DeliveryState.WAIVED).first():
            row.save()
            raise_for(judge, row, period, evidence.lacking)
    return outage


def _hold_unverified(emails: list[SavedEmail], demand: str) -> None:
    for email in emails:
        if email.verdict and not email.is_held_or_rejected and falls_short(email, demand):
            with transaction.atomic():
                lock(email.object)
                email.refresh_from_db(fields=["verdict", *HOLD_FIELDS])
                hold(email, demand)


def _needs_a_look(row: DueDay, period: Period, now: datetime) -> bool:
    if not row.looked_at or row.looked_at < period.due:
        return True
    # A sighting is of a file that may have been saved since, while another is still lacking.
    return (bool(row.sighting) or row.looked_at < period.closes) and (
        now - row.looked_at >= LOOK_AGAIN
    )


def look_for(
    judge: Judge, period: Period, lacking: list[str], elsewhere: Iterable[SavedEmail] = ()
) -> str:
    """Says where it is, or nothing. It raises unless every folder could be read."""
    settings = judge.settings
    wanted = settings.model_dump(include=TELLING, by_alias=False)
    wanted |= {"received_from": period.opens.date(), "received_to": period.closes.date()}
    if settings.files:
        wanted["file_name"] = lacking
    mail_filter = MailFilter.model_validate(wanted)
    replies = SavedEmail.objects.filter(
        mailbox=judge.expectation.mailbox_id, received__gte=period.opens, automation__in=NO_DELIVERY
    )
    known = {*replies.values_list("key", flat=True), *(each.key for each in elsewhere)}
    for folder in _folders(settings.mailbox):
        for message in _matches(settings.mailbox, folder, mail_filter):
            arrived, envelope = message.ref.received, message.envelope
            if not (arrived and period.opens <= arrived < period.closes):
                continue
            where = f"{folder or 'the mailbox'}, at {judge.timetable.written(arrived)}"
            if message.problem or not envelope:
                return f"A message that arrived in {where}, cannot be read. {message.problem}"
            if key_of(envelope, arrived) not in known:
                return f"It arrived in {where}, but {_why_unsaved(message)}."
    return ""


def _why_unsaved(message: Message) -> str:
    if not (verdict := message.verdict):
        return "has not been saved from the expected folder"
    if verdict.fate == OutcomeState.WAITING:
        return "its attachments are still to come"
    return f"the connection's filter leaves it out ({verdict.reason})"


def _folders(mailbox: str) -> list[str]:
    names = [folder.name for folder in folders_of(Actor.system(), mailbox)] or [""]
    return [name for name in names if not is_outgoing(name)]


def _matches(mailbox: str, folder: str, mail_filter: MailFilter) -> Iterator[Message]:
    after = ""
    while True:
        found = search(Actor.system(), mailbox, folder, mail_filter, after=after)
        yield from found.messages
        if not (after := found.after):
            return


@shared_task(name="monitoring.check_expectations")
def check_expectations() -> None:
    check_all()
