from collections.abc import Iterable

from core.models import Event


def raise_events(events: Iterable[Event]) -> None:
    """Call it in the transaction that causes them. One that has been raised before is dropped."""
    Event.objects.bulk_create(events, ignore_conflicts=True)
