from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from django.db import IntegrityError, transaction
from django.utils import timezone
from pydantic import Field, ValidationError

from common.errors import InvalidInput, NotAllowed, SparkError, Unconfirmed, invalid, listed
from core import prepared
from core.accounts import audit
from core.accounts.actor import Actor
from core.models import Scope
from core.output import Output, UtcTime, read
from vaults import policy
from vaults.errors import ConnectionFault, SignInNeeded
from vaults.models import RESERVED_NAME, Connection, ConnectionState, Vault, visible_connection
from vaults.registry import config_of, connector_of


def connection_named(name: str, actor: Actor) -> Connection:
    if connection := visible_connection(name, actor):
        return connection
    names = listed(Connection.objects.visible_to(actor).values_list("name", flat=True))
    raise SparkError(f"There is no connection named {name!r}. Connections: {names}.")


def require_to_change(connection: Connection, actor: Actor) -> None:
    """A connection is as closed to change as the vaults whose work goes through it."""
    served = connection.serves.shared().values_list("pk", flat=True) if connection.pk else ()
    # The command line sets connections up for people's personal vaults too.
    own = [connection.vault_id] if actor.user else []
    policy.require(
        actor, Scope.MANAGE, *own, *served, subject=f"Work that goes through {connection}"
    )


def require_trusted(connection: Connection, vaults: Collection[int]) -> None:
    """Before data of these vaults goes through it."""
    for user, what in (
        (connection.set_up_by, "settings"),
        (connection.addressed_by, "sending settings"),
    ):
        if user and policy.closed_among(Actor.of(user), vaults):
            raise SparkError(
                f"The {what} of {connection} were last saved by {user}, who may not see a vault "
                "that this run uses. Someone who may must check them under Vaults, and save them."
            )


def draft(name: str, kind: str, vault: Vault, config: Mapping[str, Any]) -> Connection:
    """A new connection, or new settings for the one of that name. Nothing is stored yet."""
    name = name.strip()
    if not 0 < len(name) <= 100 or not name.isprintable():
        raise InvalidInput("A connection's name is one line of 1 to 100 characters.", field="name")
    if name.casefold() == RESERVED_NAME:
        raise InvalidInput(f"{name!r} means the Mailbox. Choose another name.", field="name")
    connection = Connection.objects.filter(name=name).first() or Connection(kind=kind, vault=vault)
    if (connection.kind, connection.vault_id) != (kind, vault.pk):
        raise _taken(name)
    settings = connector_of(kind).config.model_validate(dict(config))
    if connection.pk and not settings.same_account(config_of(connection)):
        connection.sealed_secret = ""  # Or an editor could send it to a server of their own.
    connection.name, connection.config = name, settings.model_dump(mode="json")
    connection.on_trial = True
    return connection


def new_draft(name: str, kind: str, vault: Vault, config: Mapping[str, Any]) -> Connection:
    """Like `draft`, but never in the place of a connection that exists."""
    connection = draft(name, kind, vault, config)
    if connection.pk:
        raise _taken(connection.name)
    return connection


def _taken(name: str) -> SparkError:
    return SparkError(f"The name {name!r} is taken. Choose another.", field="name")


def give_secret(connection: Connection, typed: Mapping[str, Any]) -> None:
    """With nothing typed, the stored secret stays, if it is still for this account."""
    if any(typed.values()) or not connection.sealed_secret:
        try:
            connection.secret = (
                connector_of(connection.kind).secret.model_validate(typed).model_dump()
            )
        except ValidationError as error:
            changed = "The account or server has changed" if connection.pk else ""
            raise invalid(error, changed) from None


class AnotherAccount(SparkError):
    """A reconnect came back as someone else, so a person must confirm that this was meant."""

    def __init__(self, connection: Connection, former: str) -> None:
        self.connection, self.former = connection, former
        self.account = config_of(connection).account
        super().__init__(
            f"{connection.name!r} reads {former}, but you signed in as {self.account}. If you "
            f"switch, the mail of {self.account} can be read by {_readers(connection.vault)}. "
            "The connection's workflows then act on it, also on mail that is there already. "
            f"What was saved from {former} stays."
        )


