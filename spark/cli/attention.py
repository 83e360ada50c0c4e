"""What needs attention, and what each workflow did with an email."""

import sys
from collections.abc import Callable
from typing import Any

import click

from common.cli import note, say
from common.errors import NotFound
from core.accounts.actor import Actor
from ingestion.attention import CAUSES, AttentionList, choose
from ingestion.sender_checks import review
from outbound.email.sent import sent_for
from outbound.models import SentState
from records.models import SavedEmail
from spark.cli.base import ID, HomeCommand, HomeGroup, json_option, print_json, print_table
from workflows.definitions.versions import workflow_named
from workflows.engine.sweeper import sweep
from workflows.handling import history
from workflows.handling.bulk import BulkResult
from workflows.handling.retrying import send_by_hand
from workflows.models import THROUGH
from workflows.output import BulkResultOutput, RunOutput
from workflows.runs import control

workflow_option = click.option("--workflow", metavar="NAME", help="Only this workflow's.")
cause_option = click.option(
    "--cause", type=click.Choice(list(map(str, CAUSES))), help="Only these."
)
email_argument = click.argument("id", type=ID)


def choosing(command: Callable[..., None]) -> Callable[..., None]:
    ids = click.argument("ids", nargs=-1)
    everything = click.option(
        "--all", "everything", is_flag=True, help="All, except after an edit or a restore."
    )
    return ids(workflow_option(cause_option(everything(json_option(command)))))


def _id_of(workflow: str | None) -> int | None:
    return None if workflow is None else workflow_named(workflow).pk


def _chosen(
    ids: tuple[str, ...], workflow: str | None, cause: str | None, everything: bool
) -> AttentionList:
    return choose(Actor.system(), ids, _id_of(workflow), cause or "", everything)


@click.command(cls=HomeCommand)
@workflow_option
@cause_option
@json_option
def unprocessed(workflow: str | None, cause: str | None, as_json: bool) -> None:
    """List the emails and files that need attention."""
    sweep()
    found = AttentionList(Actor.system(), _id_of(workflow), cause or "")
    if as_json:
        print_json(list(found))
    else:
        headings = ["ID", "Run", "Workflow", "Email", "Files", "Cause", "Reason"]
        rows = (
            (each.id, each.run or "", each.workflow, email, files, each.cause, each.reason)
            for each in found
            for files in [", ".join(each.file_names)]
            for email in [each.subject or (each.title if each.title != files else "")]
        )
        print_table(headings, rows)
    if count := sent_for(Actor.system(), SentState.UNCERTAIN).count():
        note(f"Sends that are uncertain: {count:,}. `spark sent` lists them.")


@click.command(cls=HomeCommand)
@choosing
def retry(as_json: bool, **choice: Any) -> None:
    """Do what was left undone, in today's version, and wait. IDS are from `spark unprocessed`."""
    _wait_and_report(_chosen(**choice).retry(), "retried", as_json)


@click.command(cls=HomeCommand)
@choosing
def dismiss(as_json: bool, **choice: Any) -> None:
    """Take items off the list. Their later steps will not run."""
    _wait_and_report(_chosen(**choice).dismiss(), "dismissed", as_json)


def _wait_and_report(result: BulkResult, verb: str, as_json: bool) -> None:
    try:
        ended = [control.see_through(run) for run in result.runs]
    except KeyboardInterrupt:
        for run in result.runs:  # Or they would start unasked with the next server.
            control.cancel(run, Actor.system())
        raise
    if as_json:
        print_json(
            BulkResultOutput.of(result, runs=[]).data | {"runs": [*map(RunOutput.of, ended)]}
        )
    else:
        say(f"{verb.capitalize()}: {result.count}.")
        for run in ended:
            say(f"Run {run.pk} of {run.name}: {run.status}.")
    failed = [run for run in ended if run.status not in THROUGH]
    errors = [f"Run {run.pk}: {run.error or 'It was cancelled.'}" for run in failed]
    errors += [f"{', '.join(ids)}: {reason}" for reason, ids in result.refused.items()]
    for error in errors:
        note(f"Error: {error}")
    if errors:
        sys.exit(1)


@click.group(cls=HomeGroup)
def email() -> None:
    """Follow one saved email, or step in. ID is its Record ID."""


def _email(id: int) -> SavedEmail:
    if found := SavedEmail.objects.visible_to(Actor.system()).filter(pk=id).first():
        return found
    raise NotFound(f"There is no saved email {id}. Give its Record ID.")


@email.command("workflows")
@email_argument
@json_option
def handled_by(id: int, as_json: bool) -> None:
    """Show what each workflow did with it."""
    found = history.history_of([_email(id).fingerprint], Actor.system())
    if as_json:
        print_json(found)
        return
    rows = [(e.workflow, e.file_name or "", e.state, e.run or "", e.reason) for e in found]
    print_table(["Workflow", "File", "State", "Run", "Reason"], rows)


@email.command("send-to")
@email_argument
@click.argument("workflow")
@json_option
def send_to(id: int, workflow: str, as_json: bool) -> None:
    """Hand it to WORKFLOW, whatever that one's filters and start, and wait."""
    started = send_by_hand(_email(id), workflow_named(workflow), Actor.system())
    _wait_and_report(BulkResult(1, started), "sent", as_json)


@email.command()
@email_argument
def release(id: int) -> None:
    """Let a held email go on. For held-7, ID is 7."""
    review.release(_email(id), Actor.system())
    say("Released. Its workflows go on while a server runs.")


@email.command()
@email_argument
def reject(id: int) -> None:
    """Keep a held email from every workflow, for good."""
    review.reject(_email(id), Actor.system())
    say("Rejected. No workflow will get it.")


COMMANDS = [unprocessed, retry, dismiss, email]
