"""The connection that holds a sender's file passwords."""

from django.db.models import Q, QuerySet
from pydantic import Field

from core.schema import Schema
from core.senders import Addresses, is_from
from vaults.connectors.base import Config, Connector
from vaults.models import Connection, Vault


class Senders(Config):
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


def usable_in(vault_id: int) -> QuerySet[Connection]:
    """A password from a closed vault must not open a file for people outside that vault."""
    allowed = Q(vault=vault_id) | Q(vault__in=Vault.objects.open())
    return Connection.objects.filter(allowed, kind=FILE_PASSWORDS.name).order_by("-pk")


def passwords_for(address: str, vault_id: int) -> list[str]:
    fitting = (c for c in usable_in(vault_id) if Senders.model_validate(c.config).include(address))
    return list(dict.fromkeys(connection.secret["password"] for connection in fitting))
