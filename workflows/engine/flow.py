"""Walks a run's tree of steps. Each attempt starts at the top, and passes over what has ended."""

import logging
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, NoReturn
from zoneinfo import ZoneInfo

from django.db import InterfaceError, OperationalError
from django.db.models import QuerySet
from django.utils import timezone
from pydantic import ValidationError

from common.errors import RetryableError, SparkError, invalid
from common.schema import length_of
from core import prepared
from core.inserting import insert
from core.logs import fields, kinds_of
from core.models import Workspace
from files.store.blobs import RemovedMeanwhile, StorageDown
from workflows.definitions.schema import StepDefinition
from workflows.definitions.versions import definition_of_run
from workflows.engine.earlier_passes import records_of
from workflows.engine.gates import WAITING, Gates, nothing
from workflows.engine.leases import Lease, stop_here_if_asked
from workflows.engine.second_pass import SecondPass
from workflows.engine.step import Ending, Scope, Step, Watcher
from workflows.handling.sources import each_key
from workflows.models import DIRECT, POLL, Carries, Queue, Sending, SetAside, Status, StepRun
from workflows.references import steps_named_in
from workflows.registry import ACTIONS, Action, workflow_action
from workflows.table import Table
from workflows.tags import templates_of

logger = logging.getLogger(__name__)

LONGEST_RETRY_WAIT = timedelta(hours=6)
# The file store is SPARK's own, so a run waits for it unasked, for about half an hour.
STORE_WAITS = [timedelta(seconds=seconds) for seconds in (5, 10, 20, 30, *[60] * 29)]
NOT_ASKED_TO_SEND = "Passed over: a reprocess sends nothing unless it is asked to."
SENT_BEFORE_RESTORE = "Passed over: this was dismissed as already sent before the restore."


class RetryLater(BaseException):
    """The run has gone back to the queue. No worker sleeps through a back-off."""


