"""Finding runs, waiting for them, and stepping in."""

import time
from collections.abc import Sequence
from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet

from common.errors import SparkError, Withheld
from common.schema import Schema
from core import background
from core.accounts import audit
from core.accounts.actor import Actor
from core.web import slots
from workflows.access import require_to_step_in
from workflows.engine.ending import end
from workflows.engine.runner import execute
from workflows.engine.step import Watcher
from workflows.engine.sweeper import sweep
from workflows.models import DIRECT, Run, Status
from workflows.registry import Action
from workflows.runs.starting import TRIAL, start_action

PARTLY_FAILED, REDONE = "partly_failed", "redone"
LONGEST_WAIT = 30  # Seconds. Whoever waits holds one of the web server's threads.
# Whoever looks for failures wants the partial ones too.
STATES = {status: Q(status=status) for status in Status.values} | {
    PARTLY_FAILED: Q(partial=True),
    REDONE: Q(redone_by__isnull=False),
}


def state_of(run: Run) -> str:
    """Its status, except that a run which lost only some items, or was redone, is told apart."""
    return REDONE if run.redone_by_id else PARTLY_FAILED if run.partial else run.status


def runs_for(actor: Actor, workflow: int | None = None, state: str = "") -> QuerySet[Run]:
    """Newest first, without the previews of a single step or of a draft."""
    found = Run.objects.visible_to(actor).worth_listing()
    found = found.exclude(trigger__in=[DIRECT, TRIAL], dry_run=True)
    if workflow is not None:
        found = found.filter(workflow=workflow)
    return found.filter(STATES.get(state, Q())).order_by("-pk")


def run_action(
    action: Action[Any],
    settings: Schema,
    *,
    dry_run: bool = False,
    actor: Actor,
    watcher: Watcher | None = None,
) -> Run:
    """Run one step in this process, outside any workflow."""
    return see_through(start_action(action, settings, dry_run=dry_run, actor=actor), watcher)


def see_through(run: Run, watcher: Watcher | None = None) -> Run:
    """Wait for a run to end. While no worker serves its queue, this process does the work."""
    try:
        while not run.finished:
            if not (queue := run.queue) or f"worker:{queue}" not in background.alive():
                sweep()
                execute(run.pk, watcher)
            run.refresh_from_db()
            if not run.finished and run.queue == queue:
                time.sleep(0.1)
    except KeyboardInterrupt:
        cancel(run, run.actor)
        raise
    return run


def wait_for(run: Run, seconds: float) -> Run:
    """Until a worker has ended it, or for that long."""
    patience = time.monotonic() + seconds
    run.refresh_from_db()
    while not run.finished and (left := patience - time.monotonic()) > 0:
        slots.pause(left)
        run.refresh_from_db()
    return run


def wait_for_all(runs: Sequence[Run], seconds: float) -> None:
    patience = time.monotonic() + seconds
    for run in runs:
        if (left := patience - time.monotonic()) > 0:
            wait_for(run, left)


def run_numbered(number: int, actor: Actor) -> Run:
    if run := Run.objects.visible_to(actor).filter(pk=number).first():
        return run
    raise SparkError(f"There is no run {number}. `spark runs` lists them.")


def require_still_visible(run: Run, actor: Actor) -> None:
    if not Run.objects.visible_to(actor).filter(pk=run.pk).exists():
        raise Withheld(f"Run {run.pk} has gone on, into a vault that is closed to you.")


def locked_run(run: Run) -> Run:
    run.refresh_from_db(from_queryset=Run.objects.select_for_update(no_key=True))
    return run


def audit_run(action: str, run: Run, actor: Actor) -> None:
    audit.record(actor, action, run, private=run.vaults.filter(owner__isnull=False).exists())


@transaction.atomic
def cancel(run: Run, actor: Actor) -> None:
    """What it has committed stays. Its worker stops at its next write."""
    require_to_step_in(actor, run)
    if not locked_run(run).finished:
        end(run, Status.CANCELLED)
        audit_run("Cancelled a run", run, actor)
