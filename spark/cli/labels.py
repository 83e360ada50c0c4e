import click

from common.cli import say
from core.accounts.actor import Actor
from files.labels import create_label
from files.models import Label
from spark.cli.base import HomeCommand, json_option, print_json


@click.command(cls=HomeCommand)
@click.argument("names", nargs=-1)
@json_option
def labels(names: tuple[str, ...], as_json: bool) -> None:
    """Add any NAMES to the workspace's labels, and list them all."""
    for name in names:
        create_label(name, Actor.system())
    known = [label.name for label in Label.objects.all()]
    if as_json:
        print_json(known)
    else:
        say("\n".join(known) or "There are no labels yet.")


COMMANDS = [labels]
