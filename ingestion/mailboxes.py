"""Finding a mailbox by name, and trying one out."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from django.db.models import QuerySet

from core.deadline import Deadline
from core.errors import SparkError, listed
from core.models import User
from ingestion.mailbox.address import workspace_mailbox
from ingestion.models import Mailbox
from ingestion.sources.base import SOURCES, MailFolder
from vaults.connections import RESERVED_NAME, state_recorded
from vaults.models import Connection, Vault


def mail_connections(user: User | None) -> QuerySet[Connection]:
    vaults = Vault.objects.visible_to(user)
    return Connection.objects.filter(kind__in=SOURCES, vault__in=vaults).select_related("vault")


def mailbox_named(name: str, user: User | None, *, for_workflow: bool) -> Mailbox:
    if name.casefold() == RESERVED_NAME:
        return _own_mailbox(user)
    usable = mail_connections(user)
    if for_workflow:
        usable = usable.filter(vault__owner=None)
    if connection := usable.filter(name=name).first():
        return Mailbox.objects.get_or_create(connection=connection, kind=connection.kind)[0]
    if Connection.objects.filter(name=name, vault__owner__isnull=False).exists():
        raise SparkError(
            f"The connection {name!r} is not in a shared vault, and personal vaults are closed "
            "to workflows and commands. Move it to a shared vault, or choose another mailbox.",
            field="mailbox",
        )
    names = listed([RESERVED_NAME, *usable.values_list("name", flat=True)])
    raise SparkError(f"There is no mailbox named {name!r}. Mailboxes: {names}.", field="mailbox")


def _own_mailbox(user: User | None) -> Mailbox:
    mailbox = workspace_mailbox()
    if mailbox.vault not in Vault.objects.visible_to(user):
        raise SparkError("The Mailbox is in a vault that is closed to you.", field="mailbox")
    # Once it has been on, what it accepted can be saved even while it is off.
    if not mailbox.local_part:
        raise SparkError(
            "The workspace's Mailbox is off. Turn it on with `spark mailbox on`.", field="mailbox"
        )
    return mailbox


def state_kept(mailbox: Mailbox) -> AbstractContextManager[None]:
    return state_recorded(mailbox.connection) if mailbox.connection else nullcontext()


@dataclass(frozen=True)
class Trial:
    folders: list[MailFolder]


def try_out(connection: Connection) -> Trial:
    """Sign in and list the folders. The connection need not be stored yet."""
    mailbox = Mailbox(kind=connection.kind, connection=connection)
    with SOURCES[connection.kind].open(mailbox, Deadline()) as source:
        return Trial(source.folders())
