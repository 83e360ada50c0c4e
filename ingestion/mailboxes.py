"""Finding and opening a mailbox, and backing off from a server that keeps failing."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from common.errors import SparkError, listed
from common.schema import Schema
from common.text import fingerprint
from core import prepared
from core.accounts.actor import Actor
from ingestion.mailbox.address import workspace_mailbox
from ingestion.models import Outage
from ingestion.saving.filters import MailFilter
from ingestion.sources.base import MailSource, SourceKind
from ingestion.sources.workspace import WORKSPACE
from records.models import Mailbox, may_use_own_mailbox
from vaults.connections import state_recorded
from vaults.errors import SignInNeeded, Unreachable
from vaults.models import RESERVED_NAME, Connection, visible_connection, visible_vault_ids
from vaults.registry import Connector, Use

# In seconds, after each failure in a row. The last repeats.
WAITS = [0, 30, 60, 120, 300]


def _login_of(connection: Connection) -> str:
    return fingerprint(connection.config, connection.sealed_secret)


def is_current(outage: Outage) -> bool:
    """New settings deserve a try at once."""
    return outage.login == _login_of(outage.connection)


def outage_of(connection: Connection) -> Outage | None:
    outage = prepared.first(
        lambda pk: Outage.objects.filter(connection=pk).select_related("connection"),
        connection.pk or 0,
    )
    return outage if outage and is_current(outage) else None


def backing_off(connection: Connection) -> Outage | None:
    outage = outage_of(connection)
    return outage if outage and outage.retry_at > timezone.now() else None


def end_outage(connection: Connection) -> None:
    # Asking takes no write lock.
    if prepared.exists(lambda pk: Outage.objects.filter(connection=pk), connection.pk or 0):
        Outage.objects.filter(connection=connection).delete()


@contextmanager
def outage_recorded(connection: Connection) -> Iterator[None]:
    try:
        yield
    except (Unreachable, SignInNeeded) as fault:
        _count(connection, fault)
        raise


@transaction.atomic
def _count(connection: Connection, fault: Unreachable | SignInNeeded) -> None:
    if not Connection.objects.select_for_update(no_key=True).filter(pk=connection.pk).first():
        return
    earlier, now = outage_of(connection), timezone.now()
    failures = earlier.failures if earlier else 0
    asked = fault.wait if isinstance(fault, Unreachable) else 0
    details = {
        "login": _login_of(connection),
        "failures": failures + 1,
        "error": str(fault),
        "refused": isinstance(fault, SignInNeeded),
        "failed_at": now,
        "retry_at": now + timedelta(seconds=max(asked, WAITS[min(failures, len(WAITS) - 1)])),
    }
    Outage.objects.update_or_create(connection=connection, defaults=details)


def mail_connections(actor: Actor) -> QuerySet[Connection]:
    return (
        Connection.objects.visible_to(actor)
        .filter(kind__in=SourceKind.kinds())
        .select_related("vault")
    )


def mail_connection(name: str, actor: Actor) -> Connection | None:
    connection = visible_connection(name, actor)
    return connection if connection and connection.kind in SourceKind.kinds() else None


def _mailbox_of(connection: Connection) -> Mailbox:
    mailbox = prepared.first(
        lambda pk, kind: Mailbox.objects.filter(connection=pk, kind=kind).select_related(
            "own_object"
        ),
        connection.pk,
        connection.kind,
    )
    if not mailbox:
        mailbox, _ = Mailbox.objects.get_or_create(connection=connection, kind=connection.kind)
    mailbox.connection = connection
    return mailbox


def mailbox_named(name: str, actor: Actor, *, for_workflow: bool) -> Mailbox:
    if name.casefold() == RESERVED_NAME:
        return _own_mailbox(actor)
    connection = mail_connection(name, actor)
    if connection and not (for_workflow and connection.vault.is_personal):
        return _mailbox_of(connection)
    usable = mail_connections(actor)
    if for_workflow:
        usable = usable.filter(vault__owner=None)
    known = mail_connections(actor) if actor.token else Connection.objects.all()
    if known.filter(name=name, vault__owner__isnull=False).exists():
        remedy = (
            "Personal vaults are closed to workflows: move it, or choose another mailbox."
            if for_workflow
            else "Only its owner can use it. A command needs --as with the owner's name."
        )
        raise SparkError(
            f"The connection {name!r} is not in a shared vault. {remedy}", field="mailbox"
        )
    names = listed([RESERVED_NAME, *usable.values_list("name", flat=True)])
    # Said whether or not it exists, so that it gives nothing away.
    hint = " If it is in a limited vault, a member of that must save the workflow."
    raise SparkError(
        f"There is no mailbox named {name!r}. Mailboxes: {names}."
        + hint * (for_workflow and not actor.is_admin),
        field="mailbox",
    )


def _own_mailbox(actor: Actor) -> Mailbox:
    if not may_use_own_mailbox(actor):
        raise SparkError("This token is limited to other mailboxes. Use one.", field="mailbox")
    mailbox = workspace_mailbox()
    if mailbox.vault.pk not in visible_vault_ids(actor):
        raise SparkError("The Mailbox is in a vault that is closed to you.", field="mailbox")
    # Once it has been on, what it accepted can be saved even while it is off.
    if not mailbox.local_part:
        raise SparkError(
            "The workspace's Mailbox is off. An admin can turn it on under Settings, or with "
            "`spark mailbox on`.",
            field="mailbox",
        )
    return mailbox


def source_of(mailbox: Mailbox) -> SourceKind:
    return WORKSPACE if mailbox.kind == RESERVED_NAME else SourceKind.of(mailbox.kind)


@contextmanager
def opened(
    mailbox: Mailbox, kind: SourceKind, use: Use, *, note_state: bool = True
) -> Iterator[MailSource]:
    connection = mailbox.connection
    with ExitStack() as records:
        if connection and note_state:
            records.enter_context(state_recorded(connection))
            records.enter_context(outage_recorded(connection))
        if connection and not connection.sealed_secret:
            raise SignInNeeded(f"The connection {connection.name!r} needs signing in again.")
        with kind.open(mailbox, use) as source:
            yield source
    if connection:
        end_outage(connection)


def _try_out(connection: Connection) -> list[str]:
    """List the folders and read one message. The connection need not be stored yet."""
    kind = SourceKind.of(connection.kind)
    mailbox = Mailbox(kind=connection.kind, connection=connection)
    with opened(mailbox, kind, Use(), note_state=False) as source:
        names = [folder.name for folder in source.folders() if folder.name]
        sample = source.sample()
    found = [f"Folders: {listed(names)}."] if names else []
    if sample:
        found.append(f"Read a message from {sample.sender}: {sample.subject or '(no subject)'}")
    else:
        found.append("There is no message in the Inbox to read yet.")
    return [*found, *kind.caveats]


@dataclass(frozen=True)
class MailConnector(Connector):
    """A kind of connection that mail is read from. Its capabilities include a `SourceKind`."""

    group: str = "Email"
    test: Callable[[Connection], list[str]] = _try_out
    filters: type[Schema] = MailFilter
