import click

from core.errors import SparkError
from monitoring.models import Reconciliation, Standing
from monitoring.reconciliation.action import RECONCILE, ReconcileSettings, headline
from spark.cli.base import HomeCommand, json_option
from spark.cli.options import acting_user, as_option
from spark.cli.output import note, print_json, print_table, say
from workflows.runs import run_action

ROWS_SHOWN = 100


@click.command(cls=HomeCommand)
@click.argument("mailbox")
@as_option
@json_option
def reconcile(mailbox: str, acting: str | None, as_json: bool) -> None:
    """Account for every message in MAILBOX, and queue those that a workflow missed."""
    run = run_action(RECONCILE, ReconcileSettings(mailbox=mailbox), user=acting_user(acting))
    if not (report := Reconciliation.objects.filter(run=run).first()):
        raise SparkError(run.error or "The run was cancelled.")
    if as_json:
        print_json(report.as_dict())
    else:
        _print(report)
    for name in sorted({name for each in report.messages for name in each["queued_for"]}):
        note(f"Messages are queued for the workflow {name!r}, whose next run saves them.")
    for problem in report.problems:
        note(problem)


def _print(report: Reconciliation) -> None:
    columns = ["standing", "folder", "received", "sender", "subject"]
    pressing = [each for each in report.messages if each["standing"] != Standing.LEFT_OUT]
    print_table(
        [name.capitalize() for name in columns],
        [[each[name] or "" for name in columns] for each in pressing[:ROWS_SHOWN]],
    )
    print_table(
        ["Messages", "Standing", "Filter or reason"],
        [[str(each["count"]), each["standing"], each["reason"]] for each in report.reasons],
    )
    say(headline(report))


COMMANDS = [reconcile]
