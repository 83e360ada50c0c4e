"""The table or earlier step that Look Up and Compare Rows match their input with."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from common.iterables import batched
from records.models import DataObject
from tables.combining.operands import Operand, of_nothing, of_rows, of_table
from tables.combining.settings import JoinSettings
from tables.combining.shares import Shares
from tables.combining.units import ColumnUnits, Unit, of_loads
from tables.combining.whole import require_whole_side
from tables.models import Load
from tables.opening import find_table, is_filled_by_run, no_table, open_table
from tables.query.lineage import Sources
from tables.storage.session import Session
from tables.table_records import TableRecords
from workflows.actions.support import LONG_WORK_ROWS
from workflows.columns import column_named
from workflows.engine.step import Step
from workflows.models import Carries
from workflows.table import Lineage


class OtherSide:
    def __init__(self, settings: JoinSettings, shares: Shares) -> None:
        step, self._shares = shares.step, shares
        self.title = repr(settings.table) if settings.table else f"the step {settings.step!r}"
        self._earlier = step.further_input(settings.step) if settings.step else None
        if self._earlier:
            require_whole_side(self._earlier)
        self._sources = Sources(self._earlier or step)
        self._records = None if self._earlier else _opened(settings, step)
        self.names: list[str] = []
        size = 0
        if self._records:
            self.names = [each["name"] for each in self._records.columns]
            size = sum(each.row_count for each in self._records.contents.pieces)
        elif self._earlier and (size := len(self._earlier.input)):
            self.names = self._earlier.input.names
            origins, are_items = (
                self._earlier.origins(),
                self._earlier.input.carries == Carries.ITEMS,
            )
            shares.sources.looked_up = Lineage.of(origins) if are_items else Lineage.of((), origins)
        if size > LONG_WORK_ROWS:
            step.make_way()
        if not self.names:
            step.warn(f"There are no rows in {self.title}.")

    def named(self, given: Sequence[str], field: str) -> list[str]:
        """As it spells them. With no rows it has no columns, and so any name will do."""
        if not self.names:
            return list(given)
        return [column_named(name, self.names, field, self.title) for name in given]

    def stage(self, sql: Session, needed: Sequence[str]) -> Operand:
        if self._records and self.names:
            return replace(of_table(sql, self._records), title=self.title)
        if self._earlier and self.names:
            stretches = self._sources.stretches()
            return of_rows(sql, self._earlier.input.columns, stretches, needed, self.title)
        return of_nothing(dict.fromkeys(needed), self.title)

    def units(self, name: str, origins: Iterable[int]) -> dict[int, tuple[str, Unit]]:
        """Of a column in these origins of its rows, each with the name of its file."""
        if not self._earlier:
            return of_loads(origins, name)
        column, rows = ColumnUnits.of_input(self._earlier, [name])[name], self._sources.origins
        return {each: (rows[each].title, column.of_row(rows[each])) for each in origins}

    def note_use(self, sql: Session, origins: str) -> None:
        """`origins` is SQL for those of its rows that the output shows."""
        if self._records:
            found = sql.run(f"SELECT DISTINCT * FROM ({origins})")
            for some in batched((pk for (pk,) in found), 500):
                ids = list(Load.objects.filter(pk__in=some).values_list("email", "file"))
                self._shares.sources.look_up(
                    {pk for pk, _ in ids if pk}, {pk for _, pk in ids if pk}
                )


def _opened(settings: JoinSettings, step: Step) -> TableRecords | None:
    if table := find_table(settings.table, step, settings.vault):
        return open_table(table, step, _before_own_load(table, step))
    if is_filled_by_run(settings.table, step):
        return None  # Or else this workflow could never make it.
    raise no_table(settings.table, "table")


def _before_own_load(table: DataObject, step: Step) -> datetime | None:
    """If a later step loads the input into this table, a second pass must not find it there."""
    origins = {row.origin for row in step.origins() if row.source and (row.record or row.all_files)}
    loads = table.loads.in_force().filter(run__workflow=step.run.workflow_id or 0)
    moments = []
    for some in batched(filter(None, origins), 400):
        own = loads.filter(name__in={name for _, _, name in some}).exclude(run=step.run)
        for *origin, path, at in own.values_list("file", "email", "name", "step", "new_at"):
            if at and tuple(origin) in origins and _numbers(path) > _numbers(step.record.path):
                moments.append(at - timedelta(microseconds=1))
    return min(moments, default=None)


def _numbers(path: str) -> list[int]:
    return [int(part) for part in path.split(".") if part.isdigit()]
