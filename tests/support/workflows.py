"""Workflows in the test's own process, which stands in for the worker."""

from textwrap import dedent

from core import prepared
from tests.support.actors import SYSTEM, acting
from workflows.definitions import editing
from workflows.definitions.activation import BEFORE_ALL_MAIL
from workflows.definitions.yaml_files import read_workflows
from workflows.engine.runner import execute
from workflows.handling.attention import needing_attention, title_of
from workflows.handling.retrying import retry
from workflows.models import LogLine, Run
from workflows.runs.control import see_through
from workflows.runs.starting import start_by_hand
from workflows.tasks import tick


def apply(text, author=None, takes_old_mail=True):
    """Gives the last workflow in the text. Most tests' mail is dated long ago."""
    saved = editing.save_workflows(read_workflows(dedent(text).encode()), acting(author))
    for workflow in saved if takes_old_mail else ():
        editing.fix_start(workflow, BEFORE_ALL_MAIL)
        workflow.used_from = None  # So that an edit leaves none of it waiting either.
        workflow.save(update_fields=["used_from"])
    return saved[-1]


def activate(text, author=None, takes_old_mail=True):
    workflow = apply(text, author, takes_old_mail)
    editing.activate(workflow, SYSTEM)
    return workflow


def run(text, dry_run=False, **variables):
    return see_through(start_by_hand(apply(text), variables, SYSTEM, dry_run=dry_run))


def settle():
    """Do all that is due, and all that follows from it."""
    while True:
        tick()
        queued = prepared.fetch(
            lambda: Run.objects.filter(status="queued", retry_at=None).order_by("pk")
        )
        if not queued:
            return
        for each in queued:
            execute(each.pk)


def logged(run=None):
    lines = LogLine.objects.filter(step__action="log")
    return [line.message for line in (lines.filter(step__run=run) if run else lines)]


def stuck(run=None):
    """The titles of the emails and files that need attention."""
    items = needing_attention(SYSTEM)
    return sorted(map(title_of, items.filter(run=run) if run else items))


def retry_all(user=None):
    return [see_through(each) for each in retry(needing_attention(acting(user)), acting(user))]
