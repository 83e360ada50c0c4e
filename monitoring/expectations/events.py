"""Missing and late deliveries as events: who hears of them, and the triggers that they fire."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from email.utils import parseaddr
from typing import Annotated

from django.urls import reverse
from django.utils import timezone
from pydantic import Field

from common.errors import InvalidInput, listed
from common.schema import Schema, Several
from core.accounts.actor import Actor
from core.events import Alert, EventKind, raise_events
from core.models import Event
from core.notices import Notice
from monitoring.expectations.judging import Judge
from monitoring.expectations.timetable import Period
from monitoring.models import DeliveryState as State
from monitoring.models import DueDay, Expectation
from outbound.audience import person
from outbound.notifications.alerts import tell
from vaults.models import Vault
from workflows.definitions.notify import owners
from workflows.definitions.versions import naming
from workflows.models import Workflow, WorkflowState
from workflows.references import Ref
from workflows.registry import Start, Trigger


def _alert(event: Event) -> Alert:
    told = event.payload
    title = f"{State(told['state']).label}: {told['expectation']}, {told['day']}"
    data = {name: told[name] for name in ("state", *VARIABLES)}
    return Alert(title, told["reason"], reverse("today"), [told["vault"]], data)


MISSING = EventKind("delivery.missing", "A delivery is missing", _alert)
LATE = EventKind("delivery.late", "A delivery is late", _alert)
ATTENTION = EventKind("delivery.attention", "A delivery needs attention", _alert)
KIND_OF = {
    State.MISSING: MISSING,
    State.INCOMPLETE: MISSING,
    State.LATE: LATE,
    State.ATTENTION: ATTENTION,
    State.CANNOT_TELL: ATTENTION,
}
# Time for the next poll to save it, for its workflow to end, or for a blip to pass.
PATIENCE = timedelta(minutes=15)
VARIABLES = ("expectation", "day", "due", "reason", "missing_files", "from_address", "received")


def raise_for(judge: Judge, row: DueDay, period: Period, lacking: list[str]) -> None:
    """Call it in the transaction that stores the row."""
    expectation, kind = judge.expectation, KIND_OF.get(State(row.state))
    after = period.due + PATIENCE if kind == ATTENTION else period.due
    if not kind or timezone.now() <= after or period.due < expectation.created_at:
        return
    key = f"{expectation.pk} {row.day}" + (f" {row.state}" if kind == ATTENTION else "")
    if Event.objects.filter(kind=kind, key=key).exists():
        return
    # Mail from before a connection's move may be in a vault that is closed to those who hear.
    open_here = {expectation.mailbox.vault, *Vault.objects.open()}
    payload = {
        "id": expectation.pk,
        "vault": expectation.mailbox.vault.pk,
        "mailbox": expectation.mailbox.name,
        "state": row.state,
        "expectation": expectation.name,
        "day": row.day.isoformat(),
        "due": judge.timetable.written(period.due),
        "reason": row.reason if not row.email or row.email.vault in open_here else "",
        "missing_files": ", ".join(lacking),
        "from_address": _whom_to_chase(judge, open_here),
        "received": row.arrived_at.isoformat() if row.arrived_at else "",
        "happened_at": max(after, row.arrived_at or after).isoformat(),
    }
    raise_events([Event(kind=kind, key=key, payload=payload)])
    event = Event.objects.get(kind=kind, key=key)
    author, alert = expectation.author, _alert(event)
    for owner in owners(author if author and person(author).may_hear_of(alert.vaults) else None):
        # The occasion is that of subscriptions, so an owner who subscribes hears once.
        tell(person(owner), f"event {event.pk}", kind, alert)


def _whom_to_chase(judge: Judge, vaults: set[Vault]) -> str:
    """The address in the filter or, if that names none, the sender of the last sound delivery."""
    for sender in judge.settings.sender:
        if sender.find("@") > 0:
            return parseaddr(sender)[1]
    sound = judge.expectation.days.filter(state__in=(State.ARRIVED, State.LATE))
    senders = (
        sound.filter(email__vault__in=vaults).order_by("day").values_list("email__from_address")
    )
    return (senders.last() or [""])[0]


def _vaults_of(name: str, actor: Actor) -> list[int]:
    return [
        each.mailbox.vault.pk for each in Expectation.objects.visible_to(actor).filter(name=name)
    ]


EXPECTATION = Ref("expectation", _vaults_of)


class DeliverySettings(Schema):
    expectations: Annotated[Several, EXPECTATION] = Field(
        [], title="Expectations", description="Their names. Empty means all."
    )


def _check(settings: DeliverySettings, actor: Actor) -> None:
    known = set(Expectation.objects.visible_to(actor).values_list("name", flat=True))
    if unknown := set(settings.expectations) - known:
        message = f"There is no expectation named {min(unknown)!r}. Expectations: {listed(known)}."
        raise InvalidInput(message, field="expectations")


def _match(settings: DeliverySettings, event: Event, workflow: Workflow) -> Start | None:
    # It may have been renamed while the event waited.
    name = Expectation.objects.filter(pk=event.payload["id"]).values_list("name", flat=True).first()
    told = event.payload | ({"expectation": name} if name else {})
    if settings.expectations and told["expectation"] not in settings.expectations:
        return None
    return Start({name: told[name] for name in VARIABLES}, vault=told["vault"])


DELIVERY_MISSING = Trigger(
    name="delivery_missing",
    label="Delivery Missing",
    description="Once, when an expected delivery is not all there at its deadline.",
    settings=DeliverySettings,
    check=_check,
    variables=VARIABLES,
    event=MISSING,
    match=_match,
)
DELIVERY_LATE = replace(
    DELIVERY_MISSING,
    name="delivery_late",
    label="Delivery Late",
    description="Once, when an expected delivery arrives after its deadline.",
    event=LATE,
)
TRIGGER_TYPES = [DELIVERY_MISSING.name, DELIVERY_LATE.name]


def dangling_notices(actor: Actor) -> Iterator[Notice]:
    """An expectation also goes with its connection."""
    visible = actor.within_limits(Workflow.objects.filter(state=WorkflowState.ACTIVE))
    for version, names in naming(
        EXPECTATION, workflow__in=visible, workflow__trigger_type__in=TRIGGER_TYPES
    ):
        known = Expectation.objects.visible_to(version.actor).values_list("name", flat=True)
        if gone := set(names).difference(known):
            yield Notice(
                f"{version.workflow.name} waits for an expectation that is gone",
                f"It never starts for {listed(gone)}. Choose another in its trigger.",
                action="Open" if actor.can_edit else "",
                url=reverse("workflow-detail", args=[version.workflow_id]),
            )
