import sys
from typing import Any

import click

from common.cli import note, say
from common.text import counted
from core.accounts.actor import Actor
from spark.cli.base import ID, HomeCommand, json_option, print_json, print_list
from spark.cli.runs import number_argument, wait_and_print
from upkeep.reprocessing import service
from upkeep.reprocessing.choice import Choice
from upkeep.reprocessing.output import (
    OUTCOMES,
    ChangedRowOutput,
    ListedReprocessOutput,
    Report,
    ReprocessedFileOutput,
    ReprocessOutput,
)
from workflows.definitions.versions import workflow_named
from workflows.models import Status
from workflows.runs.control import see_through

ROWS_PRINTED = 20


@click.command(cls=HomeCommand)
@click.argument("workflow")
@click.option("--from", "first", metavar="DAY", help="The first day of arrival.")
@click.option("--to", "last", metavar="DAY", help="The last day of arrival.")
@click.option("--sender", "senders", multiple=True, help="An address or a domain. Repeatable.")
@click.option("--email", "emails", multiple=True, type=ID, metavar="ID", help="Repeatable.")
@click.option("--file", "files", multiple=True, type=ID, metavar="ID", help="Repeatable.")
@click.option("--dry-run", is_flag=True, help="Only show what would change.")
@click.option("--send", is_flag=True, help="Also send, copy and change mail, for each one again.")
@json_option
def reprocess(workflow: str, dry_run: bool, send: bool, as_json: bool, **chosen: Any) -> None:
    """Put stored mail through today's version of WORKFLOW, and wait for it."""
    actor, choice = Actor.system(), Choice(**chosen)
    started = service.start(workflow_named(workflow), choice, actor, dry_run=dry_run, send=send)
    run = see_through(started.run)
    _print(Report(started, actor).output(), as_json)
    if run.status != Status.SUCCEEDED:
        note(f"Error: {run.error or 'The run was cancelled.'}")
        sys.exit(1)


def _print(output: ReprocessOutput, as_json: bool) -> None:
    if as_json:
        print_json(output)
        return
    for file in output.files:
        say(_line(file))
        for row in file.rows[:ROWS_PRINTED]:
            say(f"  {_row(row)}")
        if file.rows and (more := file.not_shown + len(file.rows[ROWS_PRINTED:])):
            say(f"  ... and {counted(more, 'more row')}")
    total = f"{counted(output.items, 'item')}: {_counts(output) or 'no row differs'}."
    if output.dry_run:
        say(f"Preview of {total} Nothing has been changed.")
    else:
        say(f"Reprocess {output.id} of {total} To undo it: spark undo-reprocess {output.id}")


def _line(file: ReprocessedFileOutput) -> str:
    place = f" in {file.table}" * bool(file.table)
    head = f"{file.arrived:%Y-%m-%d} {file.name}: {OUTCOMES[file.outcome].lower()}{place}"
    head += f" ({counts})" if (counts := _counts(file)) else ""
    return f"{head}. {file.reason}".strip()


def _counts(of: ReprocessedFileOutput | ReprocessOutput) -> str:
    parts = [
        of.added and f"{counted(of.added, 'row')} added",
        of.removed and f"{counted(of.removed, 'row')} removed",
        of.changed
        and f"{counted(of.changed_cells, 'cell')} changed in {counted(of.changed, 'row')}",
    ]
    return ", ".join(each for each in parts if each)


def _row(row: ChangedRowOutput) -> str:
    cells = (
        f"{e.column} {e.before or '(empty)'} -> {e.after or '(empty)'}"
        if row.change == "changed"
        else f"{e.column} {e.after or e.before}"
        for e in row.cells
    )
    return f"Row {row.row} ({row.key}) {row.change}: {', '.join(cells)}"


@click.command(cls=HomeCommand)
@click.argument("number", type=ID, required=False)
@json_option
def reprocesses(number: int | None, as_json: bool) -> None:
    """List the reprocesses, latest first, or show what one has changed."""
    actor = Actor.system()
    if number:
        _print(Report(service.reprocess_numbered(number, actor), actor).output(), as_json)
        return
    found = map(ListedReprocessOutput.of, service.reprocesses_for(actor))
    print_list(found, ["id", "created_at", "workflow", "version", "status"], as_json)


@click.command("undo-reprocess", cls=HomeCommand)
@number_argument
@json_option
def undo_reprocess(number: int, as_json: bool) -> None:
    """Bring back every load that a reprocess has replaced, and wait for it."""
    actor = Actor.system()
    wait_and_print(service.undo(service.reprocess_numbered(number, actor), actor), as_json)


COMMANDS = [reprocess, reprocesses, undo_reprocess]
