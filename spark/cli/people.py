import click

from core.users import first_admin, sign_in_link, user_named
from spark.cli.base import HomeCommand
from spark.cli.output import say


@click.command(cls=HomeCommand)
@click.argument("user", required=False)
def login(user: str | None) -> None:
    """Print a sign-in link that works once, within an hour. The first admin's by default."""
    say(sign_in_link(user_named(user) if user else first_admin()))


COMMANDS = [login]
