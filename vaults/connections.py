from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from django.utils import timezone
from pydantic import ValidationError

from core.errors import InvalidInput, SparkError, invalid, listed
from core.models import User
from vaults.connectors.base import CONNECTORS, TESTS, config_of
from vaults.errors import ConnectionFault, SignInNeeded
from vaults.models import Connection, ConnectionState, Vault

RESERVED_NAME = "workspace"


def connection_named(name: str, user: User | None) -> Connection:
    visible = Connection.objects.visible_to(user)
    if connection := visible.filter(name=name).first():
        return connection
    names = listed(visible.values_list("name", flat=True))
    raise SparkError(f"There is no connection named {name!r}. Connections: {names}.")


def draft(name: str, kind: str, vault: Vault, config: Mapping[str, Any]) -> Connection:
    """A new connection, or new settings for the one of that name. Nothing is stored yet."""
    name = name.strip()
    if not 0 < len(name) <= 100 or not name.isprintable():
        raise InvalidInput("A connection's name is one line of 1 to 100 characters.", field="name")
    if name.casefold() == RESERVED_NAME:
        raise InvalidInput(f"{name!r} means the Mailbox. Choose another name.", field="name")
    connection = Connection.objects.filter(name=name).first() or Connection(kind=kind, vault=vault)
    if (connection.kind, connection.vault_id) != (kind, vault.pk):
        raise SparkError(f"The name {name!r} is taken. Choose another.", field="name")
    settings = CONNECTORS[kind].config.model_validate(dict(config))
    if connection.pk and not settings.same_account(config_of(connection)):
        connection.sealed_secret = ""  # Or an editor could send it to a server of their own.
    connection.name, connection.config = name, settings.model_dump(mode="json")
    connection.on_trial = True
    return connection


def give_secret(connection: Connection, typed: Mapping[str, Any]) -> None:
    """With nothing typed, the stored secret stays, if it is still for this account."""
    if any(typed.values()) or not connection.sealed_secret:
        try:
            connection.secret = (
                CONNECTORS[connection.kind].secret.model_validate(typed).model_dump()
            )
        except ValidationError as error:
            changed = "The account or server has changed" if connection.pk else ""
            raise invalid(error, changed) from None


def keep_if_it_works(connection: Connection) -> list[str]:
    """Test a draft and store it. Gives what the test found."""
    found = TESTS[connection.kind](connection)
    connection.state, connection.last_success_at = ConnectionState.WORKING, timezone.now()
    connection.on_trial = False
    connection.save()
    return found


def check(connection: Connection) -> list[str]:
    """Test a stored connection."""
    with state_recorded(connection):
        return TESTS[connection.kind](connection)


def move(connection: Connection, vault: Vault) -> None:
    """What was saved from it stays where it is."""
    connection.vault = vault
    connection.save(update_fields=["vault"])


def describe_connection(connection: Connection) -> dict[str, Any]:
    return {
        "name": connection.name,
        "kind": connection.kind,
        "account": config_of(connection).account,
        "vault": connection.vault.name,
        "state": connection.state,
        "last_success": connection.last_success_at,
        "last_error": connection.last_error,
        "last_error_at": connection.last_error_at,
        "debug": connection.debug,
        "filters": connection.filters,
        "settings": connection.config,
    }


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
