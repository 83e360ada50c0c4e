"""Gives each column its type. The last cell can change that, so the rows wait in a spool."""

from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import date
from itertools import chain, count, groupby
from typing import Any, NamedTuple

from common.deadline import Deadline
from common.errors import InvalidInput
from common.iterables import batched
from common.text import folded
from formats.tables.cells import Cells, rows_a_block
from formats.tables.column_types import ColumnStudy, settle
from formats.tables.grid import BATCH_ROWS, Sheet, Spool, Texts, check_size
from formats.tables.options import ReadOptions
from formats.tables.values import known_date_in, quoted

_RECENT_DAYS, _DISTANT_DAYS = 35, 300


class SheetBlock(NamedTuple):
    """Consecutive rows of one sheet, a column at a time."""

    sheet: str
    lines: Sequence[int]
    columns: list[Cells]


class TypedRows:
    def __init__(self, options: ReadOptions, deadline: Deadline) -> None:
        self._options, self._deadline, self._spool = options, deadline, Spool()
        self._studies: dict[str, ColumnStudy] = {}

    def declare(self, names: Sequence[str]) -> list[ColumnStudy]:
        for name in names:
            if folded(name) not in self._studies:
                self._studies[folded(name)] = ColumnStudy(name, self._options)
        check_size(len(self._studies))
        return [self._studies[folded(name)] for name in names]

    def add(
        self, sheet: Sheet, label: str, lines: Sequence[int], columns: dict[str, Texts]
    ) -> None:
        """`label` is what the rows will give as their sheet."""
        studies = zip(self.declare([*columns]), columns.values(), strict=True)
        drafts = {folded(study.name): study.see(cells, lines, sheet) for study, cells in studies}
        self._spool.add(None, (label, lines, drafts))

    def finish(self, named: Collection[str], comma_separated: bool) -> None:
        """A column that is empty and was not `named` in the file is left out."""
        kept = set(map(folded, named))
        self._studies = {key: s for key, s in self._studies.items() if s.filled or key in kept}
        settle(list(self._studies.values()), comma_separated, self._options.decimal_mark)

    def _currency_column(self, study: ColumnStudy) -> str:
        stem = f"{study.name} currency"
        names = chain([stem], (f"{stem} {copy}" for copy in count(2)))
        return next(name for name in names if folded(name) not in self._studies)

    @property
    def columns(self) -> list[Any]:
        columns = []
        for study in self._studies.values():
            columns.append({"name": study.name, "type": study.type})
            if study.has_codes:
                columns.append({"name": self._currency_column(study), "type": "text"})
        return columns

    @property
    def notes(self) -> list[str]:
        return [note for study in self._studies.values() for note in study.notes()]

    @property
    def signs(self) -> dict[str, str]:
        """For each column of numbers, its currency's sign or nothing."""
        return {s.name: s.sign for s in self._studies.values() if s.type == "number"}

    def refuse_year_first(self, arrival: Callable[[], date | None]) -> None:
        """26/03/04 is hardly in 2004 if it came in March 2026, and all its like fit that too."""
        dated = [study.year_first for study in self._studies.values() if study.type == "date"]
        days = {cell: day for each in dated if each for cell, day in each.items()}
        if self._options.day_first is not None or not days or None in dated:
            return
        if not (today := arrival()) or any(abs(e.year - today.year) > 1 for e in days.values()):
            return
        for cell, day in days.items():
            read = known_date_in(cell, day_first=True)
            is_far = read and abs(date.fromisoformat(read) - today).days > _DISTANT_DAYS
            if is_far and abs(day - today).days <= _RECENT_DAYS:
                raise InvalidInput(
                    f"{quoted(cell)} could be {read} or, with the year first, {day}. If the day "
                    "comes first, set Day-first dates to yes. If the year does, set it to no, and "
                    "use parse_date in Map Columns.",
                    field="day_first",
                )

    def blocks(self) -> Iterator[SheetBlock]:
        size = max(1, rows_a_block(len(self._studies)) // BATCH_ROWS)
        for (label, keys), alike in groupby(self._spool.items(None), lambda e: (e[0], {*e[2]})):
            for batches in batched(alike, size):
                self._deadline.check()
                lines = list(chain.from_iterable(lines for _, lines, _ in batches))
                columns = []
                for key, study in self._studies.items():
                    own = [drafts[key] for *_, drafts in batches] if key in keys else []
                    for read in [study.values, *[study.codes] * study.has_codes]:
                        columns.append(read(own) if own else Cells.repeated(None, len(lines)))
                yield SheetBlock(label, lines, columns)
