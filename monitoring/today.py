"""The day's deliveries, as Home, the API, MCP and the command line tell of them."""

from collections.abc import Iterator
from datetime import date

from django.urls import reverse
from pydantic import Field

from core.models import User
from core.notices import Notice
from core.schema import Schema
from monitoring.expectations.board import Standing, board
from monitoring.expectations.editing import LONGEST_NOTE
from monitoring.models import DeliveryState

# The gravest first.
TROUBLES = [
    DeliveryState.MISSING,
    DeliveryState.INCOMPLETE,
    DeliveryState.ATTENTION,
    DeliveryState.CANNOT_TELL,
]
ORDER = [*TROUBLES, *(state for state in DeliveryState if state not in TROUBLES)]


class WhichDay(Schema):
    day: date | None = Field(None, description="By default, today in each one's own time zone.")


class Waiver(Schema):
    day: date = Field(description="A day on which it is due. It may be still to come.")
    note: str = Field(min_length=1, max_length=LONGEST_NOTE, description="Why nothing is owed.")


def gravest_first(user: User | None, day: date | None = None) -> list[Standing]:
    return sorted(board(user, day), key=lambda each: ORDER.index(each.state))


def delivery_notices(user: User) -> Iterator[Notice]:
    if troubled := [each for each in gravest_first(user) if each.state in TROUBLES]:
        count = len(troubled)
        subject = "1 expected delivery needs" if count == 1 else f"{count} expected deliveries need"
        named = [f"{each.expectation}: {each.state.label.lower()}." for each in troubled[:3]]
        yield Notice(f"{subject} attention", " ".join(named), True, "Open Today", reverse("today"))
