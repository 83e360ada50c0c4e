"""How each expectation stands on a day. It reads only the database."""

from dataclasses import dataclass
from datetime import date, datetime

from core.models import User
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
class Standing:
    expectation: Expectation
    day: date
    state: DeliveryState
    reason: str
    due_at: datetime | None  # None on a day when it is not due.
    arrived_at: datetime | None
    email: SavedEmail | None
    history: list[Mark]  # Oldest first, ending with `day`.


def board(user: User | None, day: date | None = None) -> list[Standing]:
    """With no day, each shows today in its own time zone."""
    visible = Expectation.objects.visible_to(user).select_related("mailbox__connection", "workflow")
    return [standing(each, user, day) for each in visible]


def standing(expectation: Expectation, user: User | None, day: date | None = None) -> Standing:
    judge = Judge(expectation)
    day = day or judge.timetable.today()
    row = judge.afresh(expectation.days.filter(day=day).first() or DueDay(day=day))
    days = [day - DAY * back for back in range(HISTORY_DAYS - 1, 0, -1)]
    stored = {each.day: each for each in expectation.days.filter(day__in=days)}
    rows = [*(judge.as_stored(stored.get(each) or DueDay(day=each)) for each in days), row]
    history = [Mark(each.day, DeliveryState(each.state), each.reason) for each in rows]
    email = SavedEmail.objects.visible_to(user).filter(pk=row.email_id or 0).first()
    state = history[-1].state
    return Standing(expectation, day, state, row.reason, row.due_at, row.arrived_at, email, history)
