import sys
from pathlib import Path

import click

from core.errors import InvalidInput, listed
from ingestion.mailboxes import try_out
from spark.cli.base import HomeGroup
from spark.cli.output import say
from vaults.connections import connection_to_keep, keep
from vaults.connectors import imap
from vaults.connectors.mail_server import MailServer, Security
from vaults.models import Vault


@click.group(cls=HomeGroup)
def connect() -> None:
    """Test a connection, then keep it in the shared vault."""


@connect.command("imap")
@click.argument("name")
@click.option("--host", required=True)
@click.option("--port", type=int, help="By default the usual one for the security.")
@click.option("--user", help="Asked for if not given.")
@click.option("--password-stdin", is_flag=True, help="Read the password from standard input.")
@click.option(
    "--security", type=click.Choice(["tls", "starttls", "none"]), default="tls", show_default=True
)
@click.option(
    "--ca-file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Trust this CA instead of the system's.",
)
@click.option("--timeout", default=60, show_default=True, help="Seconds of silence to wait.")
def connect_imap(
    name: str,
    host: str,
    port: int | None,
    user: str | None,
    password_stdin: bool,
    security: Security,
    ca_file: Path | None,
    timeout: int,
) -> None:
    """Connect an IMAP mailbox. An existing NAME is signed in again."""
    connection = connection_to_keep(name, "imap", Vault.default())
    server = MailServer(
        host=host,
        port=port or imap.PORTS[security],
        user=user or _ask("User", "--user"),
        security=security,
        ca_certificate=ca_file.read_text("ascii", "ignore") if ca_file else "",
        timeout=timeout,
    )
    connection.config = server.model_dump()
    connection.secret = {"password": _password(password_stdin)}
    trial = try_out(connection)
    keep(connection)
    say(f"Connected {name}. Folders: {listed(folder.name for folder in trial.folders)}.")


def _ask(what: str, option: str, hidden: bool = False) -> str:
    if not sys.stdin.isatty():
        raise InvalidInput(f"There is no terminal to ask for the {what.lower()}. Give {option}.")
    return click.prompt(what, hide_input=hidden, err=True)


def _password(from_stdin: bool) -> str:
    if not from_stdin:
        return _ask("Password", "--password-stdin", hidden=True)
    if password := sys.stdin.readline().rstrip("\r\n"):
        return password
    raise InvalidInput("Standard input holds no password.")


COMMANDS = [connect]
