import logging
from contextlib import suppress

from django.db import OperationalError
from django.utils import timezone
from pydantic import ValidationError

from core.errors import SparkError, invalid
from workflows.definition import Definition, StepDefinition
from workflows.engine.leases import Lease, LeaseLost
from workflows.engine.step import Step, Watcher
from workflows.models import Status, StepRun
from workflows.registry import ACTIONS

logger = logging.getLogger(__name__)


def execute(run_id: int, watcher: Watcher | None = None) -> None:
    """Do a queued run, from where its last attempt stopped. Any other run is left alone."""
    lease = Lease.claim(run_id)
    if lease is None:
        return
    with suppress(LeaseLost), lease.kept_alive():
        errors = []
        for number, step in enumerate(Definition.model_validate(lease.run.definition).steps, 1):
            record = _run_step(lease, step, str(number), watcher)
            if record.error:
                errors.append(record.error)
            if record.status == Status.FAILED:
                break
        lease.finish(Status.FAILED if errors else Status.SUCCEEDED, " ".join(errors))


def _run_step(lease: Lease, step: StepDefinition, path: str, watcher: Watcher | None) -> StepRun:
    with lease.transaction():
        record, _ = lease.run.steps.get_or_create(path=path, defaults={"action": step.action})
    if record.status != Status.RUNNING:
        return record
    try:
        action = ACTIONS[step.action]
        action.perform(action.settings.model_validate(step.settings), Step(lease, record, watcher))
        record.status = Status.SUCCEEDED
    except OperationalError:
        raise  # The database is down or full. The lease runs out, and the run is tried again.
    except Exception as error:
        record.status, record.error = Status.FAILED, _explained(error, lease.run.pk)
    record.finished_at = timezone.now()
    with lease.transaction():
        record.save(update_fields=["status", "error", "finished_at"])
    return record


def _explained(error: Exception, run_id: int) -> str:
    if isinstance(error, ValidationError):
        return str(invalid(error))
    if isinstance(error, SparkError):
        return str(error)
    logger.exception("Run %s met an unexpected error.", run_id)
    return f"SPARK met an unexpected error ({type(error).__name__}). Its log has the details."
