from collections import Counter
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from core.web.access import for_viewers
from core.web.site import user_of
from ingestion.verifying.deciding import held_emails
from monitoring.expectations.board import Standing
from monitoring.expectations.judging import SETTLED
from monitoring.expectations.timetable import Timetable
from monitoring.models import DeliveryState
from monitoring.today import TROUBLES, WhichDay, gravest_first
from workflows.api.inputs import validated

HELD_SHOWN = 10
TONES = {
    DeliveryState.ARRIVED: "good",
    DeliveryState.MISSING: "bad",
    DeliveryState.INCOMPLETE: "bad",
    DeliveryState.LATE: "warn",
    DeliveryState.ATTENTION: "warn",
    DeliveryState.CANNOT_TELL: "warn",
}
NOTHING_TO_WAIVE = {DeliveryState.ARRIVED, DeliveryState.WAIVED, DeliveryState.NOT_DUE}


@for_viewers
def today(request: HttpRequest) -> HttpResponse:
    user, day = user_of(request), validated(WhichDay, {"day": request.GET.get("day") or None}).day
    standings = gravest_first(user, day)
    counts = Counter(each.state for each in standings)
    held = held_emails(user)
    context = {
        "day": day,
        "rows": [_row(each) for each in standings],
        "counts": [
            (state, f"{n} {state.label.lower()}", _tone(state)) for state, n in counts.items()
        ],
        "troubled": sum(counts[state] for state in TROUBLES),
        "waiting": counts[DeliveryState.WAITING],
        "came": counts[DeliveryState.ARRIVED] + counts[DeliveryState.LATE],
        "held": held[:HELD_SHOWN],
        "held_count": held.count(),
    }
    return render(request, "monitoring/today.html", context)


def _tone(state: DeliveryState) -> str:
    return TONES.get(state, "idle")


def _row(standing: Standing) -> dict[str, Any]:
    return {
        "standing": standing,
        "tone": _tone(standing.state),
        "zone": Timetable(standing.expectation.settings).zone,
        "strip": [(mark, _tone(mark.state)) for mark in standing.history],
        "reason": "" if standing.state in SETTLED else standing.reason,  # The times say it.
        "can_waive": standing.state not in NOTHING_TO_WAIVE,
    }
