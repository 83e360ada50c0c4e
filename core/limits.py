"""What a token's limits leave of each model. The packages that know register it here."""

from collections.abc import Callable
from typing import TypeVar

from django.db.models import Model, Q, QuerySet

from core.models import Token, User

Rows = TypeVar("Rows", bound=QuerySet)

_LIMITS: dict[type[Model], Callable[[User, Token], Q]] = {}


def register_limit(model: type[Model], allowed: Callable[[User, Token], Q]) -> None:
    _LIMITS[model] = allowed


def within_limits(rows: Rows, user: User | None) -> Rows:
    """A model that has registered nothing is closed to a token with limits."""
    if not (user and user.token and user.token.limited):
        return rows
    allowed = _LIMITS.get(rows.model)
    return rows.filter(allowed(user, user.token)) if allowed else rows.none()
