import sys
from typing import Any

import click

from common.cli import note, say
from common.errors import SparkError
from core.accounts.actor import Actor
from spark.cli.base import ID, HomeCommand, HomeGroup, json_option, print_json, print_table
from workflows.engine.sweeper import sweep
from workflows.handling import attention
from workflows.models import THROUGH, Run, Status
from workflows.output import RunOutput, StepOutput, steps_of
from workflows.runs import control, resuming

number_argument = click.argument("number", type=ID)


def _as_json(run: Run) -> dict[str, Any]:
    """A save's summary lists its emails, which would swamp a list of runs."""
    return RunOutput.of(run, summary=None).model_dump(exclude={"summary"})


def print_run(run: Run, as_json: bool) -> None:
    if as_json:
        print_json(_as_json(run))
        return
    for step in map(StepOutput.of, steps_of(run)):
        head = f"{step.path}. {step.name or step.action}: {step.status}"
        lines = [head + " (ignored)" * step.ignored, *step.log]
        lines += [step.error] * (step.error not in lines)
        say("\n  ".join(filter(None, lines)))
    say(f"Run {run.pk} of {run.name}: {run.status}.")
    if run.redone_by_id:
        say(f"It was redone by run {run.redone_by_id}.")


def wait_and_print(run: Run, as_json: bool) -> None:
    print_run(control.see_through(run), as_json)
    if run.status == Status.WAITING and not run.dry_run:
        note("It waits for a decision. `spark review` lists what waits.")
    elif run.status not in THROUGH:
        note(f"Error: {run.error or 'The run was cancelled.'}")
        sys.exit(1)


@click.command("runs", cls=HomeCommand)
@click.option("--limit", type=click.IntRange(1, 100_000), default=500, help="How many to show.")
@json_option
def list_runs(limit: int, as_json: bool) -> None:
    """List recent runs, newest first."""
    sweep()
    recent = Run.objects.visible_to(Actor.system()).worth_listing().order_by("-pk")
    if as_json:
        print_json([_as_json(run) for run in recent.prefetch_related("steps__log")[:limit]])
        return
    rows = [
        (each.pk, f"{each.created_at:%Y-%m-%d %H:%M:%S}", each.name, _status(each), each.error)
        for each in recent[:limit]
    ]
    print_table(["Run", "Created (UTC)", "Workflow", "Status", "Error"], rows)


def _status(run: Run) -> str:
    return f"redone by {run.redone_by_id}" if run.redone_by_id else run.status


@click.group("run", cls=HomeGroup)
def one_run() -> None:
    """Look at one run, or step in."""


@one_run.command()
@number_argument
@json_option
def show(number: int, as_json: bool) -> None:
    """Print a run's steps and log."""
    print_run(control.run_numbered(number, Actor.system()), as_json)


@one_run.command()
@number_argument
def cancel(number: int) -> None:
    """Stop a run. What it has saved stays."""
    run = control.run_numbered(number, Actor.system())
    control.cancel(run, Actor.system())
    say(f"Run {number}: {run.status}.")


@one_run.command()
@number_argument
@json_option
def resume(number: int, as_json: bool) -> None:
    """Go on from the step that failed or was interrupted, and wait."""
    run = control.run_numbered(number, Actor.system())
    wait_and_print(resuming.resume(run, Actor.system()) if run.finished else run, as_json)


@one_run.command()
@number_argument
@click.option("--send-again", is_flag=True, help="Go ahead although the run has sent email.")
@json_option
def again(number: int, send_again: bool, as_json: bool) -> None:
    """Run today's version on the same input, and wait."""
    run = control.run_numbered(number, Actor.system())
    try:
        new = resuming.run_again(run, Actor.system(), send_again=send_again)
    except resuming.WouldRepeat as error:
        raise SparkError(str(error).replace("set send_again", "add --send-again")) from None
    wait_and_print(new, as_json)


@one_run.command()
@number_argument
def dismiss(number: int) -> None:
    """Take a run's emails and files off Needs attention."""
    items = control.run_numbered(number, Actor.system()).handlings.all()
    say(f"Dismissed: {attention.dismiss(items, Actor.system())}.")


COMMANDS = [list_runs, one_run]
