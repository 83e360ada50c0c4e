import logging
import random
from contextlib import suppress
from datetime import timedelta

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from common.errors import SparkError
from core import prepared
from core.accounts.actor import Actor
from core.logs import fields, naming_run
from core.models import User
from workflows.definitions.schema import Definition
from workflows.definitions.validation import TRIGGER
from workflows.definitions.variables import values_for
from workflows.engine import leases, sweeper
from workflows.engine.ending import end
from workflows.engine.flow import Flow, RetryLater
from workflows.engine.leases import Lease, LeaseLost, reserve
from workflows.engine.second_pass import refit
from workflows.engine.step import Ending, Scope, Watcher
from workflows.models import TRIGGER_PATH, Run, Status
from workflows.runs.starting import close_like_its_files, days_for
from workflows.table import Table

logger = logging.getLogger(__name__)


def _suspect(pk: int) -> QuerySet[Run]:
    return Run.objects.filter(pk=pk, status=Status.QUEUED, stalls__gte=sweeper.SUSPECT_AFTER)


def execute_on_worker(run_id: int) -> None:
    """A worker's threads die together, so a run that may be the cause gets a process to itself."""
    if leases.asked.is_set():
        leases.pass_up(run_id)
    elif not (run := prepared.first(_suspect, run_id)):
        execute(run_id)
    elif reservation := reserve(run):
        with reservation:
            status = leases.run_process([*settings.EXECUTE_COMMAND, str(run_id)])
        # Only a signal is the run's doing. It also exits with an error if the database is down.
        if status < 0:
            sweeper.died_alone(run_id, attempt=run.attempt + 1)


def execute(run_id: int, watcher: Watcher | None = None) -> None:
    """Do a queued run, from where its last attempt stopped. Any other run is left alone."""
    lease = Lease.claim(run_id)
    if lease is None:
        return
    with (
        naming_run(run_id),
        leases.handing_back(lease),
        suppress(LeaseLost, RetryLater),
        lease.kept_alive(),
    ):
        run = lease.run
        details = fields(trigger=run.trigger, queue=run.queue, attempt=run.attempt)
        logger.info("Run started", extra=details)
        flow = Flow(lease, watcher)
        stopped_by = _walk(flow).error
        error = stopped_by or " ".join(flow.item_failures)
        with lease.transaction():
            status = Status.FAILED if error else Status.WAITING if flow.waits else Status.SUCCEEDED
            partial = bool(error and not stopped_by)
            end(run, status, error, partial=partial, walked=flow.definition)


def _walk(flow: Flow) -> Ending:
    run, definition = flow.run, flow.definition
    _wait_for_other_passes(flow)
    own = (run.workflow_id,) if run.workflow_id else ()
    callers = tuple(map(Actor.of, User.objects.filter(pk__in=run.callers) if run.callers else ()))
    user = run.actor if run.user_id else None
    scope = Scope(run.name, {}, own, user=user, authors=_other_author(run), callers=callers)
    try:
        _fill_in_defaults(flow, definition)
        # What it was handed, or read before it waited, is not looked up again.
        for vault in run.used_vaults() if user or scope.authors or callers else ():
            scope.require_open(vault)
        refit(flow.lease, definition)
    except SparkError as error:
        return Ending(Table(), str(error))
    table = Table(run.step_at(TRIGGER_PATH))
    scope.variables, scope.named = run.variables, {TRIGGER: table}
    return flow.run_steps(definition.steps, "", table, scope)


def _other_author(run: Run) -> tuple[Actor, ...]:
    """Whoever presses Run lends the author no access. A later Save of the same steps does."""
    if not (run.workflow and run.version):
        return ()
    latest = run.workflow.version
    version = latest if latest.definition == run.definition else run.version
    return (version.actor,) if version.author_id not in (None, run.user_id) else ()


def _wait_for_other_passes(flow: Flow) -> None:
    """Each must see what the others have done. At random, so that two do not meet again."""
    run = flow.run
    if run.original_id and run.passes.filter(status=Status.RUNNING).exclude(pk=run.pk).exists():
        flow.put_off(timezone.now() + timedelta(seconds=random.uniform(0.5, 2)))


def _fill_in_defaults(flow: Flow, definition: Definition) -> None:
    """Once, so that a run resumed tomorrow keeps its today."""
    run = flow.run
    unset = [each for each in definition.variables if each.name not in run.variables]
    if unset and run.workflow:
        run.variables |= values_for(unset, {}, days_for(run.workflow, run.zone), run.actor)
        with flow.lease.transaction():
            run.save(update_fields=["variables"])
            close_like_its_files(run, run.variables)
