"""How each expectation stands on a day. It reads only the database."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime

from django.urls import reverse
from pydantic import Field

from common.schema import Schema
from core.accounts.actor import Actor
from core.notices import Notice
from monitoring.expectations.editing import LONGEST_NOTE
from monitoring.expectations.judging import Judge
from monitoring.expectations.timetable import DAY
from monitoring.models import DeliveryState, DueDay, Expectation
from records.models import SavedEmail

HISTORY_DAYS = 30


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


def board(actor: Actor, day: date | None = None) -> list[DeliveryStatus]:
    """With no day, each shows today in its own time zone."""
    visible = Expectation.objects.visible_to(actor).select_related(
        "mailbox__connection", "workflow"
    )
    return [standing(each, actor, day) for each in visible]


def standing(expectation: Expectation, actor: Actor, day: date | None = None) -> DeliveryStatus:
    judge = Judge(expectation)
    day = day or judge.timetable.today()
    row = judge.afresh(expectation.days.filter(day=day).first() or DueDay(day=day))
    days = [day - DAY * back for back in range(HISTORY_DAYS - 1, 0, -1)]
    stored = {each.day: each for each in expectation.days.filter(day__in=days)}
    rows = [*(judge.as_stored(stored.get(each) or DueDay(day=each)) for each in days), row]
    emails = SavedEmail.objects.visible_to(actor).in_bulk([each.email_id or 0 for each in rows])
    for each in rows:
        if each.email_id and each.email_id not in emails:  # The reason may name its files.
            each.reason = ""
    history = [Mark(each.day, DeliveryState(each.state), each.reason) for each in rows]
    email = emails.get(row.email_id)
    state = history[-1].state
    return DeliveryStatus(
        expectation, day, state, row.reason, row.due_at, row.arrived_at, email, history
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


def most_urgent_first(actor: Actor, day: date | None = None) -> list[DeliveryStatus]:
    return sorted(board(actor, day), key=lambda each: ORDER.index(each.state))


def delivery_notices(actor: Actor) -> Iterator[Notice]:
    if troubled := [each for each in most_urgent_first(actor) if each.state in TROUBLES]:
        count = len(troubled)
        subject = "1 expected delivery needs" if count == 1 else f"{count} expected deliveries need"
        named = [f"{each.expectation}: {each.state.label.lower()}." for each in troubled[:3]]
        yield Notice(f"{subject} attention", " ".join(named), True, "Open Today", reverse("today"))
