"""How often a token may be used. The count is in the database, which every process shares."""

from django.conf import settings
from django.db.models import Case, F, Q, When
from django.db.models.functions import Greatest
from django.utils import timezone

from core.errors import PassingError
from core.models import Token


class TooManyRequests(PassingError):
    def __init__(self, seconds: int) -> None:
        super().__init__(
            f"A token can make {settings.API_RATE_LIMIT:,} requests a minute. "
            f"Try again in {seconds} s."
        )
        self.seconds = seconds


def count_request(token: Token) -> None:
    minute, second = divmod(int(timezone.now().timestamp()), 60)
    new_minute = Q(counted_minute__lt=minute)
    # One statement, so that two requests cannot both take the last place.
    counted = Token.objects.filter(
        new_minute | Q(requests__lt=settings.API_RATE_LIMIT), pk=token.pk
    ).update(
        requests=Case(When(new_minute, then=1), default=F("requests") + 1),
        counted_minute=Greatest("counted_minute", minute),
    )
    if not counted:
        raise TooManyRequests(60 - second)
