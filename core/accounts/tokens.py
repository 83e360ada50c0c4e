"""API tokens: checking and revoking them, and how often they may be used."""

from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Case, F, Model, Q, When
from django.db.models.functions import Greatest
from django.utils import timezone

from common.errors import InvalidInput, NotAllowed, RetryableError
from common.schema import length_of
from common.text import fingerprint
from core import prepared
from core.accounts import audit
from core.accounts.actor import Actor
from core.models import KeptAnswer, Role, Token, User

# Noting every use would make each read a write.
USE_NOTED_EVERY = timedelta(minutes=1)
ANSWERS_KEPT = timedelta(hours=24)


def revoke(token: Token, actor: Actor) -> None:
    require_keeper(token.user, actor)
    if Token.objects.filter(pk=token.pk, revoked_at=None).update(revoked_at=timezone.now()):
        audit.record(actor, "Revoked a token", f"{token} of {token.user}")


def actor_of_token(secret: str) -> Actor | None:
    """None if it is unknown, expired or revoked."""
    now = timezone.now()
    token = prepared.first(
        lambda digest, now: (
            Token.objects.filter(secret_hash=digest, revoked_at=None, user__is_active=True)
            .exclude(expires_at__lte=now)
            .select_related("user")
        ),
        fingerprint(secret),
        now,
    )
    if token is None:
        return None
    if not token.last_used_at or now - token.last_used_at > USE_NOTED_EVERY:
        prepared.update(lambda pk: Token.objects.filter(pk=pk), token.pk, last_used_at=now)
    return Actor.of(token.user, token)


def forget_old_answers() -> None:
    """Those kept for an Idempotency-Key. They can quote mail that has since been deleted."""
    KeptAnswer.objects.filter(created_at__lt=timezone.now() - ANSWERS_KEPT).delete()


def require_keeper(user: User, actor: Actor) -> None:
    if actor.token:
        raise NotAllowed("A token cannot make or revoke tokens.")
    if actor.user != user:
        actor.require(Role.ADMIN)


def expiry_after(duration: str) -> datetime | None:
    """An empty duration means never."""
    try:
        return timezone.now() + length_of(duration) if duration else None
    except ValueError as error:
        raise InvalidInput(f"Expires: {error}.", field="expires") from None


# How often a token may be used. The count is in the database, which every process shares.


class TooManyRequests(RetryableError):
    def __init__(self, seconds: int) -> None:
        super().__init__(
            f"A token or a link can make {settings.API_RATE_LIMIT:,} requests a minute. "
            f"Try again in {seconds} s."
        )
        self.seconds = seconds


def count_request(token: Model) -> None:
    """Of a token, or of a link that has the same two fields."""
    minute, second = divmod(int(timezone.now().timestamp()), 60)
    new_minute = Q(counted_minute__lt=minute)
    # One statement, so that two requests cannot both take the last place.
    counted = (
        type(token)
        ._default_manager.filter(new_minute | Q(requests__lt=settings.API_RATE_LIMIT), pk=token.pk)
        .update(
            requests=Case(When(new_minute, then=1), default=F("requests") + 1),
            counted_minute=Greatest("counted_minute", minute),
        )
    )
    if not counted:
        raise TooManyRequests(60 - second)
