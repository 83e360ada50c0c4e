"""What every format is read into: sheets of rows of text."""

import pickle
import unicodedata
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import accumulate, chain, pairwise
from tempfile import SpooledTemporaryFile
from typing import Any, NamedTuple

from common.errors import InvalidInput, listed
from common.iterables import batched
from formats.mime.charsets import storable

BATCH_ROWS = 1000
MOST_COLUMNS = 2000
# For documents in which a few bytes can stand for many cells.
MOST_CELLS = 10_000_000
_SPOOLED_IN_MEMORY = 1 << 20


Texts = Sequence[str]  # The cells of a row, or of a stretch of a column.


class NotATable(InvalidInput):
    """It is something else, and not a table with a fault."""


@dataclass
class Batch:
    """Some rows, with their cells in one list: a list for each row would cost more than parsing."""

    lines: Sequence[int]
    cells: list[str]
    widths: list[int]

    @classmethod
    def of(cls, lines: Sequence[int], rows: Sequence[list[str]]) -> "Batch":
        return cls(lines, list(chain.from_iterable(rows)), list(map(len, rows)))

    def __len__(self) -> int:
        return len(self.widths)

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        return zip(self.lines, self.rows, strict=True)

    @cached_property
    def rows(self) -> list[list[str]]:
        edges = pairwise(accumulate(self.widths, initial=0))
        return [self.cells[start:stop] for start, stop in edges]

    @cached_property
    def width(self) -> int:
        """That of every row, or 0 if they differ."""
        return self.widths[0] if self and self.widths.count(self.widths[0]) == len(self) else 0

    def column(self, index: int) -> list[str]:
        if index < self.width:
            return self.cells[index :: self.width]
        return [row[index] if index < len(row) else "" for row in self.rows]

    def part(self, start: int, stop: int | None = None) -> "Batch":
        widths, first = self.widths[start:stop], sum(self.widths[:start])
        return Batch(self.lines[start:stop], self.cells[first : first + sum(widths)], widths)

    def last_rows(self, count: int) -> list[list[str]]:
        widths = self.widths[-count:]
        edges = pairwise(accumulate(widths, initial=len(self.cells) - sum(widths)))
        return [self.cells[start:stop] for start, stop in edges]

    def plus(self, other: "Batch") -> "Batch":
        if not self:
            return other
        lines = [*self.lines, *other.lines]
        return Batch(lines, self.cells + other.cells, self.widths + other.widths)

    def only(self, wanted: Callable[[list[str]], object]) -> "Batch":
        kept = [index for index, row in enumerate(self.rows) if wanted(row)]
        return Batch.of([self.lines[index] for index in kept], [self.rows[index] for index in kept])


class Spool:
    """Keeps what was read until it is wanted, on disk if it is much."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_SPOOLED_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._offsets: dict[object, list[int]] = {}

    def add(self, key: object, item: object) -> None:
        self._offsets.setdefault(key, []).append(self._file.seek(0, 2))
        pickle.dump(item, self._file)

    def items(self, key: object) -> Iterator[Any]:
        for offset in self._offsets.get(key, ()):
            self._file.seek(offset)
            yield pickle.load(self._file)


Box = tuple[float, float, float, float]  # Left, top, right, bottom, in points from the top left.
Span = tuple[int, int, int, int]  # Top, left, bottom, right. The text stands at the top left.


class Spot(NamedTuple):
    """Where a row stands in a document that has pages."""

    page: int  # From 1.
    boxes: Sequence[Box | None]  # One for each cell.
    by_ocr: bool = False


@dataclass(frozen=True)
class Grid:
    """A table as it stands: untyped, and with its header and totals."""

    name: str
    page: int | None
    cells: list[list[str]]
    merged: Sequence[Span] = ()  # Rows and columns count from 0.
    boxes: Sequence[Sequence[Box | None]] = ()


@dataclass(frozen=True)
class Sheet:
    name: str
    batches: Callable[[], Iterator[Batch]]  # From the top, at every call.
    keys: Sequence[str] | None = None  # The column names, in a format that has no header row.
    merged: Sequence[Span] = ()  # By line, and by column from 0.
    hidden: Collection[int] = ()  # The lines that its own program does not show.
    spot: Callable[[int], Spot] | None = None  # Of a line, in a document that has pages.
    left: int = 0  # How many empty columns a workbook has before the first cell of each row.
    # Once it has been read: the last row's line, if the text stops there with no line break.
    unended: Callable[[], int] = int

    @cached_property
    def _spans(self) -> dict[int, list[Span]]:
        spans: dict[int, list[Span]] = {}
        for span in self.merged:
            spans.setdefault(span[0], []).append(span)
        return spans

    def spans_from(self, line: int) -> list[Span]:
        return self._spans.get(line, [])

    def place(self, line: int) -> str:
        if self.spot:
            return f"Page {self.spot(line).page}, row {line}"
        return f'Sheet "{self.name}", row {line}' if self.name else f"Row {line}"


@dataclass(frozen=True)
class Source:
    sheets: list[Sheet]
    notes: list[str]
    comma_separated: bool = False
    may_be_prose: bool = False
    by_ocr: bool = False  # Any of its text.
    # Its tables, page by page, if the format finds them by where their cells stand.
    grids: Callable[[], Iterable[Grid]] | None = None


def held_sheet(name: str, rows: list[list[str]], keys: Sequence[str] | None) -> Sheet:
    def batches() -> Iterator[Batch]:
        for number, batch in enumerate(batched(rows, BATCH_ROWS)):
            first = number * BATCH_ROWS + 1
            yield Batch.of(range(first, first + len(batch)), batch)

    return Sheet(name, batches, keys)


def clean(text: str) -> str:
    return unicodedata.normalize("NFC", storable(text))


def check_size(width: int, height: int = 1) -> None:
    if width > MOST_COLUMNS or width * height > MOST_CELLS:
        raise InvalidInput(
            f"The table has over {MOST_COLUMNS:,} columns or {MOST_CELLS:,} cells. "
            "Split it, or save a long table as CSV."
        )


def sheets_named(wanted: str, names: Iterable[str], hidden: Iterable[str] = ()) -> list[str]:
    """A hidden sheet is read only by its own name."""
    names, folded = list(names), wanted.casefold()
    pattern = "*" if folded == "all" else folded
    found = [name for name in names if name.strip().casefold() == folded] or [
        name for name in names if name not in hidden and fnmatchcase(name.casefold(), pattern)
    ]
    if not found:
        raise InvalidInput(
            f'No sheet matches "{wanted}". Set Sheet to one of: {listed(names[:50])}.',
            field="sheet",
        )
    return found


def left_out(chosen: str, names: Iterable[str]) -> list[str]:
    """The note for a sheet that nobody named."""
    others = [name for name in names if name != chosen]
    note = f'Read "{chosen}" and passed over: {listed(others[:50])}. Set Sheet to read others.'
    return [note] if others else []
