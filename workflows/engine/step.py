from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from itertools import chain
from operator import attrgetter
from typing import Any, NoReturn, Protocol

from django.db.models import QuerySet

from common.deadline import Deadline
from common.errors import SparkError, listed
from core import prepared
from core.accounts.actor import Actor
from core.inserting import insert
from formats.tables.cells import CELLS_A_BLOCK
from vaults import policy
from vaults.models import Vault
from workflows.definitions.schema import StepDefinition, each_step
from workflows.engine.leases import Lease, stop_here_if_asked
from workflows.models import TRIGGER_PATH, Carries, LogLine, Queue, Run, Status, StepRun
from workflows.table import CHUNK_ROWS, Block, Column, Lineage, Row, Table
from workflows.tags import Tags

Watcher = Callable[[int, int], None]
CHUNKS_AT_ONCE = 100


@dataclass
class Scope:
    """What the steps of one list can see."""

    flow_name: str
    variables: Mapping[str, Any]
    # The workflows whose steps these are, outermost first.
    workflows: tuple[int, ...]
    deadline: Deadline = field(default_factory=Deadline)
    named: dict[str, Table] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    user: Actor | None = None  # Whose access the run has, unless that is SPARK's own.
    # Of the workflows, if not who started the run. That person lends them no access.
    authors: tuple[Actor, ...] = ()
    # Who had seen the webhook's address when it was called. Any of them may have called it.
    callers: tuple[Actor, ...] = ()
    # The keys of the Run Workflow steps around it, and which row each loop around it is at.
    within: str = ""
    turn: str = ""
    # The steps before it in its branch have had an email or file of this run.
    has_items: bool = False
    # These steps run because of a failure, or of how many rows there are.
    tells_of_nothing: bool = False
    after_failure: bool = False
    # The steps still to come in its list, and those with the rest of the lists around it.
    following: tuple[StepDefinition, ...] = ()
    ahead: tuple[StepDefinition, ...] = ()

    def require_open(self, vault: Vault) -> None:
        for author in self.authors:
            if policy.closed_among(author, [vault.pk]):
                raise SparkError(
                    f"The workflow was last saved by {author}, who may not see a vault that this "
                    "run uses. Someone who may must check it and press Save."
                )
        for caller in self.callers:
            has_left = not (vault.is_open or caller.person.is_active)
            if has_left or policy.closed_among(caller, [vault.pk]):
                raise SparkError(
                    f"{caller} has seen this webhook's address, and may not see a vault that the "
                    "run uses. Make a new address, and have the call sent there."
                )
        if self.user and not vault.is_open and policy.closed_among(self.user, [vault.pk]):
            raise SparkError(
                f"This run has the access of {self.user.person}, who may not see a vault that it "
                "uses. Someone who may must save the workflow, then retry or run it."
            )


@dataclass(frozen=True)
class Ending:
    """How a list of steps ended: with its last table, or stopped by an error."""

    table: Table
    error: str = ""


class Runner(Protocol):
    """What a step needs of the `Flow` that runs it."""

    run: Run
    lease: Lease
    watcher: Watcher | None

    def now(self) -> datetime: ...

    def earlier_passes(self, record: StepRun, scope: Scope) -> QuerySet[StepRun]: ...

    def enters(self, path: str, place: str) -> bool: ...

    def move_to(self, queue: Queue) -> None: ...

    def put_off(self, until: datetime) -> NoReturn: ...

    def run_steps(
        self, steps: list[StepDefinition], under: str, table: Table, scope: Scope
    ) -> Ending: ...


def _packed_meanwhile(blocks: Iterable[Block]) -> Iterator[Block]:
    """Another core compresses each long block while the next is worked out."""
    with ThreadPoolExecutor(1) as pool:
        waiting: list[tuple[Block, Future[bytes] | None]] = []
        for block in chain(blocks, [None]):
            is_long = block and len(block) > CHUNK_ROWS
            packing = pool.submit(attrgetter("packed"), block) if is_long else None
            for earlier, packed in waiting:
                wait([packed] if packed else [])
                yield earlier
            waiting = [(block, packing)] if block else []


