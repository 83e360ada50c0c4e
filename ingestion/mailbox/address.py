"""The workspace's own Mailbox: on, off, and its address."""

import base64
import secrets

from django.conf import settings
from django.db.models import QuerySet

from core import prepared
from core.accounts import audit
from core.accounts.actor import Actor
from core.models import Role
from records.models import Mailbox


def workspace_mailbox() -> Mailbox:
    found = prepared.first(lambda: Mailbox.objects.filter(kind="workspace", connection=None))
    return found or Mailbox.objects.get_or_create(kind="workspace", connection=None)[0]


def address_of(mailbox: Mailbox) -> str:
    """Empty until the Mailbox is first turned on."""
    return f"{mailbox.local_part}@{settings.MAIL_DOMAIN}" if mailbox.local_part else ""


def _new_local_part() -> str:
    # 120 bits, in one case: mail servers may change an address's case.
    return "in-" + base64.b32encode(secrets.token_bytes(15)).decode().lower()


def _row() -> QuerySet[Mailbox]:
    return Mailbox.objects.filter(pk=workspace_mailbox().pk)


def turn_on(actor: Actor) -> None:
    actor.require(Role.ADMIN)
    _row().filter(local_part="").update(local_part=_new_local_part())
    _row().update(on=True)
    audit.record(actor, "Turned the Mailbox on")


def turn_off(actor: Actor) -> None:
    actor.require(Role.ADMIN)
    _row().update(on=False)
    audit.record(actor, "Turned the Mailbox off")


def rotate(actor: Actor) -> None:
    actor.require(Role.ADMIN)
    _row().update(local_part=_new_local_part())
    audit.record(actor, "Rotated the Mailbox's address")


def takes_mail_for(recipient: str) -> bool:
    mailbox = workspace_mailbox()
    given, own = (
        text.lower().encode(errors="replace") for text in (recipient, address_of(mailbox))
    )
    return mailbox.on and secrets.compare_digest(given, own)


def has_own_local_part(recipient: str) -> bool:
    """At whatever domain."""
    return takes_mail_for(f"{recipient.rpartition('@')[0]}@{settings.MAIL_DOMAIN}")
