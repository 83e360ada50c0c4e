"""What follows from the end of a run, written in the transaction that ends it."""

import logging

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from core.logs import fields
from core.wake import wake_triggers
from workflows.engine.outcomes import raise_outcome
from workflows.handling.settling import settle
from workflows.models import (
    POLL,
    Handling,
    Run,
    Status,
    StepRun,
    Workflow,
    WorkflowState,
)
from workflows.registry import ACTIONS, Start
from workflows.starting import start_workflow

logger = logging.getLogger(__name__)

SCHEDULE = "schedule"


def end(
    run: Run,
    status: Status,
    error: str = "",
    *,
    partial: bool = False,
    cause: str = Handling.Cause.FAILED,
) -> None:
    """The caller holds the lock on the run's row. `cause` is why its items may need attention."""
    run.status, run.error, run.partial = status, error, partial
    run.lease_until, run.retry_at, run.finished_at = None, None, timezone.now()
    run.save(update_fields=["status", "error", "partial", "lease_until", "retry_at", "finished_at"])
    seconds = (run.finished_at - (run.started_at or run.finished_at)).total_seconds()
    details = fields(run=run.pk, status=status, seconds=round(seconds, 3))
    transaction.on_commit(lambda: logger.info("Run ended", extra=details))
    if status != Status.SUCCEEDED:
        run.steps.filter(status=Status.RUNNING).update(status=status, finished_at=run.finished_at)
    if run.dry_run or not run.of_workflow:
        return
    raise_outcome(run)
    if run.trigger == POLL:
        _end_poll(run)
        return
    settle(run, cause)
    # Or a filter that starts at the last successful run would pass over what was left.
    if status == Status.SUCCEEDED and not any(
        step.error or step.result.get("unfinished") for step in _bringing_in(run)
    ):
        _stamp(run, "last_success_at")
    if run.trigger == SCHEDULE and status != Status.CANCELLED:
        _catch_up(run)


def _bringing_in(run: Run) -> QuerySet[StepRun]:
    return run.steps.filter(action__in=[name for name, each in ACTIONS.items() if each.brings_in])


def _stamp(run: Run, field: str) -> None:
    earlier = Q(**{f"{field}__lt": run.started_at}) | Q(**{field: None})
    Workflow.objects.filter(earlier, pk=run.workflow_id or 0).update(**{field: run.started_at})


def _end_poll(run: Run) -> None:
    wake_triggers()  # More may have come while it ran.
    if run.status == Status.SUCCEEDED:
        _stamp(run, "polled_at")
        Run.objects.filter(pk=run.pk, did_work=False).delete()


def _catch_up(run: Run) -> None:
    workflow = run.workflow
    if run.round or not workflow or workflow.state != WorkflowState.ACTIVE:
        return
    if any(step.result.get("behind") for step in run.steps.all()):
        start, due = Start(run.variables), run.schedules
        start_workflow(workflow, trigger=SCHEDULE, start=start, zone=run.zone, schedules=due)
