"""Alerts and faults, and who subscribes to them.

These only write rows, so they belong in the caller's transaction. A worker does the sending.
"""

from collections.abc import Callable, Collection, Iterable
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from common.errors import InvalidInput, NotAllowed, listed
from core.accounts import audit
from core.accounts.actor import Actor
from core.events import EVENT_KINDS, Alert, EventKind
from core.models import Event, Role, User
from outbound.audience import EMAIL, Recipient, person, subscribers
from outbound.email.delivery_log import AFTER_RESTORE
from outbound.email.loops import ECHOES, trigger_emails
from outbound.models import Fault, Notification, Subscription
from records.models import Automation, SavedEmail
from tables.models import Load
from vaults.models import Vault
from workflows.definitions.notify import webhook_named
from workflows.engine.ending import FAILED
from workflows.handling.restores import may_repeat
from workflows.models import Run, Workflow

RECOVERED = "fault.recovered"
EMAILS_AN_HOUR = 30
# The backstop, for a loop through a responder that does not mark its mail as automatic.
EMAILS_A_DAY = 1000


def register_event_kind(kind: str, label: str, describe: Callable[[Event], Alert | None]) -> None:
    """For apps that follow the manual of 0.1.0, which has this beside `fault` and `recovered`."""
    EVENT_KINDS[kind] = EventKind(kind, label, describe)


@transaction.atomic
def fault(
    key: str,
    title: str,
    detail: str,
    users: Iterable[User],
    *,
    vaults: Collection[int] = (),
    url: str = "",
    kind: str = "fault",
) -> None:
    """Shows on Home until `recovered(key)`. `users` and the subscribers of `kind` hear once."""
    audience = [*map(person, users), *subscribers(kind, timezone.now())]
    report_fault(key, kind, Alert(title, detail, url, vaults), audience)


@transaction.atomic
def report_fault(
    key: str, kind: str, alert: Alert, audience: list[Recipient], workflow: Workflow | None = None
) -> None:
    """Each recipient hears once, even one who joins while the fault lasts."""
    latest = {"title": alert.title, "detail": alert.detail, "url": alert.url, "workflow": workflow}
    found, _ = Fault.objects.update_or_create(key=key, defaults=latest)
    found.vaults.set(Vault.objects.filter(pk__in=alert.vaults))
    for recipient in audience:
        tell(recipient, f"fault {found.uid}", kind, alert, fault=found)


@transaction.atomic
def recovered(key: str, title: str = "") -> None:
    """Tells those who were told of the fault. If there is none, it does nothing."""
    if not (found := Fault.objects.select_for_update().filter(key=key).first()):
        return
    for told in _latest_to_each(found):
        vaults = list(told.vaults.values_list("pk", flat=True))
        alert = Alert(title or f"Recovered: {told.title}", "", told.url, vaults, told.data)
        recipient = Recipient(told.channel, told.recipient, told.user)
        tell(recipient, f"recovery {found.uid}", RECOVERED, alert, follows=told)
    found.delete()


def _latest_to_each(found: Fault) -> Iterable[Notification]:
    """A user has two if the first did not arrive, and their address was changed."""
    told = found.notifications.select_related("user").order_by("pk")
    return {
        (e.channel, (e.channel == EMAIL and e.user_id) or e.recipient): e for e in told
    }.values()


def tell(recipient: Recipient, occasion: str, kind: str, alert: Alert, **links: Any) -> None:
    """Queues a notification, unless this recipient has one for the occasion."""
    if not recipient.may_hear_of(alert.vaults):
        if alert.outline and not recipient.subscription:
            tell(recipient, occasion, kind, alert.outline, **links)
        return
    if _was_told_at_another_address(recipient, occasion):
        return
    held = (
        {"state": Notification.State.UNDELIVERED, "error": AFTER_RESTORE}
        if _in_doubt(occasion)
        else {}
    )
    if not links and recipient.channel == EMAIL:
        occasion, alert = _over_limit(recipient, kind) or (occasion, alert)
    content = {
        "user": recipient.user,
        "subscription": recipient.subscription,
        "kind": kind,
        "title": " ".join(alert.title.split())[:200],
        "detail": alert.detail[:4000],
        "url": alert.url,
        "data": dict(alert.data),
    }
    notification, new = Notification.objects.get_or_create(
        occasion=occasion,
        channel=recipient.channel,
        recipient=recipient.name,
        defaults=content | links | held,
    )
    if new:
        notification.vaults.set(Vault.objects.filter(pk__in=alert.vaults))


