from collections.abc import Iterable, Sequence

from core.models import Event
from core.wake import wake_triggers


def raise_events(events: Sequence[Event]) -> None:
    """Call it in the transaction that causes them. One that has been raised before is dropped."""
    Event.objects.bulk_create(events, ignore_conflicts=True)
    if any(event.pending for event in events):
        wake_triggers()


def offer_again(kind: str, keys: Iterable[str]) -> None:
    """Something about these events has changed that may make a trigger match."""
    if Event.objects.filter(kind=kind, key__in=keys, quiet=False).update(pending=True):
        wake_triggers()
