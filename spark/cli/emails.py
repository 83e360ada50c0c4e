import json
import sys
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import Any

import click

from common.cli import given, note, options_from, say
from common.errors import InvalidInput, SparkError
from common.schema import Schema
from core.accounts.actor import Actor
from ingestion.actions.save_emails import IMPORT_EMAILS, SAVE_ALL_EMAILS, SAVE_EMAILS
from ingestion.mailbox import address
from ingestion.mailbox.setup import create_workflow
from ingestion.saving.settings import SaveEmailsSettings, SaveOptions
from ingestion.saving.summary import emails_of, outline_of
from spark.cli.base import (
    HomeCommand,
    actor_named,
    as_option,
    json_option,
    print_json,
    print_table,
    progress_bar,
)
from workflows.models import Run, StepRun
from workflows.registry import Action
from workflows.runs.control import run_action

ROWS_SHOWN = 100

FILTER_FLAGS = {"sender": "from"}

dry_run_option = click.option("--dry-run", is_flag=True, help="Only say what would be saved.")
trigger_option = click.option("--trigger", is_flag=True, help="Let a backfill start workflows.")


@click.command(cls=HomeCommand)
@click.argument(
    "change", type=click.Choice(["on", "off", "rotate", "create-workflow"]), required=False
)
@json_option
def mailbox(change: str | None, as_json: bool) -> None:
    """Show the workspace's Mailbox, turn it on or off, or give it a new address."""
    if change == "create-workflow":
        name = create_workflow(Actor.system()).name
        note(f"To save the Mailbox's mail on a schedule, run `spark workflow activate {name!r}`.")
    elif change:
        {"on": address.turn_on, "off": address.turn_off, "rotate": address.rotate}[change](
            Actor.system()
        )
    own = address.workspace_mailbox()
    if as_json:
        print_json({"address": address.address_of(own) or None, "on": own.on})
    elif own.on:
        say(f"The Mailbox is on: {address.address_of(own)}")
    else:
        say("The Mailbox is off. Turn it on with `spark mailbox on`.")


@click.command("save-emails", cls=HomeCommand)
@click.argument("mailbox")
@options_from(SaveEmailsSettings, skip=["mailbox"], labels="label", **FILTER_FLAGS)
@click.option("--all", "save_all", is_flag=True, help="Save All Emails: no caps.")
@trigger_option
@dry_run_option
@as_option
@json_option
def save_emails(
    save_all: bool, trigger: bool, dry_run: bool, acting: str | None, as_json: bool, **options: Any
) -> None:
    """Save the emails of MAILBOX: a connection's name, or `workspace`."""
    if save_all and options["max_emails"]:
        raise InvalidInput("--all has no cap. Leave out either it or --max-emails.")
    action: Action[Any] = SAVE_ALL_EMAILS if save_all else SAVE_EMAILS
    if save_all:
        options["trigger_workflows"] = trigger
    _save(action, action.settings(**given(options)), dry_run, as_json, actor_named(acting))


@click.command("import", cls=HomeCommand)
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--data-object", help="Where records go. Default: Emails - Import.")
@options_from(SaveOptions, skip=["data_object"], labels="label")
@trigger_option
@dry_run_option
@json_option
def import_emails(
    paths: tuple[Path, ...], trigger: bool, dry_run: bool, as_json: bool, **options: Any
) -> None:
    """Save .eml files, mbox files, Maildirs and folders of them."""
    if pipe := next((path for path in paths if not (path.is_file() or path.is_dir())), None):
        raise InvalidInput(f"{pipe} is a pipe or a device. Save the mail to a file first.")
    options |= {"paths": [path.resolve().as_uri() for path in paths], "trigger_workflows": trigger}
    _save(
        IMPORT_EMAILS,
        IMPORT_EMAILS.settings.model_validate(given(options)),
        dry_run,
        as_json,
        Actor.system(),
    )


def _save(
    action: Action[Any], settings: Schema, dry_run: bool, as_json: bool, actor: Actor
) -> None:
    with nullcontext() if action is SAVE_EMAILS else progress_bar(action.label) as watcher:
        run = run_action(action, settings, dry_run=dry_run, actor=actor, watcher=watcher)
    try:
        _print_save(run, as_json)
    finally:
        if dry_run:
            run.delete()


def _print_save(run: Run, as_json: bool) -> None:
    step = run.steps.get()
    for line in step.log.filter(level="debug"):
        note(line)
    if not step.result:
        raise SparkError(run.error or "The run was cancelled.")
    summary = outline_of(step)
    if as_json:
        _print_as_json(summary, step)
    else:
        _print_emails(step)
        say(summary["headline"])
    for message in summary["notes"]:
        note(message)
    if summary["failed"]:
        sys.exit(1)


def _print_as_json(summary: dict[str, Any], step: StepRun) -> None:
    """An email at a time, since a backfill may have saved millions."""
    sys.stdout.write(json.dumps(summary).removesuffix("}") + ', "emails": [')
    for place, email in enumerate(emails_of(step)):
        sys.stdout.write(", " * bool(place) + json.dumps(email))
    print("]}", flush=True)


def _print_emails(step: StepRun) -> None:
    rows = [
        (email["received"], email["from"], email["subject"], ", ".join(email["attachments"]))
        for email in islice(emails_of(step), ROWS_SHOWN)
    ]
    print_table(["Received", "From", "Subject", "Attachments"], rows)
    if step.row_count > ROWS_SHOWN:
        say(f"... and {step.row_count - ROWS_SHOWN:,} more.")


COMMANDS = [mailbox, save_emails, import_emails]
