from typing import Any

import click

from spark.cli.base import HomeCommand
from spark.cli.connect.common import draft_from, sign_in_by_browser, test_and_keep, vault_options
from spark.cli.options import given, options_from
from vaults.connections import give_secret
from vaults.connectors.google import GMAIL, GMAIL_IMAP


@click.command("gmail", cls=HomeCommand)
@click.argument("name")
@options_from(GMAIL.secret)
@options_from(GMAIL.config, skip=["sign_in", "address"])
@click.option("--imap", is_flag=True, help="Read over IMAP. Google then asks for full access.")
@vault_options
def gmail(name: str, imap: bool, key_file: str | None, **options: Any) -> None:
    """Connect Gmail in a browser, or with a service account's --key-file and a --mailbox."""
    kind = (GMAIL_IMAP if imap else GMAIL).name
    if key_file is None and not options["mailbox"]:
        sign_in_by_browser(draft_from(name, kind, options))
        return
    connection = draft_from(name, kind, options | {"sign_in": "service_account"})
    give_secret(connection, given({"key_file": key_file}))
    test_and_keep(connection)
