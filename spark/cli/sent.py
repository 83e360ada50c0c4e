import click

from outbound.email import sent
from outbound.models import SentState
from spark.cli.base import HomeCommand, HomeGroup, json_option
from spark.cli.output import print_json, print_table, say
from spark.cli.runs import number_argument
from workflows.engine.sweeper import sweep


@click.command("sent", cls=HomeCommand)
@click.option("--state", type=click.Choice(SentState.values), help="Only those in this state.")
@click.option("--run", type=click.IntRange(1, 2**62), help="Only those of this run.")
@click.option("--search", default="", help="Text in the recipient or the subject.")
@click.option("--limit", type=click.IntRange(1, 2**31), help="How many to show. All by default.")
@json_option
def list_sent(state: str, run: int | None, search: str, limit: int | None, as_json: bool) -> None:
    """List what became of each email, newest first."""
    sweep()
    found = map(sent.describe, sent.sent_for(None, state, run, search)[:limit].iterator())
    if as_json:
        print_json(list(found))
        return
    names = ["id", "run", "state", "recipient", "subject", "reply"]
    rows = ([each[name] or "" for name in names] for each in found)
    print_table([name.capitalize() for name in names], rows)


@click.group(cls=HomeGroup)
def uncertain() -> None:
    """Decide about an email that `spark sent` lists as uncertain."""


@uncertain.command()
@number_argument
def delivered(number: int) -> None:
    """Mark it as delivered."""
    say(sent.mark_delivered(sent.entry_numbered(number, None), None))


@uncertain.command("send-again")
@number_argument
def send_again(number: int) -> None:
    """Send it again, at the risk of a second copy."""
    say(sent.send_again(sent.entry_numbered(number, None), None))


COMMANDS = [list_sent, uncertain]
