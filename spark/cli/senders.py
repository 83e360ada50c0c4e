from typing import Any

import click

from core.errors import InvalidInput
from outbound.email import connections
from outbound.email.trying import send_test_email
from spark.cli.base import HomeGroup, json_option
from spark.cli.options import acting_user, as_option, given, options_from
from spark.cli.output import print_json, print_table, say
from vaults.connections import connection_named


@click.group(cls=HomeGroup)
def sender() -> None:
    """Look after the connections that send email."""


@sender.command()
@click.argument("name", required=False)
@click.option("--clear", is_flag=True, help="Have no default sender.")
def default(name: str | None, clear: bool) -> None:
    """Set the workspace's default sender. With no NAME, show it."""
    if name and clear:
        raise InvalidInput("Give either a NAME or --clear.")
    if name or clear:
        connections.set_default_sender(connection_named(name, None) if name else None)
    found = connections.default_sender()
    say(f"The default sender is {found}." if found else "There is no default sender.")


@sender.command()
@click.argument("name")
@options_from(connections.SendingSettings, message="message-file")
@click.option("--reset", is_flag=True, help="First forget all that was set.")
@as_option
@json_option
def settings(name: str, reset: bool, acting: str | None, as_json: bool, **options: Any) -> None:
    """Show a connection's sending limits and defaults, after changing those that are given."""
    found = connections.sender_for(name, acting_user(acting))
    if reset or given(options):
        connections.set_sending(found, ({} if reset else found.sending) | given(options))
    values = connections.sending_settings(found).model_dump()
    if as_json:
        print_json(values)
    else:
        print_table(["Setting", "Value"], list(values.items()))


@sender.command()
@click.argument("name")
@click.option("--to", required=True, help="The one address that gets it.")
@as_option
def test(name: str, to: str, acting: str | None) -> None:
    """Send a test email."""
    say(send_test_email(connections.sender_for(name, acting_user(acting)), to))


COMMANDS = [sender]
