"""Sends the notifications that are due, and tries again with back-off."""

import logging
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from uuid import uuid4

from celery import shared_task
from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from common.errors import SparkError
from core.accounts import audit
from core.accounts.actor import Actor
from core.workspace import site_url
from outbound.audience import EMAIL, NO_LONGER, may_still_hear
from outbound.chat.message import ChatKind, ChatMessage, defused
from outbound.email.connections import sending_settings
from outbound.email.delivery import Prepared, deliver_alone, later_turn
from outbound.email.delivery_log import ALONE_TIME_LIMIT
from outbound.email.message import build_message
from outbound.models import NOTIFICATION_KEY, Notification, SentEmail, SentState
from outbound.notifications import announcing
from outbound.notifications.alerts import SUBJECT_MARK
from vaults.connections import default_sender, require_trusted, state_recorded
from vaults.errors import ConnectionFault, Gone
from vaults.models import Connection
from workflows.definitions.activation import NO_SENDER
from workflows.definitions.notify import Notifier, webhook_named

logger = logging.getLogger(__name__)

State = Notification.State
Outcome = tuple[str, str]  # A state, and what went wrong.

UNFINISHED = (State.WAITING, State.SENDING, State.RETRYING)
# In seconds. The schedule that Standard Webhooks suggests: ten tries in about three days.
WAITS = (5, 300, 1800, *(hours * 3600 for hours in (2, 5, 10, 14, 20, 24)))
LEASE = ALONE_TIME_LIMIT + timedelta(minutes=1)
# So that slow receivers cannot take every thread from the runs.
AT_ONCE = 2
SENT_KEPT = timedelta(days=30)
UNTITLED = "An alert. Its title is under Settings › Notifications › Deliveries."


def send_due() -> None:
    _follow_decisions()
    while (notification := _due().first()) and _under_way() < AT_ONCE:
        if _put_off(notification):
            continue
        mine = Notification.objects.filter(pk=notification.pk, attempts=notification.attempts)
        # By `due_at`, since a person's retry starts the count of attempts again.
        free = mine.filter(state=notification.state, due_at=notification.due_at)
        if free.update(
            state=State.SENDING, attempts=F("attempts") + 1, due_at=timezone.now() + LEASE
        ):
            notification.attempts += 1
            _record(notification, *_attempt(notification))


def _put_off(notification: Notification) -> bool:
    """All that wait for a busy channel, so that they hold up nobody else's and use up no try."""
    channels = Connection.objects.filter(name=notification.recipient, kind__in=ChatKind.kinds())
    channel = None if notification.channel == EMAIL else channels.first()
    if until := channel and later_turn(channel):
        own = _due().filter(channel=notification.channel, recipient=notification.recipient)
        own.update(due_at=until)
    return bool(until)


def _follow_decisions() -> None:
    """A person settles an uncertain email on the Sent page, which knows nothing of alerts."""
    for each in Notification.objects.filter(state=State.UNCERTAIN):
        last = _logged(each).last()
        if last and last.state in (SentState.SENT, SentState.REFUSED):
            sent = last.state == SentState.SENT
            Notification.objects.filter(pk=each.pk, state=State.UNCERTAIN).update(
                state=State.SENT if sent else State.UNDELIVERED, error="" if sent else last.reply
            )


def _due() -> QuerySet[Notification]:
    """Also those whose worker died. The delivery log keeps such an email from going twice."""
    due = Notification.objects.filter(state__in=UNFINISHED, due_at__lte=timezone.now())
    return due.exclude(follows__state__in=UNFINISHED).order_by("attempts", "pk")


def _under_way() -> int:
    lately = timezone.now() + LEASE - timedelta(minutes=1)
    return Notification.objects.filter(state=State.SENDING, due_at__gt=lately).count()


def _attempt(notification: Notification) -> Outcome:
    send: Callable[[Notification], Outcome] = _email if notification.channel == EMAIL else _post
    if not may_still_hear(notification):
        return State.DISMISSED, NO_LONGER
    try:
        return send(notification)
    except Gone as error:
        return State.UNDELIVERED, str(error)
    except ConnectionFault as error:
        return State.RETRYING, str(error)
    except SparkError as error:
        return State.UNDELIVERED, str(error)
    except Exception:  # It must not hold up the others.
        logger.exception("%s could not be sent.", notification)
        return State.RETRYING, "SPARK met an unexpected error. The server's log has the details."


