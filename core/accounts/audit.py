"""The audit log. Services write to it."""

from collections.abc import Mapping
from typing import Any

from django.utils.text import Truncator

from core.accounts.actor import Actor
from core.inserting import insert
from core.models import AuditEntry


def record(actor: Actor, action: str, target: object = "", *, private: bool = False) -> None:
    """`action` reads like `Downloaded a file`. A `private` target is not named."""
    text = "(in a personal vault)" if private else str(target)
    insert([AuditEntry(user=actor.user, actor=actor.name, action=action, target=text[:4000])])


def changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> str:
    """Of settings that are not secret, as in `bcc from (none) to ops@example.com`."""
    found = [
        f"{name} from {_shown(before.get(name))} to {_shown(after.get(name))}"
        if before
        else f"{name} {_shown(after[name])}"
        for name in {**before, **after}
        if (before.get(name) or None) != (after.get(name) or None)
    ]
    return "; ".join(found) or "nothing changed"


def _shown(value: object) -> str:
    text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
    return "(none)" if value is None or not text else Truncator(text).chars(300)
