from collections.abc import Iterator
from contextlib import contextmanager

from django.utils import timezone

from core.errors import InvalidInput, SparkError
from vaults.errors import ConnectionFault, SignInNeeded
from vaults.models import Connection, ConnectionState, Vault

RESERVED_NAME = "workspace"


def connection_to_keep(name: str, kind: str, vault: Vault) -> Connection:
    """A new connection, or the one of that name to sign in again, which its workflows keep."""
    name = name.strip()
    if not 0 < len(name) <= 100 or not name.isprintable():
        raise InvalidInput("A connection's name is one line of 1 to 100 characters.", field="name")
    if name.casefold() == RESERVED_NAME:
        raise InvalidInput(f"{name!r} means the Mailbox. Choose another name.", field="name")
    existing = Connection.objects.filter(name=name).first()
    if existing and (existing.kind, existing.vault_id) != (kind, vault.pk):
        raise SparkError(f"The name {name!r} is taken. Choose another.", field="name")
    return existing or Connection(name=name, kind=kind, vault=vault)


def keep(connection: Connection) -> None:
    """Store a connection that has just passed its test."""
    connection.state, connection.last_success_at = ConnectionState.WORKING, timezone.now()
    connection.save()


@contextmanager
def state_recorded(connection: Connection) -> Iterator[None]:
    """Note on the connection whether its use went well."""
    row = Connection.objects.filter(pk=connection.pk)
    try:
        yield
    except ConnectionFault as fault:
        refused = isinstance(fault, SignInNeeded)
        state = ConnectionState.NEEDS_SIGN_IN if refused else ConnectionState.FAILING
        row.update(state=state, last_error=str(fault), last_error_at=timezone.now())
        raise
    row.update(state=ConnectionState.WORKING, last_success_at=timezone.now())
