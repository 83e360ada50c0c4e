"""The one rule for access. Services ask it; pages, endpoints, commands and tools do not decide.

An actor may do a verb to something if their role and token allow the verb, and every vault that
the thing comes from is open to them. Lists apply the same rule through `visible_to`.
"""

from collections.abc import Iterable

from common.errors import NotAllowed
from core import prepared
from core.accounts.actor import Actor, Verb
from vaults.models import Vault, visible_vault_ids

CLOSED = "{} uses a vault that is closed to you. Ask one of the vault's members, or an admin."


def closed_among(actor: Actor, vaults: Iterable[int]) -> set[int]:
    if not (wanted := set(vaults)):
        return set()
    return wanted.difference(visible_vault_ids(actor))


def allows(actor: Actor, verb: Verb, *vaults: int) -> bool:
    return actor.may(verb) and not closed_among(actor, vaults)


def require(actor: Actor, verb: Verb, *vaults: int, subject: object = "That") -> None:
    """`subject` is named in the refusal, so it must be something that the actor may know of."""
    actor.require(verb)
    if closed_among(actor, vaults):
        raise NotAllowed(CLOSED.format(subject))


def limited_against(actor: Actor) -> list[int]:
    """The limited vaults that are closed to them, whose records an open data object may list.

    As ids, so that a list has no further condition while there is none.
    """
    if not actor.user or actor.user.is_admin:
        return []
    return sorted(closed_among(actor, limited_vaults()))


def limited_vaults() -> list[int]:
    return prepared.fetch(
        lambda: Vault.objects.shared().filter(limited=True).values_list("pk", flat=True)
    )
