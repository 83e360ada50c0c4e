"""Workflows in the test's own process, which stands in for the worker."""

from textwrap import dedent

from workflows import editing
from workflows.engine.runner import execute
from workflows.models import LogLine, Run
from workflows.runs import see_through
from workflows.starting import start_by_hand
from workflows.tasks import tick
from workflows.workflow_files import read_workflows


def apply(text, author=None):
    """Gives the last workflow in the text."""
    return editing.save_workflows(read_workflows(dedent(text).encode()), author)[-1]


def activate(text, author=None):
    workflow = apply(text, author)
    editing.activate(workflow)
    return workflow


def run(text, dry_run=False, **variables):
    return see_through(start_by_hand(apply(text), variables, dry_run=dry_run))


def settle():
    """Do all that is due, and all that follows from it."""
    while True:
        tick()
        queued = list(Run.objects.filter(status="queued", retry_at=None).order_by("pk"))
        if not queued:
            return
        for each in queued:
            execute(each.pk)


def logged(run=None):
    lines = LogLine.objects.filter(step__action="log")
    return [line.message for line in (lines.filter(step__run=run) if run else lines)]
