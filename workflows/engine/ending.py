"""What follows from the end of a run, written in the transaction that ends it."""

import logging
from datetime import datetime
from enum import StrEnum

from django.db import transaction
from django.db.models import Q, QuerySet
from django.urls import reverse
from django.utils import timezone

from core import prepared
from core.background import wake_triggers
from core.events import Alert, EventKind, raise_events
from core.logs import fields
from core.models import Event
from workflows.definitions.schema import Definition
from workflows.engine.last_success import left_no_mail
from workflows.handling.settling import settle
from workflows.models import (
    POLL,
    THROUGH,
    Handling,
    Run,
    Status,
    StepRun,
    Workflow,
    WorkflowState,
)
from workflows.registry import ACTIONS, Start
from workflows.reviews.standing import follow_outcome, open_reviews
from workflows.runs.starting import start_workflow

# The events that tell how runs ended. No trigger listens for them.

WITHHELD = "The run used a vault that is closed to you. One of its members can see the details."


def _alert(event: Event) -> Alert | None:
    facts = event.payload
    if not (workflow := Workflow.objects.filter(pk=facts["workflow"]).first()):
        return None
    title = f"{workflow.name} {'failed to check for mail' if facts['check'] else WORDS[event.kind]}"
    data = {"workflow": workflow.name}
    return Alert(
        title,
        facts["error"],
        reverse("run-detail", args=[facts["run"]]),
        facts["vaults"],
        data | {"run": facts["run"]},
        outline=Alert(title, WITHHELD, reverse("workflow-detail", args=[workflow.pk]), (), data),
    )


FAILED = EventKind("run.failed", "A workflow fails or recovers", _alert)
SUCCEEDED = EventKind("run.succeeded", "A workflow succeeds", _alert)
EMPTY = EventKind("run.empty", "A workflow has an empty result", _alert)
WORDS: dict[str, str] = {FAILED: "failed", SUCCEEDED: "succeeded", EMPTY: "had an empty result"}
# Only those who were told of the failure hear of it.
CHECK_RECOVERED = "check.recovered"
OUTCOMES = (FAILED, SUCCEEDED, EMPTY, CHECK_RECOVERED)


def raise_outcome(run: Run) -> None:
    """The event holds all that there is to tell, since the run may be resumed or deleted."""
    if run.is_quiet or not (run.workflow_id and (kind := _outcome_of(run))):
        return
    payload = {
        "workflow": run.workflow_id,
        "run": run.pk,
        "check": run.trigger == POLL,
        "schedules": run.schedules,
        "error": run.error[:2000],
        "vaults": [vault.pk for vault in run.used_vaults()],
    }
    raise_events([Event(kind=kind, key=f"{run.pk}.{run.round}", payload=payload, pending=False)])


def _outcome_of(run: Run) -> str | None:
    if run.status in (Status.CANCELLED, Status.WAITING):
        return None
    failed = run.status == Status.FAILED
    if run.trigger != POLL:
        return FAILED if failed else EMPTY if _is_empty(run) else SUCCEEDED
    was_otherwise = Workflow.objects.filter(pk=run.workflow_id or 0, check_failing=not failed)
    changed = was_otherwise.update(check_failing=failed)
    return FAILED if failed else CHECK_RECOVERED if changed else None


def _is_empty(run: Run) -> bool:
    """Whether the last table that it made, outside any branch or loop, has no rows."""
    made = prepared.fetch(
        lambda pk: (
            StepRun.objects.filter(run=pk, passes_on=None)
            .exclude(path__contains=".")
            .values_list("columns", "row_count")
        ),
        run.pk,
    )
    counts = [count for columns, count in made if columns]
    return counts[-1:] == [0]


logger = logging.getLogger(__name__)

SCHEDULE = "schedule"


class _Stamp(StrEnum):
    SUCCESS = "last_success_at"
    POLL = "polled_at"


def end(
    run: Run,
    status: Status,
    error: str = "",
    *,
    partial: bool = False,
    cause: str = Handling.Cause.FAILED,
    walked: Definition | None = None,
) -> None:
    """The caller holds the lock on the run's row. `cause` is why its items may need attention.

    `walked` is its definition, if its worker ends it.
    """
    run.status, run.error, run.partial = status, error, partial
    run.lease_until, run.retry_at, run.finished_at = None, None, timezone.now()
    prepared.save(run, "status", "error", "partial", "lease_until", "retry_at", "finished_at")
    tell_actions(run)
    seconds = (run.finished_at - (run.started_at or run.finished_at)).total_seconds()
    details = fields(run=run.pk, status=status, seconds=round(seconds, 3))
    transaction.on_commit(lambda: logger.info("Run ended", extra=details))
    cut_short = status == Status.CANCELLED
    if status not in THROUGH:
        running = run.steps.filter(status=Status.RUNNING)
        cut_short |= bool(running.update(status=status, finished_at=run.finished_at))
    if run.dry_run or not run.of_workflow:
        return
    raise_outcome(run)
    if run.trigger == POLL:
        _end_poll(run)
        return
    if run.follows_id or run.reprocessing_id or status != Status.SUCCEEDED:
        had = list(run.handlings.filter(state=Handling.State.RUNNING, started=True))
        settle(run, cause, keeps_waiting=not cut_short)
        open_reviews(run, had, cut_short=cut_short)
        follow_outcome(run)
    else:
        settle(run, cause)
    if walked and status in THROUGH and not run.decision and left_no_mail(run, walked):
        _stamp(run, _Stamp.SUCCESS)
    if run.trigger == SCHEDULE and status != Status.CANCELLED:
        _catch_up(run)


def tell_actions(run: Run) -> None:
    """That it has been taken from its worker."""
    for action in ACTIONS.values() if run.did_work or run.reprocessing_id else ():
        action.on_stop(run)


def _stamp(run: Run, field: _Stamp) -> None:
    def earlier(pk: int, field: _Stamp, at: datetime | None) -> QuerySet[Workflow]:
        return Workflow.objects.filter(Q((f"{field}__lt", at)) | Q((f"{field}", None)), pk=pk)

    if not run.reprocessing_id:
        at = run.started_at
        prepared.update(earlier, run.workflow_id or 0, field, at, **{f"{field}": at})


def _end_poll(run: Run) -> None:
    wake_triggers()  # More may have come while it ran.
    if run.status == Status.SUCCEEDED:
        _stamp(run, _Stamp.POLL)
        Run.objects.filter(pk=run.pk, did_work=False).delete()


def _catch_up(run: Run) -> None:
    workflow = run.workflow
    if run.round or not workflow or workflow.state != WorkflowState.ACTIVE:
        return
    if any(step.result.get("behind") for step in run.steps.all()):
        start, due = Start(run.variables), run.schedules
        start_workflow(
            workflow,
            trigger=SCHEDULE,
            start=start,
            zone=run.zone,
            schedules=due,
            actor=workflow.version.actor,
        )
