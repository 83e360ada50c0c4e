import shlex
from typing import IO

import click

from common.cli import note, say
from common.errors import InvalidInput, SparkError
from core.accounts.actor import Actor
from spark.cli.base import HomeGroup, json_option, print_json, print_table
from spark.cli.runs import wait_and_print
from upkeep.reprocessing.service import first_recent_day
from workflows import triggers
from workflows.definitions import activation, editing, yaml_files
from workflows.definitions.validation import problems_of
from workflows.definitions.versions import definition_of, latest_versions, workflow_named
from workflows.handling.history import is_worth_reprocessing
from workflows.models import WorkflowState
from workflows.output import ListedWorkflowOutput
from workflows.runs.starting import start_by_hand


@click.group(cls=HomeGroup)
def workflow() -> None:
    """Keep workflows as files, and run them."""


@workflow.command()
@click.argument("file", type=click.File("rb"))
def apply(file: IO[bytes]) -> None:
    """Create or update the workflows in FILE, by name. All are applied, or none."""
    definitions = yaml_files.read_workflows(file.read(yaml_files.MAX_BYTES + 1))
    before = {each.workflow_id: each.number for each in latest_versions()}
    for each in editing.save_workflows(definitions, Actor.system()):
        say(f"{each.name}: version {each.version.number}, {each.state}")
        for problem in problems_of(definition_of(each), Actor.system()):
            note(f"  Before it can run: {problem}")
        was = before.get(each.pk, 0)
        day = first_recent_day(each, Actor.system()) if each.state == WorkflowState.ACTIVE else None
        if day and is_worth_reprocessing(each, was):
            command = f"spark reprocess {shlex.quote(each.name)} --from {day} --dry-run"
            note(f"  To see what it would change in recent files: {command}")


@workflow.command()
@click.argument("name")
def export(name: str) -> None:
    """Print a workflow as a file."""
    definition = definition_of(workflow_named(name))
    click.echo(yaml_files.write_workflow(definition).encode(), nl=False)


@workflow.command()
@click.argument("name")
@click.option(
    "--start",
    metavar="today|beginning|DAY",
    help="Where Save Emails starts, on the first activation. By default mail from before today "
    "is saved, and goes no further.",
)
def activate(name: str, start: str | None) -> None:
    """Check a workflow's steps, and let its trigger start it."""
    found = workflow_named(name)
    warnings = activation.activate(found, Actor.system(), start)
    say(f"{found.name} is active.")
    for warning in warnings:
        note(warning)


@workflow.command()
@click.argument("name")
def pause(name: str) -> None:
    """Stop a workflow from starting by itself."""
    editing.pause(workflow_named(name), Actor.system())
    say(f"{name} is paused.")


@workflow.command("list")
@json_option
def list_workflows(as_json: bool) -> None:
    """List the workflows."""
    found = map(ListedWorkflowOutput.of, latest_versions().order_by("workflow__name"))
    if as_json:
        print_json(list(found))
    else:
        print_table(["Workflow", "State"], [(each.name, each.state) for each in found])


@workflow.command()
@click.argument("name")
@click.option("--set", "settings", multiple=True, metavar="KEY=VALUE", help="Give a variable.")
@click.option("--dry-run", is_flag=True, help="Only say what each step would do.")
@json_option
def run(name: str, settings: tuple[str, ...], dry_run: bool, as_json: bool) -> None:
    """Run a workflow and wait for it, with or without a server."""
    if not all("=" in each for each in settings):
        raise InvalidInput("Write a variable as --set KEY=VALUE.")
    given = dict(each.split("=", 1) for each in settings)
    wait_and_print(
        start_by_hand(workflow_named(name), given, Actor.system(), dry_run=dry_run), as_json
    )


@workflow.command("webhook")
@click.argument("name")
@click.option("--rotate", is_flag=True, help="Make a new address. The old one stops working.")
def webhook_address(name: str, rotate: bool) -> None:
    """Print the secret address of a workflow's Webhook trigger."""
    found = workflow_named(name)
    if definition_of(found).trigger_type != triggers.WEBHOOK.name:
        raise SparkError(f"The trigger of {name} is not a webhook.")
    if rotate:
        triggers.rotate_address(found, Actor.system())
    say(triggers.address_of(found, Actor.system()))


COMMANDS = [workflow]
