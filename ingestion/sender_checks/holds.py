"""Holding an email whose sender is not verified, and letting it go.

Call what writes in a transaction, with the email's data object locked.
"""

from collections.abc import Collection, Iterable, Sequence

from django.db.models import QuerySet
from pydantic import Field

from common.errors import SparkError
from common.schema import ADVANCED, Schema
from common.text import fingerprint
from core import prepared
from core.background import wake_triggers
from core.events import raise_events
from core.models import Event
from ingestion.events import EMAIL_HELD
from ingestion.models import Deferred
from ingestion.sender_checks.authentication import says_failed
from records.models import Demand, SavedEmail, SenderVerdict
from tables.data_objects import lock
from workflows.handling import claims
from workflows.models import Firing, Workflow

HOLD_FIELDS = ["held", "rejected", "released", "demand"]
_EVENT_FIELDS = ("kind", "key", "payload", "cause", "quiet", "pending")


class SenderSettings(Schema):
    require_verified_sender: bool = Field(
        False,
        title="Require a verified sender",
        description="Other mail is saved but held, for a person to release or reject.",
        json_schema_extra=ADVANCED,
    )
    hold_failed_senders: bool = Field(
        True,
        title="Hold failed senders",
        description="With a From filter, hold mail that the receiving server found to be forged.",
        json_schema_extra=ADVANCED,
    )

    def demand(self, filters_on_sender: bool) -> str:
        if self.require_verified_sender:
            return Demand.VERIFIED
        return Demand.NOT_FAILED if filters_on_sender and self.hold_failed_senders else ""


def falls_short(email: SavedEmail, demand: str) -> bool:
    """For good, or until it is checked. A failure shows in the stamp, so it is never waited for."""
    if email.released or not demand:
        return False
    if demand == Demand.VERIFIED:
        return email.verdict != SenderVerdict.VERIFIED
    return says_failed(email.stamp)


def hold(email: SavedEmail, demand: str, quiet: bool = False) -> None:
    """It does nothing to an email that meets the demand, or that a person has decided on."""
    if email.rejected or not falls_short(email, demand):
        return
    email.held = True
    email.demand = email.demand if email.demand == Demand.VERIFIED else demand
    email.save(update_fields=["held", "demand"])
    review(email, quiet)


def review(email: SavedEmail, quiet: bool = False) -> None:
    """Once a held email has its verdict, it goes on or a person is told."""
    if email.verdict and not falls_short(email, email.demand):
        let_go(email)
    elif email.verdict:
        key = fingerprint(email.vault_id, email.key, email.digest)
        payload = {"email": email.pk, "vault": email.vault_id}
        raise_events([Event(kind=EMAIL_HELD, key=key, payload=payload, quiet=quiet, pending=False)])


def let_go(email: SavedEmail) -> None:
    """Its events are raised now. A worker starts its later steps."""
    email.held = False
    email.save(update_fields=["held"])
    waiting = list(email.deferred.order_by("pk"))
    raise_events([Event(**each.details) for each in waiting if not each.event_id])
    for each in waiting:
        if each.event_id and each.workflow_id:
            Firing.objects.update_or_create(
                workflow_id=each.workflow_id, event_id=each.event_id, defaults={"waiting": True}
            )
    email.deferred.all().delete()
    claims.let_go(email)
    wake_triggers()


def raise_unless_held(events: Sequence[Event], held_back: Iterable[SavedEmail]) -> None:
    """The events of a held email wait, and those of a rejected one are dropped."""
    by_id = {email.pk: email for email in held_back}
    raise_events([event for event in events if event.payload["email"] not in by_id])
    Deferred.objects.bulk_create(
        Deferred(email=email, details={name: getattr(event, name) for name in _EVENT_FIELDS})
        for event in events
        if (email := by_id.get(event.payload["email"])) and email.held
    )


def raise_for(email: SavedEmail, events: Sequence[Event]) -> None:
    """For files that an email gains after it was saved."""
    for event in events:
        event.payload["email"] = email.pk
    raise_unless_held(
        events, SavedEmail.objects.held_or_rejected().filter(pk=email.pk).only("held")
    )


def ever_held_in(vault_id: int, fingerprints: Collection[str]) -> QuerySet[SavedEmail]:
    """Oldest record first."""
    held = SavedEmail.objects.ever_held().filter(vault=vault_id, fingerprint__in=fingerprints)
    return held.order_by("pk")


def decisions_in(vault_id: int, fingerprints: Collection[str]) -> dict[str, SavedEmail]:
    """By fingerprint, the latest record of each email that is held, rejected or released."""
    copies = prepared.fetch(
        lambda *which: ever_held_in(*which).only("fingerprint", "original", *HOLD_FIELDS),
        vault_id,
        [*fingerprints],
    )
    return {each.fingerprint: each for each in copies if each.is_held_or_rejected or each.released}


def apply_holds(emails: Collection[SavedEmail], demand: str, quiet: bool) -> list[SavedEmail]:
    """Of those that a save has in hand, the ones that are held or rejected after this."""
    fingerprints = {email.fingerprint for email in emails}
    decided = {pk: decisions_in(pk, fingerprints) for pk in {email.vault_id for email in emails}}
    for email in emails:
        if copy := decided[email.vault_id].get(email.fingerprint):
            _inherit(email, copy, quiet)
        hold(email, demand, quiet)
    return [email for email in emails if email.is_held_or_rejected]


def _inherit(email: SavedEmail, copy: SavedEmail, quiet: bool) -> None:
    """Saving an email anew, or into another data object, is no way round its hold."""
    if email.pk == copy.pk:
        email.refresh_from_db(fields=HOLD_FIELDS)
    elif copy.is_held_or_rejected and escapes(email, copy):
        return
    elif copy.held:
        hold(email, demand_on(email, copy), quiet)
    elif not email.held:
        email.rejected, email.released, email.demand = copy.rejected, copy.released, copy.demand
        email.save(update_fields=HOLD_FIELDS)


def escapes(email: SavedEmail, copy: SavedEmail) -> bool:
    """A held copy may be a forgery, which stops neither a verified nor an earlier message."""
    came_first = bool(email.pk and email.pk < copy.pk)
    differs = email.original_id != copy.original_id
    return differs and (came_first or email.verdict == SenderVerdict.VERIFIED)


def demand_on(email: SavedEmail, held: SavedEmail) -> str:
    """Another forgery may come by a way that leaves no sign, so only proof will do."""
    return held.demand if email.original_id == held.original_id else Demand.VERIFIED


def may_fire(email: SavedEmail, demand: str, event: Event, workflow: Workflow) -> bool:
    """If not yet, the workflow gets the event when the email is let go."""
    if not (email.is_held_or_rejected or falls_short(email, demand)):
        return True
    if workflow.firings.filter(event=event, waiting=False).exists():
        return False
    lock(email.object)
    email.refresh_from_db(fields=["verdict", *HOLD_FIELDS])
    hold(email, demand)
    if email.held:
        Deferred.objects.get_or_create(email=email, event=event, workflow=workflow)
    return not email.is_held_or_rejected


def require_free(email: SavedEmail) -> None:
    if email.held:
        raise SparkError("That email is held. Release it on the Held page first.", field="email")
    if email.rejected:
        raise SparkError("That email was rejected. Choose another.", field="email")
