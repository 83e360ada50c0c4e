"""Kinds of event, raising events, and the feed that programs read them from."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Self

from django.db import transaction
from django.db.models import F, Max, Q, QuerySet

from common.registry import Registry
from core.accounts.actor import Actor
from core.background import wake_triggers
from core.inserting import insert
from core.models import Event, Workspace


@dataclass(frozen=True)
class Alert:
    title: str
    detail: str = ""
    url: str = ""  # A path in the web app.
    # The ids of the vaults that it tells of. It goes only to those who may see them all.
    vaults: Collection[int] = ()
    data: Mapping[str, Any] = field(default_factory=dict)  # For webhooks.
    # It tells of no vault, and goes in this one's place to someone who was named but may not see.
    outline: "Alert | None" = None


@dataclass(frozen=True)
class Feed:
    """How a kind of event shows in the feed."""

    subject: str  # The id in its payload.
    # By id, leaving out what the actor may not see.
    describe: Callable[[Collection[int], Actor], Mapping[int, dict[str, Any]]]


class EventKind(str):
    """What people can subscribe to. Like a Django choice, it is also the name that is stored."""

    label: str
    # It puts an event into words, or gives None if nobody is to hear of it.
    alert: Callable[[Event], Alert | None]
    feed: Feed | None

    def __new__(
        cls,
        name: str,
        label: str = "",
        alert: Callable[[Event], Alert | None] = lambda event: None,
        feed: Feed | None = None,
    ) -> Self:
        kind = super().__new__(cls, name)
        kind.label, kind.alert, kind.feed = label or name, alert, feed
        return kind


EVENT_KINDS: Registry[EventKind] = Registry()


def raise_events(events: Sequence[Event]) -> None:
    """Call it in the transaction that causes them. One that has been raised before is dropped."""
    for event in events:
        if event.cause.get("quiet"):
            event.quiet, event.pending = True, False
    insert(events, ignore_conflicts=True)
    if any(event.pending for event in events):
        wake_triggers()


def offer_again(kind: str, keys: Iterable[str]) -> None:
    """Something about these events has changed that may make a trigger match."""
    if Event.objects.filter(kind=kind, key__in=keys, quiet=False).update(pending=True):
        wake_triggers()


# What is new since a reader last asked.
#
# An event gets its id when it is written, so one that commits late can turn up below ids that a
# reader has passed. The feed goes by `position`, which an event gets only after it has committed.


AT_ONCE = 900
# It bounds the work of one request, however long the backlog or however little the user may see.
MOST_BATCHES = 10


@dataclass(frozen=True)
class Entry:
    event: Event
    item: dict[str, Any]


@dataclass(frozen=True)
class News:
    entries: list[Entry]
    cursor: int
    more: bool


def news_for(actor: Actor, cursor: int, limit: int, since: datetime | None = None) -> News:
    backlog = all(_place_events() == AT_ONCE for _ in range(MOST_BATCHES))
    head = _last_position()
    events = Event.objects.filter(kind__in=_feeds(), position__lte=head).order_by("position")
    if since:
        events = events.filter(created_at__gte=since)
    entries: list[Entry] = []
    for _ in range(MOST_BATCHES):
        wanted = limit - len(entries)
        batch = list(events.filter(position__gt=cursor)[: wanted + 1])
        entries += _visible(batch[:wanted], actor)
        if len(batch) <= wanted:
            return News(entries, max(cursor, head), backlog)
        cursor = batch[wanted - 1].position or 0
        if len(entries) == limit:
            break
    return News(entries, cursor, more=True)


def forget_events(events: QuerySet[Event]) -> None:
    """The last in the feed stays, or its position would be given out again."""
    spare = events.filter(Q(position=None) | Q(position__lt=_last_position()))
    while ids := list(spare.values_list("pk", flat=True)[:AT_ONCE]):
        spare.filter(pk__in=ids).delete()


def _feeds() -> dict[str, Feed]:
    return {name: kind.feed for name, kind in EVENT_KINDS.items() if kind.feed}


def _visible(events: Sequence[Event], actor: Actor) -> Iterator[Entry]:
    feeds = _feeds()
    ids = {event: event.payload[feeds[event.kind].subject] for event in events}
    items = {
        kind: feed.describe([ids[event] for event in events if event.kind == kind], actor)
        for kind, feed in feeds.items()
    }
    for event in events:
        if item := items[event.kind].get(ids[event]):
            yield Entry(event, item)


def _last_position() -> int:
    return Event.objects.aggregate(last=Max("position"))["last"] or 0


def _place_events() -> int:
    unplaced = Event.objects.filter(position=None).order_by("pk")
    if not unplaced.exists():
        return 0
    with transaction.atomic():
        # One at a time, so that positions commit in their order.
        Workspace.objects.select_for_update(no_key=True).get(pk=Workspace.current().pk)
        free = unplaced.select_for_update(skip_locked=True, no_key=True)
        if not (ids := list(free.values_list("pk", flat=True)[:AT_ONCE])):
            return 0
        shift = _last_position() + 1 - ids[0]
        return Event.objects.filter(pk__in=ids).update(position=F("pk") + shift)