def _readers(vault: Vault) -> str:
    if vault.is_personal:
        return f"{vault.owner}, who owns its personal vault"
    if vault.is_open:
        return f"everyone in the workspace, as the vault {vault} is open"
    members = vault.members.order_by("username").values_list("username", flat=True)
    return f"every admin, and the members of the vault {vault} ({', '.join(members) or 'none'})"


def _former_account(connection: Connection) -> str:
    """The stored account, if a sign-in has put another in its place."""
    stored, config = Connection.objects.filter(pk=connection.pk or 0).first(), config_of(connection)
    former = config_of(stored).account if stored and config.account_comes_from_sign_in else ""
    return "" if former == config.account else former


def keep_if_it_works(connection: Connection, actor: Actor, *, replacing: str = "") -> list[str]:
    """Test a draft and store it. Gives what the test found.

    `replacing` is the account that the person has agreed to give up. Its cursors and ledger stay:
    they are keyed by account, so the new one starts afresh, and a switch back goes on from there.
    """
    require_to_change(connection, actor)
    if (former := _former_account(connection)) and former != replacing:
        raise AnotherAccount(connection, former)
    found = _test(connection)
    connection.state, connection.last_success_at = ConnectionState.WORKING, timezone.now()
    connection.on_trial, connection.set_up_by = False, actor.user
    before = (
        Connection.objects.filter(pk=connection.pk or 0).values_list("config", flat=True).first()
    )
    action = "Reconnected a connection" if connection.pk else "Added a connection"
    try:
        with transaction.atomic():
            connection.save()
            connector_of(connection.kind).on_change()
            record_change(action, connection, actor, audit.changes(before or {}, connection.config))
            if former:
                change = f"{connection}, from {former} to {config_of(connection).account}"
                private = connection.vault.is_personal
                audit.record(actor, "Switched a connection's account", change, private=private)
    except IntegrityError:  # Someone was quicker, while the test ran.
        raise _taken(connection.name) from None
    return found


def check(connection: Connection) -> list[str]:
    """Test a stored connection."""
    with state_recorded(connection):
        return _test(connection)


def _test(connection: Connection) -> list[str]:
    test = connector_of(connection.kind).test
    return test(connection) if test else ["This kind of connection has nothing to test."]


@transaction.atomic
def move(connection: Connection, vault: Vault, actor: Actor, *, confirmed: bool = False) -> None:
    """What was saved from it stays where it is."""
    require_to_change(connection, actor)
    policy.require(actor, Scope.MANAGE, *([vault.pk] if actor.user else []))
    if (old := connection.vault) == vault:
        return
    if not vault.is_open:
        _keep_default_sender(connection, actor)
    if vault.is_personal and not old.is_personal:
        if not actor.is_admin:
            raise NotAllowed(
                "Only an admin can move a shared connection into a personal vault. "
                "If it is your own mailbox, remove it here and connect it there."
            )
        if not confirmed:
            also = " The workspace is left with no default sender." * connection.is_default_sender
            raise Unconfirmed(
                f"In {vault}, only {vault.owner} can see {connection} or move it back, and the "
                f"workflows that use it stop.{also} Confirm it to go ahead.",
                field="confirm",
            )
    connection.vault = vault
    connection.save(update_fields=["vault"])
    connector_of(connection.kind).on_change()
    private = old.is_personal and vault.is_personal
    audit.record(
        actor, "Moved a connection", f"{connection} from {old} to {vault}", private=private
    )