class Flow:
    def __init__(self, lease: Lease, watcher: Watcher | None) -> None:
        self.lease, self.run, self.watcher = lease, lease.run, watcher
        self.definition = definition_of_run(self.run)
        self._zone = ZoneInfo(self.run.zone or Workspace.current().time_zone)
        self._gates = Gates(self.run)
        again = (self.run.follows_id or self.run.only_items) and not self._gates.review
        self._second_pass = SecondPass(self.run) if again else None
        # What steps that ran to their end said of the items that failed in them.
        self.item_failures: list[str] = []

    def now(self) -> datetime:
        return timezone.now().astimezone(self._zone)

    def earlier_passes(self, record: StepRun, scope: Scope) -> QuerySet[StepRun]:
        today = dict(each_key(self.definition))
        return records_of(record, [0, *scope.workflows][-1], today)

    def enters(self, path: str, place: str) -> bool:
        return self._gates.enters(path, place)

    def move_to(self, queue: Queue) -> None:
        with self.lease.transaction():
            self.run.queue = queue
            self.run.save(update_fields=["queue"])
        self.put_off(timezone.now())

    def put_off(self, until: datetime) -> NoReturn:
        self.lease.release_until(until)
        raise RetryLater

    def run_steps(
        self, steps: list[StepDefinition], under: str, table: Table, scope: Scope
    ) -> Ending:
        scope = replace(scope, named=dict(scope.named))
        stopped_by, outer = "", scope.ahead
        for number, step in enumerate(steps, 1):
            if (not scope.errors) if step.execute_if_error else stopped_by:
                continue
            scope.following, scope.ahead = (*steps[number:],), (*steps[number:], *outer)
            path = f"{under}{number}"
            if self._gates.is_behind(under, number):
                made_by = _made_by(step, path, _input_of(step, table, scope))
                ending = Ending(Table(self._taken_over(path), made_by))
            else:
                ending = self._on_its_input(step, path, table, scope)
            stopped_by = stopped_by or ending.error
            if step.name:
                scope.named[step.name] = ending.table
            if not (step.execute_if_error or ending.error):
                table = ending.table
        return Ending(table, stopped_by)

    @property
    def waits(self) -> bool:
        """Whether any step has kept rows back for a person."""
        return self._gates.wait

    def _taken_over(self, path: str) -> StepRun:
        with self.lease.transaction():
            return self._gates.take_over(path) or nothing().source

    def _on_its_input(self, step: StepDefinition, path: str, table: Table, scope: Scope) -> Ending:
        source = _input_of(step, table, scope)
        unopened = Step(self, step, StepRun(run=self.run, path=path), source, scope)
        made_by, source = source.made_by, self._gates.input_for(unopened, table)
        source.made_by = made_by
        if source.carries == Carries.NOTHING:
            if not (step.execute_if_error or self._gates.is_around(path)):
                return Ending(source)
            source = Table()
        further = _carried_by_further_inputs(step, scope)
        scope.has_items |= Carries.ITEMS in {table.carries, source.carries, *further}
        own = _after_failure(scope) if step.execute_if_error else scope
        return self._with_branches(step, path, source, own)

    def _with_branches(
        self, step: StepDefinition, path: str, source: Table, scope: Scope
    ) -> Ending:
        if self._gates.is_around(f"{path}.on_success"):
            record = self._taken_over(path)
        else:
            record = self._run_once(step, path, source, scope)
        self._gates.met |= WAITING in record.result
        output, failed = Table(record, _made_by(step, path, source)), record.status == Status.FAILED
        if record.error:
            scope.errors.append(record.error)
        if record.error and not failed and not _ignores(step, record.error):
            self.item_failures.append(record.error)
        if failed:
            inner = _after_failure(scope)
            branch = self.run_steps(step.on_failure, f"{path}.on_failure.", source, inner)
        else:
            inner = replace(scope, named=scope.named | {step.name: output})
            branch = self.run_steps(step.on_success, f"{path}.on_success.", output, inner)
        return Ending(output, record.error if failed and not record.ignored else branch.error)

    def _run_once(self, step: StepDefinition, path: str, source: Table, scope: Scope) -> StepRun:
        stop_here_if_asked()
        record = self._open(step, path, source, scope)
        if record.status != Status.RUNNING:
            return record
        try:
            self._perform(step, record, source, scope)
            record.status, record.error = Status.SUCCEEDED, _failures_in(record)
        except (OperationalError, InterfaceError):
            raise  # The database is down or full. The lease runs out, and the run is tried again.
        except Exception as error:
            logger.info("Step failed", extra=fields(action=step.action, error=kinds_of(error)))
            self._retry_later(record, error, self._waits_after(error, step))
            record.status, record.error = Status.FAILED, _explained(error, self.run.pk)
            record.ignored = _ignores(step, record.error)
        record.finished_at = timezone.now()
        with self.lease.transaction():
            prepared.save(
                record, "status", "error", "ignored", "passes_on", "carries", "finished_at"
            )
        return record

    def _open(self, step: StepDefinition, path: str, source: Table, scope: Scope) -> StepRun:
        """The step's record: running if there is something to do, and else as it ended."""
        action = ACTIONS.get(step.action)
        record = self.run.step_at(path)
        if record and record.status != Status.RUNNING:
            settled = record.status == Status.SUCCEEDED or record.ignored
            if not settled and record.round < self.run.round:
                record.round, record.retries = self.run.round, 0
            elif record.ignored or not (action and action.nests):
                return record
        is_new = record is None
        record = record or StepRun(
            run=self.run, path=path, action=step.action, name=step.name, round=self.run.round
        )
        record.status, record.error, record.passes_on = Status.RUNNING, "", None
        record.key, record.turn = scope.within + step.id, scope.turn
        record.carries = _carried_by(step, action, source, scope) if action else ""
        with self.lease.transaction():
            if is_new:
                insert([record])
            else:
                record.save()
                record.set_aside.all().delete()
            if not (action and (action.brings_in or action.nests)):
                Table(record).clear()
            if action and self._second_pass:
                self._second_pass.prepare(step, action, record, scope)
                record.save()
            elif action and self._gates.review:
                self._gates.prepare(action, record)
                record.save()
        return record

    def _perform(self, step: StepDefinition, record: StepRun, source: Table, scope: Scope) -> None:
        action = ACTIONS.get(step.action) or workflow_action(step.action)
        if step.time_limit:
            limit = length_of(step.time_limit).total_seconds()
            scope = replace(scope, deadline=scope.deadline.at_most(limit))
        scope.deadline.check()
        context, settings = Step(self, step, record, source, scope), step.settings
        if self._gates.release(context):
            return
        is_quiet = self.run.is_quiet
        if action.sends and self.run.sending == Sending.NOTHING and not (is_quiet and action.loads):
            context.pass_on(source)
            context.log(NOT_ASKED_TO_SEND if is_quiet else SENT_BEFORE_RESTORE)
            return
        if self.run.of_workflow:
            own = templates_of(action.settings)
            settings = {k: v if k in own else context.tags.fill(v) for k, v in settings.items()}
        action.perform(action.settings.model_validate(settings), context)

    def _waits_after(self, error: Exception, step: StepDefinition) -> list[timedelta]:
        """One for each retry that this fault deserves."""
        if self.run.dry_run:
            return []
        # Whoever started it by hand is told at once, and a poll is followed by the next.
        unattended = self.run.trigger not in (DIRECT, POLL, "manual")
        if unattended and _comes_from_the_store(error):
            return STORE_WAITS
        if not isinstance(error, RetryableError):
            return []
        first = length_of(step.retry_wait)
        waits = (min(first * 2**number, LONGEST_RETRY_WAIT) for number in range(step.retries))
        return [max(wait, timedelta(seconds=error.wait)) for wait in waits]

    def _retry_later(self, record: StepRun, error: Exception, waits: list[timedelta]) -> None:
        if record.retries >= len(waits):
            return
        wait = waits[record.retries]
        record.retries += 1
        message = f"{error} Retry {record.retries} of {len(waits)} in {wait.total_seconds():g} s."
        with self.lease.transaction():
            record.save(update_fields=["retries"])
            record.log.create(message=message, level="warning")
            self.lease.release_until(timezone.now() + wait)
        raise RetryLater


