"""Keeps what waits for a person from later steps, and lets a run go on once it is decided.

A gate is a step that has kept rows back. Its own output lacks them, but an older table still has
them, and a later step may read that by name, or from an If or a loop around the gate.

The run that goes on is a new one, of the same version. It takes over the tables of the steps
before the gate, and has only the rows that were decided.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from django.db.models import Q, QuerySet
from django.utils import timezone

from common.errors import SparkError
from core import prepared
from files.models import File
from formats.tables.cells import Cells
from workflows.engine.step import Step
from workflows.models import (
    LET_THROUGH,
    TRIGGER_PATH,
    Carries,
    Correction,
    Review,
    Run,
    SetAside,
    Status,
    StepRun,
)
from workflows.registry import Action
from workflows.table import Block, Row, Table

WAITING = "waiting"  # In a gate's result: how many parts of its input do.
KEPT = "kept"


def nothing() -> Table:
    return Table(StepRun(carries=Carries.NOTHING))


class Items:
    """The emails and files that some reviews are about."""

    def __init__(self, set_aside: Iterable[SetAside]) -> None:
        self._files: set[int] = set()
        self._emails: set[int] = set()
        self._whole_emails: set[int] = set()
        self._is_all = False
        for each in set_aside:
            self._files.update(each.files)
            self._emails.update([each.record] if each.record else ())
            self._whole_emails.update([each.record] if each.record and not each.files else ())
            self._is_all |= not (each.record or each.files)
        inner = self._files
        while inner:  # A ZIP goes with each file inside it.
            parents = File.objects.filter(pk__in=inner).exclude(parent=None)
            inner = set(parents.values_list("parent", flat=True))
            self._files |= inner

    def __contains__(self, row: Row) -> bool:
        """An email's own row goes with each of its files."""
        return self._is_all or any(
            item.record in (self._emails if item.is_email else self._whole_emails)
            or not self._files.isdisjoint(item.all_files)
            for item in row.items
        )


def corrected(blocks: Iterable[Block], corrections: Sequence[Correction]) -> Iterator[Block]:
    """`blocks` have the rows that the corrections were made on, in their order."""
    start = 0
    for block in blocks:
        span = range(start, start := start + len(block))
        own = [(each.place - span.start, each) for each in corrections if each.place in span]
        yield _with_cells(block, own)


def _with_cells(block: Block, corrections: Iterable[tuple[int, Correction]]) -> Block:
    changed: dict[str, list[Any]] = {}
    for at, each in corrections:
        old = block.columns.get(each.column, Cells.repeated(None, len(block)))
        changed.setdefault(each.column, list(old.values))[at] = each.now
    cells = {name: Cells(values) for name, values in changed.items()}
    return replace(block, columns=block.columns | cells) if cells else block


def _corrected_by_line(block: Block, corrections: Sequence[Correction]) -> Block:
    """For a table from before the gate, whose rows have other places."""
    source = block.origin.source
    own = (
        (at, each)
        for each in corrections
        if source and each.column in block.columns and each.sheet == source.sheet
        if (each.review.file_id, each.review.email_id) == (source.file, block.origin.record)
        for at, line in enumerate(block.lines.values)
        if line == each.line and block.columns[each.column].values[at] == each.was
    )
    return _with_cells(block, own)


