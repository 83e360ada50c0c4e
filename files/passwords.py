"""The connection that holds a sender's file passwords."""

from django.db.models import Q
from pydantic import ConfigDict, Field

from core.schema import Schema
from core.senders import Addresses, is_from
from vaults.connectors.base import Config, Connector
from vaults.models import Connection, Vault


class Senders(Config):
    # Or an editor could point someone else's password at files of their own choosing.
    secret_is_for = ("senders",)

    senders: Addresses = Field(
        [],
        title="Senders",
        description="Addresses, or domains with their subdomains. Empty means anyone, and uploads.",
    )

    @property
    def account(self) -> str:
        return ", ".join(self.senders) or "Any sender"

    def include(self, address: str) -> bool:
        return not self.senders or any(is_from(address, each) for each in self.senders)


class Password(Schema):
    model_config = ConfigDict(str_strip_whitespace=False)

    password: str = Field(
        min_length=1,
        max_length=255,
        title="Password",
        description="If they use several, add one of these connections for each.",
    )


FILE_PASSWORDS = Connector(
    name="file_passwords",
    label="File passwords",
    config=Senders,
    secret=Password,
    description="Opens protected ZIP, XLSX and PDF files from the senders that you name.",
)


def connections_for(address: str, vault_id: int) -> list[Connection]:
    """A password from a closed vault must not open a file for people outside that vault."""
    allowed = Q(vault=vault_id) | Q(vault__in=Vault.objects.open())
    usable = Connection.objects.filter(allowed, kind=FILE_PASSWORDS.name).order_by("-pk")
    return [each for each in usable if Senders.model_validate(each.config).include(address)]


def passwords_for(address: str, vault_id: int) -> list[str]:
    return [connection.secret["password"] for connection in connections_for(address, vault_id)]


def test_passwords(connection: Connection) -> list[str]:
    """There is no server to ask, but the vault's key must be able to read it."""
    Password.model_validate(connection.secret)
    senders = Senders.model_validate(connection.config).account
    return [f"It is tried on protected files from: {senders}."]
