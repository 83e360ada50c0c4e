from typing import Any

import click

from spark.cli.base import HomeCommand
from spark.cli.connect.common import draft_from, test_and_keep, vault_options
from spark.cli.options import options_from, read_secret
from vaults.connections import give_secret
from vaults.connectors.smtp import SMTP


@click.command(cls=HomeCommand)
@click.argument("name")
@options_from(SMTP.config, ca_certificate="ca-file")
@click.option("--password-stdin", is_flag=True, help="Read the password from standard input.")
@vault_options
def smtp(name: str, password_stdin: bool, **options: Any) -> None:
    """Connect an SMTP server, for sending. The test sends nothing."""
    connection = draft_from(name, SMTP.name, options)
    needs_one = options["user"] or password_stdin
    password = read_secret("Password", "--password-stdin", password_stdin) if needs_one else ""
    give_secret(connection, {"password": password})
    test_and_keep(connection)