def _record(notification: Notification, state: str, error: str) -> None:
    """Trouble is shown on Home and raises no event, so it causes no further notification."""
    due_at = timezone.now()
    if state == State.RETRYING and notification.attempts > len(WAITS):
        state = State.UNDELIVERED
    elif state == State.RETRYING:
        due_at += timedelta(seconds=WAITS[notification.attempts - 1])
    mine = Notification.objects.filter(pk=notification.pk, attempts=notification.attempts)
    mine.update(state=state, error=error, due_at=due_at)


def _link(notification: Notification) -> str:
    return site_url() + notification.url if notification.url else ""


def _post(notification: Notification) -> Outcome:
    actor = Actor.of(notification.user) if notification.user else Actor.system()
    connection = webhook_named(notification.recipient, actor)
    require_trusted(connection, list(notification.vaults.values_list("pk", flat=True)))
    if not (post := Notifier.of(connection.kind).post):
        title, detail = defused(notification.title), defused(notification.detail)
        message = ChatMessage(title, detail, link=_link(notification))
        return _deliver(notification, connection, message.prepared(_key(notification), connection))
    told = {"title": notification.title, "detail": notification.detail, "url": _link(notification)}
    data = notification.data | told
    with state_recorded(connection):
        post(connection, notification.uid, notification.kind, notification.created_at, data)
    return State.SENT, ""


def _email(notification: Notification) -> Outcome:
    if not (connection := default_sender()):
        return State.UNDELIVERED, NO_SENDER
    if not (address := notification.user.email if notification.user else notification.recipient):
        return State.UNDELIVERED, "This user has no email address. Add one under Users."
    subject = f"{SUBJECT_MARK} {notification.title}"
    text = "\n\n".join(filter(None, [notification.title, notification.detail, _link(notification)]))
    sender = sending_settings(connection).from_address
    message = build_message(sender, [address], (), (), subject, text)
    prepared = Prepared(_key(notification), subject, message.recipients, lambda: message)
    return _deliver(notification, connection, prepared)


def _deliver(notification: Notification, connection: Connection, prepared: Prepared) -> Outcome:
    told_of = list(notification.vaults.order_by("pk"))
    vault = min([*told_of, connection.vault], key=lambda each: each.is_open)
    # An entry of the delivery log has one vault, and any other may be or become closed.
    if any(each != vault for each in told_of):
        prepared = replace(prepared, subject=UNTITLED)
    state = deliver_alone(connection, prepared, vault)
    if state == SentState.SENT:
        return State.SENT, ""
    if state == SentState.UNCERTAIN:
        return State.UNCERTAIN, "It may have been sent. Decide about it on the Sent page."
    reply = _logged(notification).values_list("reply", flat=True).last() or ""
    return State.RETRYING if state == SentState.FAILED else State.UNDELIVERED, reply


def _key(notification: Notification) -> str:
    return NOTIFICATION_KEY + notification.uid.hex


def _logged(notification: Notification) -> QuerySet[SentEmail]:
    return SentEmail.objects.filter(step=None, key=_key(notification))


@transaction.atomic
def retry(notification: Notification, actor: Actor) -> None:
    """One that is known not to have arrived. Any other is left as it is."""
    row = Notification.objects.visible_to(actor).filter(pk=notification.pk)
    # To the delivery log a refusal is final, so what follows it is a new message.
    refused = _logged(notification).filter(state=SentState.REFUSED).exists()
    if row.filter(state__in=[State.RETRYING, State.UNDELIVERED]).update(
        state=State.WAITING,
        attempts=0,
        due_at=timezone.now(),
        uid=uuid4() if refused else F("uid"),
    ):
        audit.record(actor, "Retried a notification", notification)


@transaction.atomic
def dismiss(notifications: QuerySet[Notification], actor: Actor) -> int:
    troubled = (
        Notification.objects.visible_to(actor)
        .in_trouble()
        .filter(pk__in=notifications.values("pk"))
    )
    if count := troubled.update(state=State.DISMISSED):
        audit.record(actor, "Dismissed undelivered notifications", count)
    return count


def prune() -> None:
    """Those of a fault that lasts stay, as they say who has been told."""
    done = Notification.objects.filter(state__in=[State.SENT, State.DISMISSED], fault=None)
    old = done.filter(due_at__lt=timezone.now() - SENT_KEPT)
    while ids := list(old.values_list("pk", flat=True)[:500]):
        old.filter(pk__in=ids).delete()


@shared_task(name="outbound.notify")
def notify() -> None:
    announcing.announce()
    send_due()


@shared_task(name="outbound.prune_notifications")
def prune_notifications() -> None:
    prune()