class Gates:
    """For one attempt at a run."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.review: Review | None = run.decision
        self._path = self.review.step.path if self.review else ""
        # So that a run with no gate asks nothing at each step.
        self.met = bool(run.original_id or run.attempt > 1)

    @property
    def wait(self) -> bool:
        """Whether any step of this run has kept rows back for a person."""
        return self.met and prepared.exists(
            lambda run: SetAside.objects.filter(step__run=run, waits=True), self._run.pk
        )

    def is_behind(self, under: str, number: int) -> bool:
        """Whether the run that waited had done this step, with its branches, before the gate."""
        on_the_way = bool(self._path) and self._path.startswith(under)
        return on_the_way and number < int(self._path.removeprefix(under).partition(".")[0])

    def is_around(self, path: str) -> bool:
        return self._path.startswith(f"{path}.")

    def is_at(self, path: str) -> bool:
        return self._path == path

    def enters(self, path: str, place: str) -> bool:
        """A loop around the gate has only the turn that waited."""
        return not self.is_around(path) or self.is_around(f"{path}.{place}")

    def earlier(self, path: str) -> StepRun | None:
        return StepRun.objects.filter(run=self._run.follows_id or 0, path=path).first()

    def take_over(self, path: str) -> StepRun | None:
        """The step's record, as it ended in the run that waited. Call it in a transaction."""
        if not (earlier := self.earlier(path)):
            return None
        same = {name: getattr(earlier, name) for name in ("key", "turn", "action", "name")}
        defaults = same | {
            "carries": earlier.carries,
            "passes_on": Table(earlier).source,
            "status": Status.SUCCEEDED,
            **dict.fromkeys(["started_at", "finished_at"], timezone.now()),
        }
        return self._run.steps.get_or_create(path=path, defaults=defaults)[0]

    def prepare(self, action: Action[Any], record: StepRun) -> None:
        """In a run that goes on, call it in the transaction that opens a step."""
        earlier = self.earlier(record.path)
        if earlier and self.is_around(record.path):
            record.result = {k: v for k, v in earlier.result.items() if k != "failed_rows"}
        elif (earlier and action.brings_in) or record.carries == Carries.IDLE:
            # That mail is the other run's, and new mail is the next run's.
            record.status, record.finished_at = Status.SUCCEEDED, timezone.now()
            record.carries = Carries.IDLE

    def input_for(self, step: Step, main: Table) -> Table:
        """What the step may have of its input. `main` is the table of the step before it."""
        path, source = step.record.path, step.input
        if self.review and self.is_at(path):
            return self._decided_rows(step, self.review)
        if self.is_around(path):
            earlier = self.earlier(path)
            return Table(earlier) if earlier and step.definition.steps else source
        if source.carries == Carries.NOTHING or not self.met:
            return source
        if self._run.step_at(path):  # Each attempt must see the same rows.
            kept = self._run.step_at(f"{path}.{KEPT}.{TRIGGER_PATH}")
            return Table(kept) if kept else source
        waiting = list(self._waiting_in(source)) if self.review or self.wait else []
        decided = self._decided_in(source)
        if not (waiting or decided):
            return nothing() if main.carries == Carries.NOTHING else source
        held, wanted = Items(waiting), Items(decided)
        blocks = (
            _corrected_by_line(block, self._corrections) if decided else block
            for block in step.blocks()
            if block.origin not in held and (not decided or block.origin in wanted)
        )
        table = step.stored_blocks(KEPT, source.columns, blocks)
        stays_empty = not (len(source) or Row({}) in held or main.carries == Carries.NOTHING)
        return table if len(table) or stays_empty else nothing()

    def _is_older(self, table: Table) -> Q:
        """The gates that came after this table was made, and judged rows of its kind."""
        is_copied = self.review and table.source.path == TRIGGER_PATH
        made = 0 if is_copied else table.source.pk or 0
        alike = Q(review__rows__carries=table.carries) | Q(record=None, files=[])
        return Q(step__pk__gt=made) & (alike | Q(review=None))

    def _waiting_in(self, table: Table) -> QuerySet[SetAside]:
        """A retry judges its items anew, so what waits in other passes does not count there."""
        own = Q(step__run=self._run)
        if self.review:
            gone_on = Q(review__state__in=LET_THROUGH) | Q(review__taken_over=True)
            own |= Q(step__run__in=self._run.passes) & ~(gone_on & Q(review__settled=True))
        return SetAside.objects.filter(self._is_older(table), own, waits=True)

    def _decided_in(self, table: Table) -> list[SetAside]:
        return list(self.review.items.filter(self._is_older(table))) if self.review else []

    @cached_property
    def _corrections(self) -> list[Correction]:
        made = Correction.objects.filter(review__run__in=self._run.passes)
        return list(made.select_related("review"))

    @staticmethod
    def _decided_rows(step: Step, review: Review) -> Table:
        done = step.run.steps.filter(path=step.record.path).exclude(status=Status.RUNNING)
        stored = step.run.steps.filter(path=f"{step.record.path}.{KEPT}.{TRIGGER_PATH}")
        if done.exists() and (record := stored.first()):
            return Table(record)
        rows = Table(review.rows)
        blocks = corrected(rows.blocks(), list(review.corrections.all()))
        return step.with_input(rows).stored_blocks(KEPT, rows.columns, blocks)

    def release(self, step: Step) -> bool:
        """Does the gate's work in a run that goes on. False if its action must judge again."""
        if not ((review := self.review) and self.is_at(step.record.path)):
            return False
        if review.state == Review.State.EXPIRED:
            step.record.carries = Carries.NOTHING
            raise SparkError(f"{review.name}: {review.note} Retry it to ask again.")
        step.log(f"{review.decided_by} {review.verb} {review.name}. {review.note}".strip())
        if review.state == Review.State.CORRECTED and review.kind == Review.Kind.CHECK:
            return False
        step.pass_on(step.input)
        return True
