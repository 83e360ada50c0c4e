from django.db import transaction

from core import audit
from core.errors import InvalidInput, NotAllowed, listed
from core.models import User
from outbound.models import Subscription
from outbound.notifications.alerts import KINDS
from workflows.notify import webhook_named
from workflows.permissions import is_limited


@transaction.atomic
def subscribe(user: User, kind: str, webhook: str = "") -> Subscription:
    """By email to the user, unless `webhook` names a connection. Twice is the same as once."""
    if is_limited(user):
        raise NotAllowed("A subscription has all its user's access. Use a token without limits.")
    if kind not in KINDS:
        raise InvalidInput(f"There is no event {kind!r}. Events: {listed(KINDS)}.", field="kind")
    if webhook:
        if not user.can_edit:
            raise NotAllowed("Only an editor or an admin can subscribe a webhook.", field="webhook")
        webhook_named(webhook, user)
    elif not user.email:
        raise InvalidInput(f"{user} has no email address. An admin can add one under Users.")
    subscription, new = Subscription.objects.get_or_create(user=user, kind=kind, webhook=webhook)
    if new:
        audit.record("Subscribed to events", subscription)
    return subscription


@transaction.atomic
def unsubscribe(subscription: Subscription) -> None:
    audit.record("Ended a subscription", subscription)
    subscription.delete()
