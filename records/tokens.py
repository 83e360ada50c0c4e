"""Making an API token, whose limits name mailboxes and data objects."""

import secrets
from collections.abc import Collection, Sequence
from datetime import datetime

from common.errors import InvalidInput, listed
from common.text import fingerprint
from core.accounts import audit
from core.accounts.actor import Actor
from core.accounts.tokens import require_keeper
from core.models import Scope, Token, User
from records.models import DataObject
from vaults.models import MAIL_KINDS, RESERVED_NAME, Connection

USUAL_SCOPES = (Scope.READ, Scope.SAVE, Scope.RUN)


def create_token(
    user: User,
    name: str,
    actor: Actor,
    scopes: Collection[str] = USUAL_SCOPES,
    *,
    mailboxes: Sequence[str] = (),
    data_objects: Sequence[str] = (),
    expires_at: datetime | None = None,
) -> tuple[Token, str]:
    """The secret is given this once; only its hash is stored."""
    require_keeper(user, actor)
    name = " ".join(name.split())
    if not 0 < len(name) <= 100 or not name.isprintable():
        raise InvalidInput("A token's name has 1 to 100 characters.", field="name")
    if not scopes or not set(scopes) <= set(Scope.values):
        raise InvalidInput(f"Choose scopes from: {listed(Scope.values)}.", field="scopes")
    holder = Actor.of(user)
    connections = Connection.objects.visible_to(holder).filter(kind__in=MAIL_KINDS)
    known = [RESERVED_NAME, *connections.values_list("name", flat=True)]
    mailboxes = [RESERVED_NAME if name.casefold() == RESERVED_NAME else name for name in mailboxes]
    _require_known(mailboxes, known, "mailbox", "mailboxes")
    known = list(DataObject.objects.visible_to(holder).values_list("name", flat=True))
    _require_known(data_objects, known, "data object", "data_objects")
    secret = f"spark_{secrets.token_urlsafe(32)}"
    token = user.tokens.create(
        name=name,
        secret_hash=fingerprint(secret),
        scopes=[scope for scope in Scope.values if scope in scopes],
        mailboxes=list(mailboxes),
        data_objects=list(data_objects),
        expires_at=expires_at,
    )
    limits = "".join(f", only {listed(each)}" for each in (mailboxes, data_objects) if each)
    audit.record(actor, "Made a token", f"{name} of {user}: {', '.join(token.scopes)}{limits}")
    return token, secret


def _require_known(names: Sequence[str], known: list[str], what: str, field: str) -> None:
    for name in names:
        if name not in known:
            message = f"Its user has no {what} named {name!r}. Choose from: {listed(known)}."
            raise InvalidInput(message, field=field)
