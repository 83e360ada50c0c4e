"""What a provider declares, and the one registry of them. Forms and pickers are made from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, Self

import click
from django.core.exceptions import ImproperlyConfigured

from common.deadline import Deadline
from common.errors import SparkError, listed
from common.registry import Registry
from common.schema import Schema
from vaults.models import MAIL_KINDS, Connection

READ_MAIL = "read_mail"  # The capability of a mailbox.


class Config(Schema):
    """Settings that are not secret."""

    # A secret belongs to these settings: change one, and the secret is asked for again.
    secret_is_for: ClassVar[tuple[str, ...]] = ()
    # For each setting, a choice that only the command line can sign in with.
    terminal_only: ClassVar[dict[str, str]] = {}

    @property
    def account(self) -> str:
        """What people know it by, usually an email address."""
        return ""

    @property
    def signs_in_by_browser(self) -> bool:
        return False

    @property
    def account_comes_from_sign_in(self) -> bool:
        """Then nobody typed it, and it may not be the one that was meant."""
        return self.signs_in_by_browser

    def same_account(self, other: "Config") -> bool:
        return self._account_settings() == other._account_settings()

    def _account_settings(self) -> list[str]:
        # A browser sends a certificate back with other line ends than its file had.
        return [str(getattr(self, name)).replace("\r\n", "\n") for name in self.secret_is_for]


@dataclass(frozen=True)
class Use:
    """One use of a connection."""

    deadline: Deadline = field(default_factory=Deadline)
    # Set while the connection's debug switch is on. It takes no credential and no mail content.
    tracer: Callable[[str], None] | None = None
    # Nothing that is read will be kept, so reading must leave no mark at all.
    dry_run: bool = False

    def trace(self, line: str) -> None:
        if self.tracer:
            self.tracer(line)


class BrowserSignIn(Protocol):
    def begin(
        self, connection: Connection, redirect_uri: str, state: str, pasted: bool
    ) -> tuple[str, dict[str, Any]]:
        """The address to send the person to, and what `finish` will need.

        With `pasted`, the reply must be in the address that they end on, for them to copy.
        """

    def finish(
        self, connection: Connection, flow: dict[str, Any], reply: Mapping[str, str]
    ) -> None:
        """Set the connection's secret, and its address in its config. The caller stores it."""


@dataclass(frozen=True)
class App:
    """The installation's own OAuth app with a provider, which an admin sets up."""

    name: str
    label: str
    config: type[Config]
    secret: type[Schema]


class Capability:
    """Something that a kind of connection can do. The layer that needs it declares the subclass."""

    # What a picker's hint calls it.
    capability: ClassVar[str]

    @classmethod
    def kinds(cls) -> list[str]:
        return kinds_with(cls.capability)

    @classmethod
    def of(cls, kind: str) -> Self:
        for each in connector_of(kind).capabilities:
            if isinstance(each, cls):
                return each
        raise SparkError(f"A {connector_of(kind).label} connection cannot do this. Choose another.")


@dataclass(frozen=True)
class Connector:
    """One kind of connection."""

    name: str  # The stored kind.
    label: str
    config: type[Config]
    # What a person types, unless the config signs in by browser.
    secret: type[Schema] = Schema
    app: App | None = None
    # A function, so that the libraries for signing in load only when someone does.
    browser: Callable[[], BrowserSignIn] | None = None
    # For the chooser: the heading that it stands under, and one line on what it is for.
    group: str = "Other"
    description: str = ""
    # A real use that raises if it fails, and else tells what it found.
    test: Callable[[Connection], list[str]] | None = None
    # Where mail is read from it: the model of its default filters.
    filters: type[Schema] | None = None
    # Called in the transaction that stores a connection of this kind, or moves it.
    on_change: Callable[[], None] = lambda: None
    capabilities: Sequence[Capability] = ()


@dataclass(frozen=True)
class Provider:
    """All that SPARK knows of one outside service."""

    connectors: Sequence[Connector]
    # For `spark connect`. Without one, each connector gets a command made from its settings.
    command: click.Command | None = None


PROVIDERS: Registry[Provider] = Registry()  # By the name of each one's first connector.


def register_provider(provider: Provider) -> None:
    if taken := connectors().keys() & {each.name for each in provider.connectors}:
        raise ImproperlyConfigured(f"Two providers have the kind {listed(taken)}. Rename one.")
    PROVIDERS[provider.connectors[0].name] = provider
    MAIL_KINDS.update(dict.fromkeys(kinds_with(READ_MAIL)))


def connectors() -> dict[str, Connector]:
    return {each.name: each for provider in PROVIDERS.values() for each in provider.connectors}


def connector_of(kind: str) -> Connector:
    if connector := connectors().get(kind):
        return connector
    raise SparkError(f"The connector {kind!r} is not installed. Add its app to SPARK_APPS.")


def kinds_with(capability: str) -> list[str]:
    return [
        kind
        for kind, connector in connectors().items()
        if any(each.capability == capability for each in connector.capabilities)
    ]


def config_of(connection: Connection) -> Config:
    return connector_of(connection.kind).config.model_validate(connection.config)


def apps() -> dict[str, App]:
    return {each.app.name: each.app for each in connectors().values() if each.app}
