"""Whether a file's rows are in a table already. Its other tables may be, from other steps."""

from collections.abc import Iterable
from functools import cached_property

from django.db.models import Q

from core import prepared
from tables.loading.fit import BadFile
from tables.loading.modes import Part, hashed
from tables.loading.row_changes import Line, lines_in, lines_of
from tables.models import Load
from workflows.definitions.versions import definition_of_run
from workflows.engine.step import Step
from workflows.handling.sources import keys_in
from workflows.models import ReprocessItem, StepRun

MOST_TABLES_A_FILE = 50


def slot_of(record: StepRun, workflow: int | None) -> str:
    return f"{workflow or ''} {record.key} {record.turn}".strip()


class EarlierLoads:
    """For one step."""

    def __init__(self, step: Step) -> None:
        self._step, self._run = step, step.run
        self.slot = slot_of(step.record, step.run.workflow_id)
        # So that asking again, with the table locked, reads no rows.
        self._alike: dict[tuple[Part, int], bool] = {}

    def of(self, part: Part, table: int | None) -> Load | None:
        """The load of these rows, if in force or expired, or an earlier attempt made it."""
        identities = [part.load_identity, *map(hashed, part.former_identities)]
        loads = prepared.fetch(
            lambda table, identities: Load.objects.filter(object=table, identity__in=identities),
            table,
            identities,
        )
        own = self._run.pk, self._step.record.path
        # Chosen here, since an order or a state would make SQLite go through the table's loads.
        found = [e for e in loads if e.state != Load.State.UNDONE or (e.run_id, e.step) == own]
        found.sort(key=lambda each: (each.slot != self.slot, each.pk))
        if len(found) >= MOST_TABLES_A_FILE and found[0].slot != self.slot:
            raise BadFile(
                f"It has made {MOST_TABLES_A_FILE} loads in this table, which is the most. "
                "Put Save Rows after For Each, so that one step loads all its rows."
            )
        return next((each for each in found if self._holds(part, each)), None)

    def _holds(self, part: Part, load: Load) -> bool:
        if load.slot == self.slot:
            return True
        if (part, load.pk) not in self._alike:
            self._alike[part, load.pk] = self._overlaps(part, load)
        return self._alike[part, load.pk]

    def _overlaps(self, part: Part, load: Load) -> bool:
        """A step beside this one may load other cells of the same lines, as of a table beside."""
        is_beside = self.is_of_another_step(load)
        if not is_beside and (not load.slot or load.state == Load.State.EXPIRED):
            return True
        if load.state != Load.State.LOADED:
            return False

        def marks(lines: Iterable[Line]) -> Iterable[int]:
            return (hash((e.sheet, e.number, e.content if is_beside else "")) for e in lines)

        return not set(marks(lines_of(part))).isdisjoint(marks(lines_in(load)))

    def is_own(self, load: Load) -> bool:
        """Whether this step made it, now or in an earlier pass of a retry."""
        run = self._run
        if load.run_id == run.pk or not (run.follows_id or run.round):
            return (load.run_id, load.step) == (run.pk, self._step.record.path)
        return run.passes.filter(pk=load.run_id or 0).exists() or self._stands_in(load)

    def _stands_in(self, load: Load) -> bool:
        """A reprocess has made it without sending, and this run is to do what is still owed."""
        left = ReprocessItem.objects.filter(reprocess=load.reprocess_id or 0, takes_over=False)
        owed = Q(earlier__in=self._run.passes) | Q(earlier=self._run.follows_id or 0)
        return left.filter(owed, Q(email=load.email_id or 0) | Q(file=load.file_id or 0)).exists()

    def is_of_another_step(self, load: Load) -> bool:
        """Whether another step or turn of this run made it, now or in an earlier pass."""
        run, record = self._run, self._step.record
        if load.slot == self.slot:
            return False
        if (item := run.reprocessing) and item.changes.filter(old=load).exclude(step=record):
            return True
        maker = StepRun.objects.filter(run=load.run_id or 0, path=load.step).first()
        if not maker or (maker.key, maker.turn) == (record.key, record.turn):
            return False
        if run.steps.exclude(pk=record.pk).filter(key=maker.key, turn=maker.turn).exists():
            return True
        # It may be still to come in this pass. One that was moved into a loop is the same step.
        is_other = maker.key != record.key or bool(maker.turn and record.turn)
        return is_other and maker.key in self._keys and run.passes.filter(pk=maker.run_id).exists()

    @cached_property
    def _keys(self) -> set[str]:
        return keys_in(definition_of_run(self._run))
