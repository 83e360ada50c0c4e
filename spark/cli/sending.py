"""Senders, and the delivery log."""

from typing import Any

import click

from common.cli import given, options_from, say
from common.errors import InvalidInput
from core.accounts.actor import Actor
from outbound.email import connections, sent
from outbound.email.sent import send_test_email
from outbound.models import SentState
from outbound.output import SentEmailOutput
from spark.cli.base import (
    ID,
    HomeCommand,
    HomeGroup,
    actor_named,
    as_option,
    json_option,
    print_json,
    print_list,
    print_table,
)
from spark.cli.runs import number_argument
from vaults.connections import connection_named, default_sender
from workflows.engine.sweeper import sweep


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
        connections.set_default_sender(
            connection_named(name, Actor.system()) if name else None, Actor.system()
        )
    found = default_sender()
    say(f"The default sender is {found}." if found else "There is no default sender.")


@sender.command()
@click.argument("name")
@options_from(connections.SendingSettings, message="message-file")
@click.option("--reset", is_flag=True, help="First forget all that was set.")
@as_option
@json_option
def settings(name: str, reset: bool, acting: str | None, as_json: bool, **options: Any) -> None:
    """Show a connection's sending limits and defaults, after changing those that are given."""
    found = connections.sender_for(name, actor_named(acting))
    if reset or given(options):
        connections.set_sending(
            found, ({} if reset else found.sending) | given(options), actor_named(acting)
        )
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
    say(send_test_email(connections.sender_for(name, actor_named(acting)), to, actor_named(acting)))


def number(text: str) -> int:
    """Not an `IntRange` itself, whose help would print the bounds."""
    return ID.convert(int(text), None, None)


@click.command("sent", cls=HomeCommand)
@click.option("--state", type=click.Choice(SentState.values), help="Only those in this state.")
@click.option("--run", type=number, help="Only those of this run.")
@click.option("--search", default="", help="Text in the recipient or the subject.")
@click.option("--limit", type=number, help="How many to show. All by default.")
@json_option
def list_sent(state: str, run: int | None, search: str, limit: int | None, as_json: bool) -> None:
    """List what became of each email, newest first."""
    sweep()
    found = sent.sent_for(Actor.system(), state, run, search)[:limit].iterator()
    columns = ["id", "run", "state", "recipient", "subject", "reply"]
    print_list(map(SentEmailOutput.of, found), columns, as_json)


@click.group(cls=HomeGroup)
def uncertain() -> None:
    """Decide about an email that `spark sent` lists as uncertain."""


all_option = click.option(
    "--all",
    "whole_run",
    is_flag=True,
    help="Each message of its run that a restore left uncertain.",
)


def _decide(decide: sent.Decision, number: int, whole_run: bool) -> None:
    actor = Actor.system()
    entry = sent.entry_numbered(number, actor)
    say(sent.decide_for_run(decide, entry, actor) if whole_run else decide(entry, actor))


@uncertain.command()
@number_argument
@all_option
def delivered(number: int, whole_run: bool) -> None:
    """Mark it as delivered."""
    _decide(sent.mark_delivered, number, whole_run)


@uncertain.command("send-again")
@number_argument
@all_option
def send_again(number: int, whole_run: bool) -> None:
    """Send it again, at the risk of a second copy."""
    _decide(sent.send_again, number, whole_run)


COMMANDS = [sender, list_sent, uncertain]