def move_warning(connection: Connection, vault: Vault) -> str:
    """What becomes of the tables that its mail feeds."""
    old = connection.vault
    if not connector_of(connection.kind).filters or old.is_personal or vault.is_personal:
        return ""
    if old == vault or (old.is_open and vault.is_open):
        return ""
    if old.is_open:
        return (
            f"Its workflows go on with their tables. Those outside {vault} see neither the new "
            "rows nor the rows that those replace."
        )
    return (
        f"Its tables in {old} stay there, and new rows go into tables of the same names in "
        f"{vault}. A correction still supersedes the rows in {old}."
    )


def default_sender() -> Connection | None:
    """Everyone's workflows use it, so its vault must be open to everyone."""
    return prepared.first(
        lambda: Connection.objects.filter(is_default_sender=True, vault__in=Vault.objects.open())
    )


def _keep_default_sender(connection: Connection, actor: Actor) -> None:
    if connection.is_default_sender and connection.vault.is_open and not actor.is_admin:
        raise SparkError(
            f"{connection} is the default sender, which every workflow can use. "
            "First have an admin choose another under Settings, Sending."
        )


def removal_warning(connection: Connection) -> str:
    """What else goes with it, if anything."""
    own = Connection.objects.filter(pk=connection.pk)
    names = [name for name in own.values_list("mailbox__expectations__name", flat=True) if name]
    also = f"Its expected deliveries are deleted too, with their history: {listed(names)}."
    return also if names else ""


@transaction.atomic
def remove(connection: Connection, actor: Actor) -> None:
    """What was saved from it stays."""
    require_to_change(connection, actor)
    _keep_default_sender(connection, actor)
    record_change("Removed a connection", connection, actor)
    connection.delete()


@transaction.atomic
def set_debug(connection: Connection, on: bool, actor: Actor) -> None:
    require_to_change(connection, actor)
    connection.debug = on
    connection.save(update_fields=["debug"])
    record_change(f"Turned a connection's debugging {'on' if on else 'off'}", connection, actor)


@transaction.atomic
def set_filters(connection: Connection, filters: Mapping[str, Any], actor: Actor) -> None:
    require_to_change(connection, actor)
    if not (model := connector_of(connection.kind).filters):
        raise InvalidInput(f"No mail is read from {connection.name!r}, so it has no filters.")
    checked = model.model_validate(dict(filters))
    before = connection.filters
    connection.filters = checked.model_dump(mode="json", exclude_defaults=True)
    connection.save(update_fields=["filters"])
    record_change(
        "Changed a connection's filters",
        connection,
        actor,
        audit.changes(before, connection.filters),
    )


def record_change(action: str, connection: Connection, actor: Actor, detail: str = "") -> None:
    target = f"{connection}: {detail}" if detail else connection
    audit.record(actor, action, target, private=connection.vault.is_personal)


class ConnectionOutput(Output):
    name: str
    kind: str
    account: str = read(lambda connection: config_of(connection).account)
    vault: str = read("vault.name")
    state: str = Field(description="`working`, `needs_sign_in` or `failing`.")
    last_success: UtcTime | None = read("last_success_at")
    last_error: str
    last_error_at: UtcTime | None
    debug: bool
    filters: dict[str, Any] = Field(description="A save can only narrow them.")
    settings: dict[str, Any] = read("config")


@contextmanager
def state_recorded(connection: Connection) -> Iterator[None]:
    """Note on the connection whether its use went well."""
    with faults_recorded(connection):
        yield
    record_success(connection)


def record_success(connection: Connection) -> None:
    prepared.update(
        lambda pk: Connection.objects.filter(pk=pk),
        connection.pk,
        state=ConnectionState.WORKING,
        last_success_at=timezone.now(),
    )


@contextmanager
def faults_recorded(connection: Connection) -> Iterator[None]:
    row = Connection.objects.filter(pk=connection.pk)
    try:
        yield
    except ConnectionFault as fault:
        refused = isinstance(fault, SignInNeeded)
        state = ConnectionState.NEEDS_SIGN_IN if refused else ConnectionState.FAILING
        row.update(state=state, last_error=str(fault), last_error_at=timezone.now())
        raise
