"""What the `spark connect` commands share, and the command of a provider that brings none."""

import select
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import parse_qsl

import click

from common.cli import F, ask, given, note, options_from, read_secret, say
from common.errors import InvalidInput, SparkError
from core.accounts.actor import Actor
from core.accounts.users import user_named
from core.web.controls import extra_of
from vaults import connections, oauth
from vaults.connections import give_secret
from vaults.models import Connection, Vault
from vaults.registry import PROVIDERS, Connector
from vaults.vaults import personal_vault, shared_vault_named

password_option = click.option(
    "--password-stdin", is_flag=True, help="Read the password from standard input."
)


def vault_options(command: F) -> F:
    command = click.option("--personal", metavar="USER", help="That user's personal vault.")(
        command
    )
    return click.option("--vault", help="A shared vault, by name.")(command)


def chosen_vault(vault: str | None, personal: str | None) -> Vault:
    if vault and personal:
        raise InvalidInput("Give either --vault or --personal.")
    return personal_vault(user_named(personal)) if personal else shared_vault_named(vault or "")


def draft_from(name: str, kind: str, options: Mapping[str, Any]) -> Connection:
    """`options` are those of `vault_options`, and the connection's settings."""
    config = given(dict(options))
    shared, personal = config.pop("vault", None), config.pop("personal", None)
    namesake = Connection.objects.visible_to(Actor.system()).filter(name=name.strip()).first()
    if namesake and not (shared or personal):
        return connections.draft(name, kind, namesake.vault, config)
    return connections.draft(name, kind, chosen_vault(shared, personal), config)


def test_and_keep(connection: Connection) -> None:
    with _asking_about_another_account():
        _tell(connection, connections.keep_if_it_works(connection, Actor.system()))


def sign_in_by_browser(connection: Connection) -> None:
    """The browser can be on another machine, and need not reach this one."""
    url, state = oauth.begin(connection, Actor.system(), pasted=True)
    note(f"Open this address in a browser, on any computer, and sign in:\n\n{url}\n")
    note("If the page that you end on does not load, paste its address here.")
    listening = [sys.stdin]
    while not oauth.has_reply(state):
        if not listening:
            time.sleep(0.3)
        elif select.select(listening, [], [], 0.3)[0]:
            if not (line := sys.stdin.readline()):
                listening = []
            elif (reply := _reply_in(line)).get("state") == state:
                oauth.take_reply(reply)
            elif line.strip():
                note("That is not the address that this sign-in ended on. Paste all of it.")
    with _asking_about_another_account():
        _tell(*oauth.finish(state, Actor.system()))


def _reply_in(address: str) -> dict[str, str]:
    return dict(parse_qsl(address.partition("?")[2].partition("#")[0].strip()))


@contextmanager
def _asking_about_another_account() -> Iterator[None]:
    try:
        yield
    except connections.AnotherAccount as question:
        draft, former, agreed = question.connection, question.former, False
        note(question)
        with suppress(click.Abort):  # Nobody is there to answer.
            agreed = click.confirm("Switch to that account?", err=True)
        if not agreed:
            raise SparkError(
                f"Nothing was changed. Sign in as {former}, or connect {question.account} under "
                "another name."
            ) from None
        _tell(draft, connections.keep_if_it_works(draft, Actor.system(), replacing=former))


def _tell(connection: Connection, found: list[str]) -> None:
    say("\n".join([f"Connected {connection.name}.", *found]))


def password_command(connector: Connector) -> click.Command:
    @click.command(connector.name, help=f"Connect by {connector.label}.")
    @click.argument("name")
    @options_from(connector.config, ca_certificate="ca-file")
    @password_option
    @vault_options
    def command(name: str, password_stdin: bool, **options: Any) -> None:
        options["user"] = options["user"] or ask("User", "--user")
        connection = draft_from(name, connector.name, options)
        password = read_secret("Password", "--password-stdin", password_stdin)
        give_secret(connection, {"password": password})
        test_and_keep(connection)

    return command


def provider_commands() -> Iterator[click.Command]:
    for each in PROVIDERS.values():
        yield from [each.command] if each.command else map(service_command, each.connectors)


def service_command(connector: Connector) -> click.Command:
    """A secret of several lines comes from a file, and any other from standard input."""
    secrets = connector.secret.model_fields
    typed = {name: field for name, field in secrets.items() if not extra_of(field).get("multiline")}
    files = {name: _flag(name, "file") for name in secrets if name not in typed}

    @click.command(connector.name, help=connector.description)
    @click.argument("name")
    @options_from(connector.config, ca_certificate="ca-file")
    @options_from(connector.secret, skip=typed, **files)
    @vault_options
    def command(name: str, **options: Any) -> None:
        secret = given({each: options.pop(each) for each in files})
        piped = {each: options.pop(f"{each}_stdin") for each in typed}
        connection = draft_from(name, connector.name, options)
        for each, field in typed.items():
            if piped[each] or field.is_required():
                flag = f"--{_flag(each, 'stdin')}"
                secret[each] = read_secret(field.title or each, flag, piped[each])
        give_secret(connection, secret)
        test_and_keep(connection)

    for each, field in typed.items():
        text = f"{field.title}, read from standard input."
        command.params.append(click.Option([f"--{_flag(each, 'stdin')}"], is_flag=True, help=text))
    return command


def _flag(name: str, source: str) -> str:
    return f"{name.replace('_', '-')}-{source}"
