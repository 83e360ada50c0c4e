from typing import Any

import click

from spark.cli.base import HomeCommand
from spark.cli.connect.common import draft_from, test_and_keep, vault_options
from spark.cli.options import ask, options_from, read_secret
from vaults.connections import give_secret
from vaults.connectors.base import Connector


def password_command(connector: Connector) -> click.Command:
    @click.command(connector.name, cls=HomeCommand, help=f"Connect by {connector.label}.")
    @click.argument("name")
    @options_from(connector.config, ca_certificate="ca-file")
    @click.option("--password-stdin", is_flag=True, help="Read the password from standard input.")
    @vault_options
    def command(name: str, password_stdin: bool, **options: Any) -> None:
        options["user"] = options["user"] or ask("User", "--user")
        connection = draft_from(name, connector.name, options)
        password = read_secret("Password", "--password-stdin", password_stdin)
        give_secret(connection, {"password": password})
        test_and_keep(connection)

    return command
