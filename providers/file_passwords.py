"""Passwords for senders' protected files. They are kept like any other connection."""

from typing import Any

import click
from pydantic import ConfigDict, Field

from common.cli import options_from, read_secret, say
from common.schema import Schema
from common.text import counted
from files.passwords import PASSWORDS_KIND, Senders
from ingestion.saving.later_files import retry_locked, secrets_changed
from providers.cli import draft_from, password_option, test_and_keep, vault_options
from vaults.connections import give_secret
from vaults.models import Connection
from vaults.registry import Connector, Provider


class Password(Schema):
    model_config = ConfigDict(str_strip_whitespace=False)

    password: str = Field(
        min_length=1,
        max_length=255,
        title="Password",
        description="If they use several, add one of these connections for each.",
    )


def _test(connection: Connection) -> list[str]:
    """There is no server to ask, but the vault's key must be able to read it."""
    Password.model_validate(connection.secret)
    senders = Senders.model_validate(connection.config).account
    return [f"It is tried on protected files from: {senders}."]


@click.command("file-passwords")
@click.argument("name")
@options_from(Senders, senders="from")
@password_option
@vault_options
def command(name: str, password_stdin: bool, **options: Any) -> None:
    """Keep a password for ZIP, 7z, PGP, XLSX and PDF files, and try it on the locked ones."""
    connection = draft_from(name, PASSWORDS_KIND, options)
    password = read_secret("Password", "--password-stdin", password_stdin)
    give_secret(connection, {"password": password})
    test_and_keep(connection)
    say(f"Opened {counted(retry_locked(), 'locked file')}.")


FILE_PASSWORDS = Connector(
    PASSWORDS_KIND,
    "File passwords",
    Senders,
    Password,
    description="Opens protected ZIP, 7z, PGP, XLSX and PDF files from the senders that you name.",
    test=_test,
    on_change=secrets_changed,
)
PROVIDER = Provider([FILE_PASSWORDS], command)
