"""Private keys for PGP and S/MIME mail. They are kept like any other connection."""

import base64
from pathlib import Path
from typing import Any

import click
from pydantic import ConfigDict, Field

from common.cli import options_from, read_secret, say
from common.deadline import Deadline
from common.errors import InvalidInput
from common.isolated_process import run_isolated
from common.schema import Addresses, Schema
from common.text import counted
from files.passwords import KEY_KIND, Senders, private_key_of
from formats.containers import enveloped, pgp
from ingestion.saving.later_files import retry_locked, secrets_changed
from providers.cli import draft_from, test_and_keep, vault_options
from vaults.connections import give_secret
from vaults.models import Connection
from vaults.registry import Connector, Provider

LONGEST_KEY = 500_000
SECONDS_TO_TEST = 30


class KeySenders(Senders):
    senders: Addresses = Field(
        [],
        title="Senders",
        description="Addresses, or domains with their subdomains. Empty means anyone.",
    )


class Key(Schema):
    model_config = ConfigDict(str_strip_whitespace=False)

    key: str = Field(
        min_length=1,
        max_length=LONGEST_KEY,
        title="Private key",
        description="A PGP private key, a .p12 or .pfx file, or a PEM key with its certificate.",
        json_schema_extra={"multiline": True, "widget": "vaults/key_file.html"},
    )
    passphrase: str = Field(
        "", max_length=1000, title="Passphrase", description="If the key has one."
    )


def _test(connection: Connection) -> list[str]:
    key, deadline = private_key_of(connection), Deadline(SECONDS_TO_TEST)
    described = pgp.described if pgp.is_key(key) else enveloped.described
    senders = KeySenders.model_validate(connection.config).account
    found = run_isolated(described, key, deadline=deadline)
    return [*found, f"It is tried on encrypted mail from: {senders}."]


def _as_text(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(LONGEST_KEY + 1)
    return (
        data.decode(errors="replace") if b"-----BEGIN" in data else base64.b64encode(data).decode()
    )


@click.command("private-key")
@click.argument("name")
@click.option(
    "--key-file",
    required=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help=Key.model_fields["key"].description,
)
@click.option("--passphrase-stdin", is_flag=True, help="Read its passphrase from standard input.")
@options_from(KeySenders, senders="from")
@vault_options
def command(name: str, key_file: Path, passphrase_stdin: bool, **options: Any) -> None:
    """Keep a private key for PGP or S/MIME mail, and try it on the locked files."""
    connection, key = draft_from(name, KEY_KIND, options), _as_text(key_file)

    def keep(passphrase: str) -> None:
        give_secret(connection, {"key": key, "passphrase": passphrase})
        test_and_keep(connection)

    try:
        keep(read_secret("Passphrase", "--passphrase-stdin", True) if passphrase_stdin else "")
    except InvalidInput as error:
        if passphrase_stdin or error.field != "passphrase":
            raise
        keep(read_secret("Passphrase", "--passphrase-stdin", False))
    say(f"Opened {counted(retry_locked(), 'locked file')}.")


PRIVATE_KEY = Connector(
    KEY_KIND,
    "Private key",
    KeySenders,
    Key,
    description="Opens mail and files that were encrypted for you with PGP or S/MIME.",
    test=_test,
    on_change=secrets_changed,
)
PROVIDER = Provider([PRIVATE_KEY], command)
