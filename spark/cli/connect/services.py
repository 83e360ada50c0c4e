"""A command for a connection whose settings and secrets say all that it needs."""

from typing import Any

import click

from core.web.forms import extra_of
from spark.cli.base import HomeCommand
from spark.cli.connect.common import draft_from, test_and_keep, vault_options
from spark.cli.options import given, options_from, read_secret
from vaults.connections import give_secret
from vaults.connectors.base import Connector


def service_command(connector: Connector) -> click.Command:
    """A secret of several lines comes from a file, and any other from standard input."""
    secrets = connector.secret.model_fields
    typed = {name: field for name, field in secrets.items() if not extra_of(field).get("multiline")}
    files = {name: _flag(name, "file") for name in secrets if name not in typed}

    @click.command(connector.name, cls=HomeCommand, help=connector.description)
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