class Step:
    """What an action is given: its input, its run, and the only ways to write to it."""

    def __init__(
        self, flow: Runner, definition: StepDefinition, record: StepRun, table: Table, scope: Scope
    ) -> None:
        self.run = flow.run
        self.definition, self.record, self.input, self.scope = definition, record, table, scope
        self.deadline = scope.deadline
        now, item = flow.now(), self.run.reprocessing
        then = item.as_of.astimezone(now.tzinfo) if item and item.as_of else now
        self.tags = Tags(scope.variables, table, scope.flow_name, then, (scope.errors or [""])[-1])
        self._flow = flow

    @property
    def output(self) -> Table:
        return Table(self.record)

    @property
    def now(self) -> datetime:
        """In the run's time zone."""
        return self._flow.now()

    @property
    def dry_run(self) -> bool:
        return self.run.dry_run

    @property
    def cause(self) -> dict[str, Any]:
        """For the events that this step raises, so that they cannot start what led to them."""
        quiet = {"quiet": True} if self.run.is_quiet else {}
        return {"run": self.run.pk, "workflows": [*self.run.chain, *self.scope.workflows]} | quiet

    @cached_property
    def earlier_passes(self) -> QuerySet[StepRun]:
        """If the run is a retry, this step's records in the passes before.

        It may since have been moved into or out of a loop, or a workflow that this one runs.
        """
        if not self.run.original_id:
            return StepRun.objects.none()
        return self._flow.earlier_passes(self.record, self.scope)

    @cached_property
    def occasion(self) -> str:
        """Names this step of this run, and stays the same in every retry."""
        first = self.earlier_passes.filter(turn=self.record.turn).first() or self.record
        return f"{first.run_id} {first.path}"

    def with_input(self, table: Table) -> "Step":
        narrowed = copy(self)
        narrowed.input, narrowed.tags = table, replace(self.tags, table=table)
        return narrowed

    def further_input(self, name: str) -> "Step":
        """This step, reading the table that a `StepRef` setting names."""
        table = self.scope.named.get(name, Table())
        if table.carries == Carries.NOTHING:
            raise SparkError(f"The rows of {name!r} wait for a person. Retry this after that.")
        return self.with_input(table)

    def lineage(self, *further: "Step", looked_up: Iterable[Row] = ()) -> Lineage:
        """For rows that stem from all of the input and of these further ones, as a total does."""
        inputs = (self, *further)
        working = [each for each in inputs if each.input.carries == Carries.ITEMS] or [self]
        others = (row for each in inputs if each not in working for row in each.origins())
        parents = (row for each in working for row in each.origins())
        return Lineage.of(parents, chain(others, looked_up))

    def later_steps(self) -> list[StepDefinition]:
        """Those that may run once it has succeeded, with the steps inside them."""
        return [each for _, each in each_step([*self.definition.on_success, *self.scope.ahead])]

    def origins(self) -> Iterator[Row]:
        """Of the input, at least the rows that stem from something else than the row before."""
        if any(row.source for row in self.input[:1]):  # A few files can be many rows.
            return (row for _, row in self.input.first_rows())
        return (block.first for block in self.blocks())

    def rows(self) -> Iterator[Row]:
        """The input, within the time limit."""
        for row in self.input:
            self.deadline.check()
            stop_here_if_asked()
            yield row

    def blocks(self, *spans: range) -> Iterator[Block]:
        """The input, within the time limit."""
        for block in self.input.blocks(*spans):
            self.deadline.check()
            stop_here_if_asked()
            yield block

    def put_out(self, blocks: Iterable[Block]) -> None:
        """Appends them to the output in short transactions, between which they are worked out."""
        some: list[Block] = []
        cells = 0
        for block in chain(_packed_meanwhile(filter(None, blocks)), [None]):
            if block:
                some.append(block)
                cells += len(block) * len(block.columns) + CELLS_A_BLOCK // CHUNK_ROWS
            if some and (block is None or cells >= 4 * CELLS_A_BLOCK):
                with self.transaction():
                    self.output.append_blocks(some)
                some, cells = [], 0

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Every write of a step goes through here, so a replaced worker can write nothing."""
        rows_before = self.record.row_count
        try:
            with self._flow.lease.transaction():
                yield
        except BaseException:
            self.record.row_count = rows_before
            raise

    def did_work(self) -> None:
        """Call it in the transaction that saves, loads or sends: the run is then never pruned."""
        prepared.update(lambda pk: Run.objects.filter(pk=pk), self.run.pk, did_work=True)

    def uses(self, vault: Vault) -> None:
        """Call it before showing anything from a vault: the run becomes as closed as it is."""
        self.scope.require_open(vault)
        if vault not in self.run.used_vaults():
            with self.transaction():
                self.run.vaults.add(vault)

    def pass_on(self, table: Table) -> None:
        """Make another step's table this one's output. It is stored when the step ends."""
        self.record.passes_on = table.source if table.source.pk else None
        self.record.carries = table.carries

    def stored_table(self, place: str, columns: list[Column], rows: Iterable[Row]) -> Table:
        """An input for the steps inside this one, stored so that they can pass it on."""
        with self.transaction():
            record, new = self._inner_record(place, columns)
            if new:
                Table(record).append(rows)
        return Table(record)

    def stored_blocks(self, place: str, columns: list[Column], blocks: Iterable[Block]) -> Table:
        """Like `stored_table`, for many rows. It replaces what an earlier attempt stored."""
        writer = copy(self)
        with self.transaction():
            writer.record, _ = self._inner_record(place, columns)
            writer.output.clear()
        writer.put_out(blocks)
        return writer.output

    def _inner_record(self, place: str, columns: list[Column]) -> tuple[StepRun, bool]:
        defaults = {"action": "input", "status": Status.SUCCEEDED, "columns": columns}
        defaults["carries"] = self.input.carries
        path = f"{self.record.path}.{place}.{TRIGGER_PATH}"
        if record := self.run.step_at(path):
            return record, False
        insert([record := StepRun(run=self.run, path=path, **defaults)])
        return record, True

    def enters(self, place: str) -> bool:
        """False for a loop's other turns, in a run that goes on from one of them."""
        return self._flow.enters(self.record.path, place)

    def run_steps(
        self, steps: list[StepDefinition], place: str, table: Table, scope: Scope
    ) -> Ending:
        return self._flow.run_steps(steps, f"{self.record.path}.{place}.", table, scope)

    def log(self, message: str, level: str = "info") -> None:
        self.log_all([message], level)

    def log_all(self, messages: Iterable[str], level: str = "info") -> None:
        if lines := [LogLine(step=self.record, message=each, level=level) for each in messages]:
            with self.transaction():
                insert(lines)

    def warn(self, message: str) -> None:
        self.log(message, "warning")

    def set_aside(self, row: Row, reason: str) -> None:
        """This row's file or email failed, and the step goes on. `reason` should name it.

        The run ends partly failed, and each file or email behind the row needs attention.
        """
        with self.transaction():
            for item in row.items:
                self.record.set_aside.create(
                    title=item.title, record=item.record, files=item.files, reason=reason
                )
            if row.lineage and row.lineage.parents:
                reason += f" It stems from {listed(item.title for item in row.items)}."
            self.record.log.create(message=reason, level="warning")

    def take_back(self, length: int) -> None:
        """Remove what was appended to the output since it had this length."""
        added = self.record.chunks.filter(start__gte=length).order_by("-start")
        while starts := list(added.values_list("start", flat=True)[:CHUNKS_AT_ONCE]):
            with self.transaction():
                added.filter(start__gte=starts[-1]).delete()
                self._update(row_count=starts[-1])

    def make_way(self) -> None:
        """Call it before long work: the step starts over on the queue for long runs."""
        if self.run.queue == Queue.RUNS:
            self._flow.move_to(Queue.BACKFILLS)

    def put_off(self, until: datetime) -> NoReturn:
        """Give the worker's slot back. The step starts over then, and no retry is used up."""
        self._flow.put_off(until)

    def progress(self, done: int, total: int) -> None:
        self._update(done=done, total=total)
        if self._flow.watcher:
            self._flow.watcher(done, total)
        if done < total:
            stop_here_if_asked()

    def report(self, result: dict[str, Any], *, failures: str = "") -> None:
        """With `failures`, later steps still get what was done, but the run ends as failed.

        With a true `behind` in the result, a scheduled workflow runs again at once.
        With a true `unfinished`, the run does not count as the last successful one.
        """
        self._update(result=result, error=failures)

    def _update(self, **fields: Any) -> None:
        for name, value in fields.items():
            setattr(self.record, name, value)
        with self.transaction():
            prepared.save(self.record, *fields)
