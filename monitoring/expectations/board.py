"""How each expectation stands on a day. It reads only the database."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo

from django.db.models import Exists, OuterRef
from django.urls import reverse
from django.utils import timezone
from pydantic import Field

from common.iterables import batched
from common.schema import Schema
from core.accounts.actor import Actor
from core.notices import Notice
from monitoring.expectations.arrivals import saved_from
from monitoring.expectations.editing import LONGEST_NOTE
from monitoring.expectations.judging import Judge
from monitoring.expectations.sorting import SETTLED
from monitoring.expectations.timetable import DAY, WorkspaceDays
from monitoring.models import DeliveryState, DueDay, Expectation
from records.models import SavedEmail
from workflows.models import Handling

HISTORY_DAYS = 30
TRUSTED_FOR = timedelta(minutes=2)  # The check comes every minute.


@dataclass(frozen=True)
class Mark:
    day: date
    state: DeliveryState
    reason: str = ""


@dataclass(frozen=True)
class DeliveryStatus:
    expectation: Expectation
    day: date
    state: DeliveryState
    reason: str
    due_at: datetime | None  # None on a day when it is not due.
    arrived_at: datetime | None
    email: SavedEmail | None
    history: list[Mark]  # Oldest first, ending with `day`.
    zone: ZoneInfo


def board(actor: Actor, day: date | None = None, days: int = HISTORY_DAYS) -> list[DeliveryStatus]:
    """With no day, each shows today in its own time zone."""
    visible = Expectation.objects.visible_to(actor)
    return _standings(visible.select_related("mailbox__connection", "workflow"), actor, day, days)


def standing(expectation: Expectation, actor: Actor, day: date | None = None) -> DeliveryStatus:
    return _standings([expectation], actor, day, HISTORY_DAYS)[0]


def _standings(
    expectations: Iterable[Expectation], actor: Actor, day: date | None, days: int
) -> list[DeliveryStatus]:
    read = cache(saved_from)  # Many wait for mail in one mailbox.
    shared = WorkspaceDays()
    judges = [Judge(each, read, shared) for each in expectations]
    shown = {judge: day or judge.timetable.today() for judge in judges}
    rows = _stored_rows(shown, days)
    sound = _still_sound([own[-1] for own in rows.values()])
    for judge, (*_, last) in rows.items():
        if not (last.pk in sound and judge.period(last.day)):
            judge.afresh(last)
    visible, seen = SavedEmail.objects.visible_to(actor), set[int]()
    named = {row.email_id for own in rows.values() for row in own if row.email_id}
    for ids in batched(named, 10_000):
        seen.update(visible.filter(pk__in=ids).values_list("pk", flat=True))
    emails = SavedEmail.objects.in_bulk(seen & {own[-1].email_id for own in rows.values()})
    return [_status(judge, own, seen, emails) for judge, own in rows.items()]


def _stored_rows(shown: dict[Judge, date], days: int) -> dict[Judge, list[DueDay]]:
    """Of the days up to the one that each shows, oldest first. That one is yet to be judged."""
    for judge, day in shown.items():
        judge.period(day)  # It refuses a day that is too early to count back from.
    spans = {day: [day - DAY * back for back in range(days)][::-1] for day in shown.values()}
    found = DueDay.objects.filter(
        expectation__in=[judge.expectation for judge in shown],
        day__in={each for span in spans.values() for each in span},
    )
    stored, rows = {(row.expectation_id, row.day): row for row in found}, {}
    for judge, day in shown.items():
        own = [stored.get((judge.expectation.pk, each)) or DueDay(day=each) for each in spans[day]]
        rows[judge] = [*map(judge.as_stored, own[:-1]), own[-1]]
    return rows


def _still_sound(rows: list[DueDay]) -> set[int]:
    """Those that the last check found to have arrived, and whose email has had no trouble since."""
    since = timezone.now() - TRUSTED_FOR
    came = [row for row in rows if row.state in SETTLED and (row.checked_at or since) > since]
    stuck = Handling.objects.needing_attention()
    emails = SavedEmail.objects.current().filter(
        pk__in=[row.email_id or 0 for row in came], held=False, rejected=False
    )
    emails = emails.exclude(fingerprint__in=stuck.values("fingerprint"))
    emails = emails.filter(~Exists(stuck.filter(email=OuterRef("pk"))))
    sound = set(emails.values_list("pk", flat=True))
    return {row.pk for row in came if row.email_id in sound}


def _status(
    judge: Judge, rows: list[DueDay], seen: set[int], emails: dict[int, SavedEmail]
) -> DeliveryStatus:
    for each in rows:
        if each.email_id and each.email_id not in seen:  # The reason may name its files.
            each.reason = ""
    history = [Mark(each.day, DeliveryState(each.state), each.reason) for each in rows]
    row, state = rows[-1], history[-1].state
    email, zone = emails.get(row.email_id or 0), judge.timetable.zone
    return DeliveryStatus(
        judge.expectation,
        row.day,
        state,
        row.reason,
        row.due_at,
        row.arrived_at,
        email,
        history,
        zone,
    )


# Most urgent first.
TROUBLES = [
    DeliveryState.MISSING,
    DeliveryState.INCOMPLETE,
    DeliveryState.ATTENTION,
    DeliveryState.CANNOT_TELL,
]
ORDER = [*TROUBLES, *(state for state in DeliveryState if state not in TROUBLES)]


class WhichDay(Schema):
    day: date | None = Field(None, description="By default, today in each one's own time zone.")


class WaivedDay(Schema):
    day: date = Field(description="A day that is waived.")


class Waiver(Schema):
    day: date = Field(description="A day on which it is due. It may be still to come.")
    note: str = Field(min_length=1, max_length=LONGEST_NOTE, description="Why nothing is owed.")


def most_urgent_first(
    actor: Actor, day: date | None = None, days: int = HISTORY_DAYS
) -> list[DeliveryStatus]:
    return sorted(board(actor, day, days), key=lambda each: ORDER.index(each.state))


def delivery_notices(actor: Actor) -> Iterator[Notice]:
    if troubled := [each for each in most_urgent_first(actor, days=1) if each.state in TROUBLES]:
        count = len(troubled)
        subject = "1 expected delivery needs" if count == 1 else f"{count} expected deliveries need"
        named = [f"{each.expectation}: {each.state.label.lower()}." for each in troubled[:3]]
        yield Notice(f"{subject} attention", " ".join(named), True, "Open Today", reverse("today"))
