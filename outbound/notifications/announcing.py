"""Turns events into notifications. It has its own mark on an event, apart from the triggers'."""

import logging

from django.db import InterfaceError, OperationalError, transaction
from django.db.models import QuerySet

from core import prepared
from core.events import EVENT_KINDS, Alert
from core.models import Event
from ingestion.events import EMAIL_HELD
from outbound.audience import person, subscribers
from outbound.models import Subscription
from outbound.notifications import reviews
from outbound.notifications.alerts import tell, without_loops
from outbound.notifications.attention import announce_items
from outbound.notifications.runs import announce_outcome
from workflows.definitions.notify import owners
from workflows.engine.ending import OUTCOMES

logger = logging.getLogger(__name__)

# Few, since the transaction holds SQLite's only write lock.
TOLD_AT_ONCE = 20
PASSED_AT_ONCE = 900


def _new() -> QuerySet[Event]:
    return Event.objects.filter(announced=False, quiet=False)


def announce() -> None:
    while prepared.exists(_new) and _announce_some():
        pass
    announce_items()


@transaction.atomic
def _announce_some() -> int:
    wanted = {
        *OUTCOMES,
        *reviews.KINDS,
        EMAIL_HELD,
        *Subscription.objects.values_list("kind", flat=True),
    }
    # It waits for a lock, and skips none: a recovery must not overtake its failure.
    new = _new().select_for_update(no_key=True)
    done, told = [], 0
    for pk, kind in new.order_by("pk").values_list("pk", "kind")[:PASSED_AT_ONCE]:
        done.append(pk)
        if kind in wanted:
            _announce_safely(*prepared.fetch(lambda pk: Event.objects.filter(pk=pk), pk))
            if (told := told + 1) == TOLD_AT_ONCE:
                break
    return Event.objects.filter(pk__in=done).update(announced=True)


def _announce_safely(event: Event) -> None:
    try:
        with transaction.atomic():
            _announce(event)
    except (OperationalError, InterfaceError):
        raise
    except Exception:  # One broken kind must not hold up every other alert.
        logger.exception("Nobody could be told of event %s.", event.pk)


def _announce(event: Event) -> None:
    if event.kind in OUTCOMES:
        announce_outcome(event)
    elif event.kind in EVENT_KINDS and (alert := EVENT_KINDS[event.kind].alert(event)):
        for recipient in without_loops(subscribers(event.kind, event.created_at), event):
            tell(recipient, f"event {event.pk}", event.kind, alert)
        if event.kind == EMAIL_HELD:
            _tell_admins(event, alert)
        elif event.kind in reviews.KINDS:
            reviews.announce_review(event, alert)


def _tell_admins(event: Event, alert: Alert) -> None:
    """Once an hour, since any stranger can cause this. Subscribers have heard already."""
    subscribed = {each.name for each in subscribers(event.kind, event.created_at)}
    for recipient in without_loops(map(person, owners(None)), event):
        if recipient.name not in subscribed:
            tell(recipient, f"{event.kind} {event.created_at:%Y-%m-%d %H}", event.kind, alert)