def _after_failure(scope: Scope) -> Scope:
    return replace(scope, tells_of_nothing=True, after_failure=True)


def _input_of(step: StepDefinition, table: Table, scope: Scope) -> Table:
    return scope.named.get(step.input, Table()) if step.input else table


def _made_by(step: StepDefinition, path: str, source: Table) -> tuple[str, ...]:
    action = ACTIONS.get(step.action)
    return (path,) if action and action.starts_anew(step.settings) else (*source.made_by, path)


def _carried_by(step: StepDefinition, action: Action[Any], source: Table, scope: Scope) -> str:
    if action.brings_in:
        return Carries.ITEMS
    own = Carries.LOOKUP if action.starts_anew(step.settings) else source.carries
    carried = {own, *_carried_by_further_inputs(step, scope)}
    return next((each for each in (Carries.ITEMS, Carries.IDLE) if each in carried), own)


def _carried_by_further_inputs(step: StepDefinition, scope: Scope) -> set[str]:
    action = ACTIONS.get(step.action)
    named = steps_named_in(action.settings, step.settings) if action else []
    return {scope.named[each.name].carries for each in named if each.name in scope.named}


def _comes_from_the_store(error: BaseException | None) -> bool:
    """Also if the step has put it in words of its own."""
    while error and not isinstance(error, StorageDown | RemovedMeanwhile):
        error = error.__context__
    return error is not None


def _failures_in(record: StepRun) -> str:
    failed = prepared.fetch(
        lambda pk: SetAside.objects.filter(step=pk, waits=False).values_list("reason", flat=True),
        record.pk,
    )
    reasons = [reason for reason in failed if reason != record.error]
    others = [f"The log names {len(reasons) - 1:,} more that failed."] * (len(reasons) > 1)
    return " ".join(filter(None, [record.error, *reasons[:1], *others]))


def _ignores(step: StepDefinition, error: str) -> bool:
    return step.on_exception == "ignore" and step.mask.casefold() in error.casefold()


def _explained(error: Exception, run_id: int) -> str:
    if isinstance(error, ValidationError):
        return str(invalid(error))
    if isinstance(error, SparkError):
        return str(error)
    logger.exception("Run %s met an unexpected error.", run_id)
    return f"SPARK met an unexpected error ({type(error).__name__}). Its log has the details."
