"""A run that takes up emails and files of another: which of its steps have work to do."""

from dataclasses import replace
from typing import Any

from django.utils import timezone

from common.text import counted
from files.models import File
from workflows.definitions.schema import Definition, StepDefinition, each_step
from workflows.definitions.validation import TRIGGER
from workflows.engine.leases import Lease
from workflows.engine.step import Scope
from workflows.handling.sources import EMAIL_COLUMNS, rows_of, sources_of
from workflows.models import TRIGGER_PATH, Carries, Handling, HandlingQuerySet, Run, Status, StepRun
from workflows.registry import ACTIONS, TRIGGERS, Action
from workflows.table import Row, Table


class SecondPass:
    def __init__(self, run: Run) -> None:
        self._run, self._follows = run, run.follows
        while self._follows and self._follows.follows and not self._follows.started_at:
            self._follows = self._follows.follows  # That one was cancelled before it began.
        item = run.reprocessing
        # What a reprocess hands over without claiming it.
        self._lent = item.handlings if item and item.leaves_handlings else []

    @property
    def _items(self) -> HandlingQuerySet:
        return self._run.handlings.filter(state=Handling.State.RUNNING)

    def prepare(
        self, step: StepDefinition, action: Action[Any], record: StepRun, scope: Scope
    ) -> None:
        """Call it in the transaction that opens the step. It may end the step there and then."""
        is_source = action.brings_in or action.looks_up
        if is_source and (mine := self._hand_over(action, record)) and self._run.only_items:
            headline = f"{counted(mine, 'email' if action.brings_in else 'item')} went on."
            record.log.create(message=headline)
            self._end(record, result={"headline": headline, "unfinished": True})
        elif self._run.only_items and not len(Table(record)):
            self._pass_over(step, action, record, scope)

    def _hand_over(self, action: Action[Any], record: StepRun) -> int:
        due = self._items.filter(step=record.key, turn__in=["", record.turn], started=False)
        items = list(due.order_by("-email__received", "-email__sequence", "-pk"))
        if not (items := items or self._lent_to(record)):
            return 0
        table = Table(record)
        if action.brings_in:
            table.declare(EMAIL_COLUMNS)
            table.append(rows_of(items))
            vaults = due.values_list("email__vault", flat=True).distinct()
            self._run.vaults.add(*vaults)
        else:
            read = Table(self._earlier(record))
            table.declare(read.columns)
            table.append(_left_of(read, items))
        record.carries = Carries.ITEMS
        due.update(started=True, turn=record.turn)
        return len(items)

    def _lent_to(self, record: StepRun) -> list[Handling]:
        own = [each for each in self._lent if each.step == record.key]
        had = self._run.steps.filter(key=record.key, row_count__gt=0)
        return [e for e in own if e.turn == record.turn or not (e.turn or had.exists())]

    def _pass_over(
        self, step: StepDefinition, action: Action[Any], record: StepRun, scope: Scope
    ) -> None:
        """A step that has no part in these items keeps the outcome that it had."""
        earlier, follows = self._earlier(record), self._follows
        unedited = bool(follows and follows.version_id == self._run.version_id)
        idle = action.brings_in or (record.carries == Carries.IDLE and not scope.tells_of_nothing)
        if action.nests and (not idle or self._leads_to_items(step, scope)):
            if earlier and unedited and not scope.has_items and "branch" in earlier.result:
                record.result = {"branch": earlier.result["branch"]}
        elif idle:
            unfinished = {"unfinished": True} if action.brings_in else {}
            self._end(record, earlier, carries=Carries.IDLE, result=unfinished)
        elif earlier and not scope.has_items and (unedited or action.sends):
            if earlier.ignored:
                self._end(record, status=earlier.status, error=earlier.error, ignored=True)
            elif earlier.status == Status.SUCCEEDED:
                self._end(record, earlier)

    def _earlier(self, record: StepRun) -> StepRun | None:
        same = StepRun.objects.filter(key=record.key, turn=record.turn)
        return same.filter(run=self._follows).first() if self._follows else None

    def _leads_to_items(self, step: StepDefinition, scope: Scope) -> bool:
        inside = {scope.within + each.id for _, each in each_step([step])}
        keys = {*self._items.values_list("step", flat=True).distinct()}
        keys |= {each.step for each in self._lent}
        return any(key == each or key.startswith(f"{each}/") for key in keys for each in inside)

    def _end(self, record: StepRun, passes_on: StepRun | None = None, **fields: Any) -> None:
        record.status, record.finished_at = Status.SUCCEEDED, timezone.now()
        record.passes_on = Table(passes_on).source if passes_on else None
        if self._run.follows and (passes_on or "error" in fields):  # It shows what that run read.
            self._run.vaults.add(*self._run.follows.vaults.all())
        for name, value in fields.items():
            setattr(record, name, value)


def refit(lease: Lease, definition: Definition) -> None:
    """Before the first step: after an edit, or once a locked file has opened, today's version
    says which files each email has.
    """
    run, trigger = lease.run, TRIGGERS[definition.trigger_type]
    if not run.follows or run.steps.exclude(path=TRIGGER_PATH).exists():
        return
    edited = run.follows.version_id != run.version_id
    for source in sources_of(definition):
        kind = ACTIONS[source.step.action] if source.step else trigger
        written = source.step.settings if source.step else definition.trigger
        for item in run.handlings.filter(step=source.key, state=Handling.State.RUNNING):
            if not (edited or _has_opened(item, run.follows)):
                continue
            files = kind.files_for(written, item, run) if kind.files_for else None
            if files is None or files == item.files:
                continue
            gained = [pk for pk in files if pk not in item.files]
            dropped = set(item.files) - set(files)
            left = [pk for pk in [*item.failed_files, *gained] if pk not in dropped]
            item.files, item.failed_files = files, left if item.failed_files else []
            with lease.transaction():
                item.save(update_fields=["files", "failed_files"])
                if source.key == TRIGGER:
                    handed = Table(run.steps.get(path=TRIGGER_PATH))
                    handed.clear()
                    handed.append(rows_of([item]))


def _has_opened(item: Handling, earlier: Run) -> bool:
    inner = File.objects.filter(parent__in=item.files, created_at__gte=earlier.created_at)
    return inner.exclude(pk__in=item.files).exists()


def _left_of(table: Table, items: list[Handling]) -> list[Row]:
    """The rows of these items, each with the files that are left to do."""
    by_email = {each.email_id: each for each in items if each.email_id}
    by_file = {each.file_id: each for each in items if each.file_id}
    found = []
    for row in table:
        item = by_email.get(row.record or 0) or by_file.get([*row.all_files, 0][0])
        if item and row.is_email:
            found.append(replace(row, files=item.failed_files or row.files))
        elif item and (not item.failed_files or set(item.failed_files) & set(row.all_files)):
            found.append(row)
    return found
