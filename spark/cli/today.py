from datetime import datetime

import click

from monitoring.expectations.board import Standing
from monitoring.today import gravest_first
from spark.cli.base import HomeCommand, json_option
from spark.cli.output import note, print_json, print_table


@click.command(cls=HomeCommand)
@click.option("--day", type=click.DateTime(["%Y-%m-%d"]), help="Another day than today.")
@json_option
def today(day: datetime | None, as_json: bool) -> None:
    """Say whether each expected delivery has come in."""
    standings = gravest_first(None, day.date() if day else None)
    if as_json:
        from monitoring.api.standings import describe

        print_json(describe(standings))
    elif standings:
        print_standings(standings)
    else:
        note("Nothing is expected yet. Add an expectation on the Today page.")


def print_standings(standings: list[Standing]) -> None:
    rows = (
        (each.expectation, each.state.label, each.email.verdict if each.email else "", each.reason)
        for each in standings
    )
    print_table(["Delivery", "State", "Sender", "Reason"], rows)


COMMANDS = [today]
