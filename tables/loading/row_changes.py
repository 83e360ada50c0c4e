"""How two readings of one file differ, row by row and cell by cell."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import zip_longest
from typing import Any, NamedTuple

from common.text import as_text, header_key
from tables.loading.modes import Part
from tables.models import Load
from tables.rows import rows_of

ADDED, REMOVED, CHANGED, CELLS = "added", "removed", "changed", "cells"
ROWS_SHOWN, LONGEST_CELL = 200, 500
# Of the rows that have yet to meet their other reading. Any more count as added or removed.
MOST_UNPAIRED = 200_000


class Line(NamedTuple):
    sheet: str
    number: int
    cells: dict[str, Any]  # Those that are filled, by `header_key`.

    @property
    def content(self) -> str:
        return repr(sorted(self.cells.items()))


def _lines(rows: Iterable[tuple[str, int | None, Mapping[str, Any]]]) -> Iterator[Line]:
    key_of = cache(header_key)
    for sheet, number, values in rows:
        cells = {key_of(name): cell for name, cell in values.items() if cell is not None}
        yield Line(sheet, number or 0, cells)


def lines_of(part: Part) -> Iterator[Line]:
    return _lines((*(row.source[2:] if row.source else ("", 0)), row.values) for row in part)


def lines_in(load: Load) -> Iterator[Line]:
    return _lines((row.sheet, row.line, row.values) for row in rows_of(load))


class RowChange(NamedTuple):
    kind: str
    line: Line
    label: str  # Its key, or else its first cell.
    cells: list[tuple[str, str | None, str | None]]  # The column, what it was and what it is.


class RowChanges:
    """Rows are paired by their place in the file and their key, and failing that by either."""

    def __init__(self, names: Iterable[str], key: Sequence[str]) -> None:
        """`names` are the columns of both readings, those of the later one first."""
        self._names: dict[str, str] = {}
        for name in names:
            self._names.setdefault(header_key(name), name)
        self._key = list(map(header_key, key))
        self.counts = Counter(dict.fromkeys((ADDED, REMOVED, CHANGED, CELLS), 0))
        self.shown: list[RowChange] = []

    def between(self, old: Iterable[Line], new: Iterable[Line]) -> "RowChanges":
        def exactly(line: Line) -> Hashable:
            return line.sheet, line.number, self._key_of(line)

        left = self._paired(old, new, exactly)
        for mark in (self._key_of,) * bool(self._key) + (_content, _place):
            left = self._paired(*left, mark)
        for line in left[0]:
            self._note(line, None)
        for line in left[1]:
            self._note(None, line)
        self.shown.sort(key=lambda each: _place(each.line))
        return self

    def _key_of(self, line: Line) -> Hashable:
        return tuple(str(line.cells.get(name)) for name in self._key)

    def _paired(
        self, old: Iterable[Line], new: Iterable[Line], mark: Callable[[Line], Hashable]
    ) -> tuple[list[Line], list[Line]]:
        """Gives those that are left. Both come in the file's order, so few wait at a time."""
        waiting: list[dict[Hashable, deque[Line]]] = [defaultdict(deque), defaultdict(deque)]
        for pair in zip_longest(old, new):
            for side, line in enumerate(pair):
                if line is None:
                    continue
                own, others, other = mark(line), waiting[1 - side], None
                if own in others:
                    other = others[own].popleft()
                    if not others[own]:
                        del others[own]
                elif len(waiting[side]) < MOST_UNPAIRED:
                    waiting[side][own].append(line)
                    continue
                self._note(*((other, line) if side else (line, other)))
        before, after = ([line for alike in each.values() for line in alike] for each in waiting)
        return before, after

    def _note(self, old: Line | None, new: Line | None) -> None:
        was, now = old.cells if old else {}, new.cells if new else {}
        if old and new and was == now:
            return
        kind = CHANGED if old and new else ADDED if new else REMOVED
        differing = [key for key in self._names if was.get(key) != now.get(key)]
        self.counts.update({kind: 1, CELLS: len(differing) if kind == CHANGED else 0})
        if len(self.shown) < ROWS_SHOWN and (line := new or old):
            telling = self._key or [key for key in self._names if key in line.cells][:1]
            label = ", ".join(_text(line.cells.get(key)) or "" for key in telling)
            cells = [(self._names[k], _text(was.get(k)), _text(now.get(k))) for k in differing]
            self.shown.append(RowChange(kind, line, label, cells))


def _content(line: Line) -> Hashable:
    return line.content


def places_of(lines: Iterable[Line]) -> set[tuple[str, int]]:
    return set(map(_place, lines))


def _place(line: Line) -> tuple[str, int]:
    return line.sheet, line.number


def _text(cell: Any) -> str | None:
    return None if cell is None else as_text(cell)[:LONGEST_CELL]
