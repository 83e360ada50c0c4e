"""What waits for a decision, and deciding it."""

import sys
import time

import click

from common.cli import note, say
from core.accounts.actor import Actor
from spark import startup
from spark.cli.base import ID, HomeGroup, json_option, print_json, print_list, print_table
from tables.checks.output import ListedReviewOutput, ReviewOutput
from workflows.models import THROUGH, UNFINISHED, Review, Status
from workflows.reviews import continuing, deciding
from workflows.runs import control

id_argument = click.argument("id", type=ID)
note_option = click.option("--note", "why", default="", metavar="TEXT", help="Why.")


@click.group(cls=HomeGroup, invoke_without_command=True)
@json_option
@click.pass_context
def review(context: click.Context, as_json: bool) -> None:
    """List the files that wait for review or approval, or decide one."""
    if not context.invoked_subcommand:
        startup.start()
        continuing.carry_on()
        found = map(ListedReviewOutput.of, deciding.waiting_for(Actor.system()))
        print_list(found, ["id", "workflow", "name", "reason", "caution"], as_json)


@review.command()
@id_argument
@json_option
def show(id: int, as_json: bool) -> None:
    """Show what each rule found, and what was decided."""
    found = ReviewOutput.of(deciding.review_numbered(id, Actor.system()))
    if as_json:
        print_json(found)
        return
    say(f"Review {id} of {found.workflow}, {found.name}: {found.state}.")
    for line in filter(None, [found.reason, found.caution, found.note]):
        say(line)
    print_table(["Rule", "Outcome", "Detail"], ((e.rule, e.outcome, e.detail) for e in found.rules))
    print_table(["Row", "Problem"], ((e.row or "", e.problem) for e in found.findings))


@review.command()
@id_argument
@note_option
@json_option
def accept(id: int, why: str, as_json: bool) -> None:
    """Accept or approve it, carry the run on, and wait for that."""
    _decide(id, deciding.Decision(decision="accept", note=why), as_json)


@review.command()
@id_argument
@note_option
@json_option
def reject(id: int, why: str, as_json: bool) -> None:
    """Keep it from the later steps."""
    _decide(id, deciding.Decision(decision="reject", note=why), as_json)


@review.command()
@id_argument
@click.option(
    "--cell",
    "cells",
    type=(int, str, str),
    multiple=True,
    required=True,
    metavar="ROW COLUMN VALUE",
    help="ROW is as `spark review show` gives it. Repeatable.",
)
@note_option
@json_option
def correct(id: int, cells: tuple[tuple[int, str, str], ...], why: str, as_json: bool) -> None:
    """Put misread cells right, carry the run on, and wait for that."""
    new = [deciding.NewCell(row=row, column=column, value=value) for row, column, value in cells]
    _decide(id, deciding.Decision(decision="correct", note=why, cells=new), as_json)


def _decide(id: int, decision: deciding.Decision, as_json: bool) -> None:
    actor = Actor.system()
    decided = _settled(deciding.decide(deciding.review_numbered(id, actor), actor, decision))
    run = decided.continued_in and control.see_through(decided.continued_in)
    if as_json:
        print_json(ReviewOutput.of(decided))
    else:
        say(f"{decided.verb.capitalize()}: {decided.name}.")
        if run:
            say(f"Run {run.pk} of {run.name}: {run.status}.")
    if run and run.status == Status.WAITING:
        note("It waits for another decision. `spark review` lists it.")
    elif run and run.status not in THROUGH:
        note(f"Error: {run.error or 'The run was cancelled.'}")
        sys.exit(1)


def _settled(decided: Review) -> Review:
    """Another pass of its run may be under way, or left by a process that died."""
    while not decided.settled:
        if not (busy := decided.run.passes.filter(status__in=UNFINISHED).first()):
            time.sleep(0.1)
        else:
            control.see_through(busy)
        continuing.settle(decided.pk)
        decided.refresh_from_db()
    return decided


COMMANDS = [review]
