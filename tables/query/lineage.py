"""Which files and emails derived rows stem from, and so which loads they make."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby

from formats.tables.cells import Cells
from tables.models import Load
from tables.query.service import Result
from tables.storage.staging import Stretch
from tables.storage.writing import size_of
from workflows.engine.step import Step
from workflows.handling.effects import WHOLE_RUN, part_of
from workflows.models import Status, StepRun
from workflows.registry import ACTIONS
from workflows.table import Block, Lineage, Row, Source, Table

_TITLES = ("Name", "File ID", "Subject", "subject")


@dataclass
class Share:
    """Origins of the input that are worked on together, by their numbers."""

    origins: list[int] = field(default_factory=list)
    loaded_as: Row | None = None  # If an earlier pass has made one load of them all.


class Sources:
    def __init__(self, step: Step, name: str = "Query Tables") -> None:
        """`name` is what rows are called that stem from no one line of a file."""
        self._step, self._name = step, name
        self._numbers: dict[object, int] = {}
        self.origins: list[Row] = []
        self.looked_up = Lineage()

    def stretches(self) -> Iterator[Stretch]:
        return ((n, block.lines, block.columns) for n, block in self.input_blocks())

    def input_blocks(self) -> Iterator[tuple[int, Block]]:
        """Each with the number of its origin. Going through them fills `origins`."""
        numbers = self._numbers
        for block in self._step.blocks():
            row = block.origin
            behind = row.lineage and (row.lineage.records, row.lineage.files)
            key = row.identity, row.source and row.source[:3], behind
            if key not in numbers:
                numbers[key] = len(self.origins)
                titles = {name: row.values[name] for name in _TITLES if name in row.values}
                self.origins.append(replace(row, values=titles))
            yield numbers[key], block

    def look_up(self, emails: set[int], files: set[int]) -> None:
        known = self.looked_up
        self.looked_up = Lineage(known.parents, known.records | emails, known.files | files)

    def shares(self) -> list[Share]:
        """One, unless a retry brings items that an earlier pass has loaded.

        Added up with other items, or without some, they would make a new load and count twice.
        """
        rest, shares, by_part = Share(), [], dict[str, Share]()
        for rows in self._loaded_outputs():
            is_one_load = len({row.origin for row in rows}) == 1
            shares.append(Share(loaded_as=rows[0] if is_one_load else None))
            parts = {part_of(item) for row in rows for item in row.items} - {WHOLE_RUN}
            by_part = dict.fromkeys(parts, shares[-1]) | by_part
        for number, origin in enumerate(self.origins):
            known = (by_part[p] for p in map(part_of, origin.items) if p in by_part)
            next(known, rest).origins.append(number)
        return [each for each in (*shares, rest) if each.origins] or [rest]

    def _loaded_outputs(self) -> Iterator[list[Row]]:
        if not (passes := list(self._step.earlier_passes.order_by("pk"))):
            return
        loads = Load.objects.filter(run__in=self._step.run.passes).exclude(state=Load.State.UNDONE)
        loaded: set[object] = set(loads.values_list("file", "email", "name"))
        writers = [name for name, action in ACTIONS.items() if action.loads]
        writes = StepRun.objects.filter(run__in=self._step.run.passes, action__in=writers)
        for each in writes.filter(status=Status.SUCCEEDED):
            loaded.update(row.origin for _, row in Table(each).first_rows())
        for earlier in passes:
            rows = [row for _, row in Table(earlier).first_rows()]
            if any(row.origin in loaded for row in rows):
                yield rows

    def blocks(self, result: Result, share: Share) -> Iterator[Block]:
        is_one_load = share.loaded_as and len(share.loaded_as.items) > 1
        if result.summary.is_traced and not is_one_load:
            return self._each_from_its_own(result)
        return self.numbered((each for each, _ in result.blocks()), self.origin_of_all(share))

    def _each_from_its_own(self, result: Result) -> Iterator[Block]:
        origins = list(map(self.with_lookups, self.origins))
        for columns, (numbers, lines) in result.blocks():
            block, start = Block(columns, lines, Row({})), 0
            for number, alike in groupby(numbers.values):
                part = slice(start, start := start + len(list(alike)))
                own = block if part == slice(0, len(block)) else block[part]
                yield replace(own, origin=origins[number])

    def with_lookups(self, row: Row) -> Row:
        own, more = row.lineage or Lineage(), self.looked_up
        if more == Lineage():
            return row
        parents = (*own.parents, *(each for each in more.parents if each not in own.parents))
        lineage = Lineage(parents, own.records | more.records, own.files | more.files)
        return replace(row, lineage=lineage if row.lineage else more)

    def origin_of_all(self, share: Share) -> Row:
        """Save Rows makes one load of such rows, and knows it again by their source."""
        rows = [self.origins[number] for number in share.origins]
        lineage = Lineage.of([*rows, Row({}, lineage=self.looked_up)])
        if share.loaded_as:
            return replace(share.loaded_as, lineage=lineage)
        if len(rows) == 1:
            return self.with_lookups(rows[0])
        if not lineage.parents:
            return Row({}, source=Source(None, self._name, "", 0), lineage=lineage)
        is_one_file = len({row.origin for row in rows}) == 1 and rows[0].source
        if is_one_file or (rows[0].record and len({row.record for row in rows}) == 1):
            return replace(rows[-1], lineage=lineage)  # So it ranks by when its email came.
        name = f"{self._name} in run {self._step.run.pk}"
        return Row({}, source=Source(None, name, "", 0), lineage=lineage)

    def numbered(
        self, parts: Iterable[dict[str, Cells]], origin: Row, start: int = 1
    ) -> Iterator[Block]:
        """No line of a file is theirs, so they count as a sheet of their own."""
        if origin.source and not origin.source.name.startswith(self._name):
            origin = replace(origin, source=origin.source._replace(sheet=self._name))
        for columns in parts:
            size = size_of(columns)
            yield Block(columns, Cells(list(range(start, start := start + size))), origin)
