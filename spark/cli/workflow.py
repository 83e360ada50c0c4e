import sys
from typing import IO

import click
from django.db import transaction

from spark.cli.base import HomeCommand, HomeGroup, json_option
from spark.cli.output import note, print_json, print_table, say
from workflows import editing, workflow_files
from workflows.engine.sweeper import sweep
from workflows.models import Run, Status, Workflow
from workflows.runs import describe, see_through, start_workflow


@click.group(cls=HomeGroup)
def workflow() -> None:
    """Keep workflows as files, and run them."""


@workflow.command()
@click.argument("file", type=click.File("rb"))
def apply(file: IO[bytes]) -> None:
    """Create or update the workflows in FILE, by name. All are applied, or none."""
    definitions = workflow_files.read_workflows(file.read(workflow_files.MAX_BYTES + 1))
    with transaction.atomic():
        saved = [editing.save_workflow(definition) for definition in definitions]
    for each in saved:
        say(f"{each.name}: version {each.version.number}, {each.state}")


@workflow.command()
@click.argument("name")
def export(name: str) -> None:
    """Print a workflow as a file."""
    definition = editing.definition_of(editing.workflow_named(name))
    click.echo(workflow_files.write_workflow(definition).encode(), nl=False)


@workflow.command()
@click.argument("name")
def activate(name: str) -> None:
    """Check a workflow's steps, and let its trigger start it."""
    editing.activate(editing.workflow_named(name))
    say(f"{name} is active.")


@workflow.command()
@click.argument("name")
def pause(name: str) -> None:
    """Stop a workflow from starting by itself."""
    editing.pause(editing.workflow_named(name))
    say(f"{name} is paused.")


@workflow.command("list")
@json_option
def list_workflows(as_json: bool) -> None:
    """List the workflows."""
    found = list(Workflow.objects.order_by("name").values("name", "state"))
    if as_json:
        print_json(found)
    else:
        print_table(["Workflow", "State"], [(each["name"], each["state"]) for each in found])


@workflow.command()
@click.argument("name")
@click.option("--dry-run", is_flag=True, help="Only say what each step would do.")
@json_option
def run(name: str, dry_run: bool, as_json: bool) -> None:
    """Run a workflow and wait for it, with or without a server."""
    ended = describe(see_through(start_workflow(editing.workflow_named(name), dry_run=dry_run)))
    if as_json:
        print_json(ended)
    else:
        for step in ended["steps"]:
            say("\n  ".join([f"{step['path']}. {step['action']}: {step['status']}", *step["log"]]))
        say(f"Run {ended['id']} of {name} {ended['status']}.")
    if ended["status"] != Status.SUCCEEDED:
        note(f"Error: {ended['error'] or 'The run was cancelled.'}")
        sys.exit(1)


@click.command(cls=HomeCommand)
@click.option("--limit", type=click.IntRange(1, 100_000), default=500, help="How many to show.")
@json_option
def runs(limit: int, as_json: bool) -> None:
    """List recent runs, newest first."""
    sweep()
    recent = Run.objects.visible_to(None).order_by("-pk")
    if as_json:
        print_json([describe(each) for each in recent.prefetch_related("steps__log")[:limit]])
        return
    rows = [
        (each.pk, f"{each.created_at:%Y-%m-%d %H:%M:%S}", each.name, each.status, each.error)
        for each in recent[:limit]
    ]
    print_table(["Run", "Created (UTC)", "Workflow", "Status", "Error"], rows)


COMMANDS = [workflow, runs]
