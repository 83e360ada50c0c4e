"""The events that tell how runs ended. No trigger listens for them."""

from core.events import raise_events
from core.models import Event
from workflows.models import POLL, Run, Status, Workflow

FAILED = "run.failed"
SUCCEEDED = "run.succeeded"
EMPTY = "run.empty"
CHECK_RECOVERED = "check.recovered"
OUTCOMES = (FAILED, SUCCEEDED, EMPTY, CHECK_RECOVERED)


def raise_outcome(run: Run) -> None:
    """The event holds all that there is to tell, since the run may be resumed or deleted."""
    if not (run.workflow_id and (kind := _outcome_of(run))):
        return
    payload = {
        "workflow": run.workflow_id,
        "run": run.pk,
        "check": run.trigger == POLL,
        "schedules": run.schedules,
        "error": run.error[:2000],
        "vaults": list(run.vaults.values_list("pk", flat=True)),
    }
    raise_events([Event(kind=kind, key=f"{run.pk}.{run.round}", payload=payload, pending=False)])


def _outcome_of(run: Run) -> str | None:
    if run.status == Status.CANCELLED:
        return None
    failed = run.status == Status.FAILED
    if run.trigger != POLL:
        return FAILED if failed else EMPTY if _is_empty(run) else SUCCEEDED
    was_otherwise = Workflow.objects.filter(pk=run.workflow_id or 0, check_failing=not failed)
    changed = was_otherwise.update(check_failing=failed)
    return FAILED if failed else CHECK_RECOVERED if changed else None


def _is_empty(run: Run) -> bool:
    """Whether the last table that it made, outside any branch or loop, has no rows."""
    steps = run.steps.exclude(path__contains=".").filter(passes_on=None)
    counts = [count for columns, count in steps.values_list("columns", "row_count") if columns]
    return counts[-1:] == [0]