def _was_told_at_another_address(recipient: Recipient, occasion: str) -> bool:
    if recipient.channel != EMAIL or not recipient.user:
        return False
    own = Notification.objects.filter(occasion=occasion, channel=EMAIL, user=recipient.user)
    unheard = (Notification.State.UNDELIVERED, Notification.State.DISMISSED)
    return own.exclude(state__in=unheard).exists()


def _in_doubt(occasion: str) -> bool:
    """After a restore, it waits for a person."""
    kind, _, number = occasion.partition(" ")
    event = Event.objects.filter(pk=int(number)).first() if kind == "event" else None
    return bool(event and may_repeat(event))


def _over_limit(recipient: Recipient, kind: str) -> tuple[str, Alert] | None:
    """The occasion and the alert that say so, in the place of all that are left out."""
    now = timezone.now()
    if subscription := recipient.subscription:
        recent = subscription.notifications.filter(created_at__gt=now - timedelta(hours=1))
        most, limit = EMAILS_AN_HOUR, f"A subscription sends {EMAILS_AN_HOUR} emails an hour"
        occasion = f"limit {subscription.pk} {now:%Y-%m-%d %H}"
    else:
        sent = Notification.objects.filter(state=Notification.State.SENT, channel=EMAIL, kind=kind)
        recent = sent.filter(recipient=recipient.name, due_at__gt=now - timedelta(days=1))
        most, limit = EMAILS_A_DAY, f"An address gets {EMAILS_A_DAY:,} such emails a day"
        occasion = f"limit {kind} {now:%Y-%m-%d}"
    if recent.count() < most:
        return None
    detail = f"{limit} at most, so you will not hear of some of these. A webhook gets them all."
    title = f"Too many to tell: {EVENT_KINDS[kind].label}"
    return occasion, Alert(title, detail, reverse("subscription-list"))


@transaction.atomic
def subscribe(actor: Actor, kind: str, webhook: str = "") -> Subscription:
    """By email to the user, unless `webhook` names a connection. Twice is the same as once."""
    if actor.is_limited:
        raise NotAllowed("A subscription has all its user's access. Use a token without limits.")
    if kind not in EVENT_KINDS:
        raise InvalidInput(
            f"There is no event {kind!r}. Events: {listed(EVENT_KINDS)}.", field="kind"
        )
    if webhook:
        if not actor.can_edit:
            raise NotAllowed("Only an editor or an admin can subscribe a webhook.", field="webhook")
        webhook_named(webhook, actor)
    elif not actor.person.email:
        raise InvalidInput(f"{actor.user} has no email address. An admin can add one under Users.")
    subscription, new = Subscription.objects.get_or_create(
        user=actor.person, kind=kind, webhook=webhook
    )
    if new:
        audit.record(actor, "Subscribed to events", subscription)
    return subscription


@transaction.atomic
def unsubscribe(subscription: Subscription, actor: Actor) -> None:
    if actor.user != subscription.user:
        actor.require(Role.ADMIN)
    audit.record(actor, "Ended a subscription", subscription)
    subscription.delete()


# Mail that a notification may itself have caused. Emailing about it could go on without end.


SUBJECT_MARK = "[SPARK]"
ANY_ECHO = Q(automation__in=list(ECHOES))
# Narrower: what a Send Email step sent, here or elsewhere, may be a feed that matters.
RETURNED_ALERT = ANY_ECHO & (~Q(automation=Automation.OWN) | Q(subject__contains=SUBJECT_MARK))


def without_loops(audience: Iterable[Recipient], event: Event) -> list[Recipient]:
    """Webhooks stay, since a post does not come back as mail."""
    everyone = list(audience)
    if everyone and tells_only_of(RETURNED_ALERT if event.kind == FAILED else ANY_ECHO, event):
        return [each for each in everyone if each.channel != EMAIL]
    return everyone


def tells_only_of(mail: Q, event: Event) -> bool:
    emails = SavedEmail.objects.filter(_mail_behind(event))
    return emails.exists() and not emails.exclude(mail).exists()


def _mail_behind(event: Event) -> Q:
    """Its own email, or the mail that started its run and the mail that the run saved or took."""
    facts = event.payload
    if facts.get("email"):
        return Q(pk=facts["email"])
    if facts.get("load"):
        return Q(pk__in=Load.objects.filter(pk=facts["load"]).values("email"))
    run = Run.objects.filter(pk=facts.get("run", 0)).first()
    if not run:
        return Q(pk__in=[])
    handed = run.handlings.filter(started=True).values("email")
    return Q(pk__in=trigger_emails(run)) | Q(run_id=run.pk) | Q(pk__in=handed)
