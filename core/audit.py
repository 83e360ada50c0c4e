"""The audit log. Services write to it; whoever called them has said who is acting."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from core.models import AuditEntry, User

_actor: ContextVar[tuple[User | None, str]] = ContextVar("actor", default=(None, "command line"))


@contextmanager
def acting_as(user: User | None, name: str = "") -> Iterator[None]:
    token = _actor.set((user, name or str(user or "a visitor")))
    try:
        yield
    finally:
        _actor.reset(token)


def record(action: str, target: object = "", *, private: bool = False) -> None:
    """`action` reads like `Downloaded a file`. A `private` target is not named."""
    user, actor = _actor.get()
    text = "(in a personal vault)" if private else str(target)
    AuditEntry.objects.create(user=user, actor=actor, action=action, target=text[:1000])
