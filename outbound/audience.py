"""Who is told, and what each may hear of."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from core import prepared
from core.accounts.actor import Actor
from core.models import User
from outbound.models import Notification, Subscription
from vaults.models import Vault
from workflows.definitions.notify import Notify, user_known_as, vaults_heard_by

EMAIL, WEBHOOK = Notification.Channel.EMAIL, Notification.Channel.WEBHOOK
NO_LONGER = "The recipient may no longer see what it tells of."


@dataclass(frozen=True)
class Recipient:
    channel: str
    name: str  # An address, a connection's name, or the name of a user who has no address.
    user: User | None = None
    subscription: Subscription | None = None

    def may_hear_of(self, vaults: Collection[int]) -> bool:
        """An outside address hears of open vaults, and a webhook also of the one that holds it."""
        if self.user and not self.user.is_active:
            return False
        limits = [Vault.objects.visible_to(Actor.of(self.user))] if self.user else []
        if self.channel == WEBHOOK:
            limits.append(vaults_heard_by(self.name))
        return not vaults or all(
            set(vaults) <= set(allowed.values_list("pk", flat=True))
            for allowed in limits or [Vault.objects.open()]
        )


def may_still_hear(notification: Notification) -> bool:
    recipient = Recipient(notification.channel, notification.recipient, notification.user)
    return recipient.may_hear_of(list(notification.vaults.values_list("pk", flat=True)))


def person(user: User, subscription: Subscription | None = None) -> Recipient:
    return Recipient(EMAIL, user.email.lower() or user.username, user, subscription)


def named(name: str) -> Recipient:
    """A user's address has that user's access."""
    user = user_known_as(name)
    return person(user) if user else Recipient(EMAIL, name.lower())


def on_lists(rules: Iterable[Notify]) -> Iterator[Recipient]:
    for rule in rules:
        yield from map(named, rule.to)
        if rule.webhook:
            yield Recipient(WEBHOOK, rule.webhook)


def subscribers(kind: str, at: datetime) -> Iterable[Recipient]:
    found = prepared.fetch(
        lambda kind, at: Subscription.objects.filter(
            kind=kind, created_at__lte=at, user__is_active=True
        ).select_related("user"),
        str(kind),
        at,
    )
    for each in found:
        if not each.webhook:
            yield person(each.user, each)
        elif each.user.can_edit:
            yield Recipient(WEBHOOK, each.webhook, each.user, each)
