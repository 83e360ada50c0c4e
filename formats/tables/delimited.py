"""CSV and its kin, streamed."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, chain, dropwhile, islice
from typing import Any

from common.errors import InvalidInput
from formats.tables.grid import BATCH_ROWS, MOST_COLUMNS, Batch, Sheet, Source, check_size
from formats.tables.options import SEPARATORS
from formats.tables.prose import is_spaced
from formats.tables.quotes import with_quotes_doubled

Chunks = Callable[[], Iterator[str]]  # A file's text from the top, in whole lines.

_DECLARED = re.compile(r'"?sep=([^\r\n"])"?(?=[\r\n])', re.IGNORECASE)
_LINE_END = re.compile(r"\r\n?|\n")
# Of two that fit as well, the one that is rarer within a value comes first.
_USUAL = "\t;|,"


class _NotCsv(InvalidInput):
    pass


def delimited(chunks: Chunks, head: str, separator: str) -> Source:
    declared = _DECLARED.match(head)
    separator = SEPARATORS.get(separator, separator) or (declared[1] if declared else "")
    separator = separator or max(_USUAL, key=lambda each: _fit(head, each))
    name = next((name for name, each in SEPARATORS.items() if each == separator), separator)

    last_line, is_ended = 0, True

    def texts() -> Iterator[str]:
        nonlocal is_ended
        rest = chunks()
        for text in chain([next(rest, "")[declared.end() if declared else 0 :]], rest):
            is_ended = text.endswith(("\n", "\r"))
            yield text

    def batches() -> Iterator[Batch]:
        nonlocal last_line
        given = 0
        try:
            for batch in _batches(_lines(texts()), separator):
                last_line = batch.lines[-1]
                yield batch
                given += 1
        except _NotCsv:  # Mending is slow, so only a file that needs it pays.
            mended = with_quotes_doubled(_lines(texts()), separator)
            yield from islice(_batches(mended, separator), given, None)

    notes = [f"Separator: {name}."]
    sheet = Sheet("", batches, unended=lambda: 0 if is_ended else last_line)
    return Source([sheet], notes, separator == ",", is_spaced(head[:2000]))


def _lines(texts: Iterable[str]) -> Iterator[str]:
    return chain.from_iterable(io.StringIO(text, newline="") for text in texts)


def _reader(lines: Iterable[str], separator: str) -> Any:
    # Strict, or a quote that is never closed would swallow the rows after it.
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def _fit(head: str, separator: str) -> tuple[int, bool]:
    """How many of the first rows it cuts into as many cells, and whether the top row is one."""
    widths: list[int] = []
    try:
        for row in islice(_reader(_lines([head]), separator), 200):
            widths += [len(row)] if "".join(row).strip() else []
    except csv.Error:
        # A broken quote in the header must be reported, not read as part of one wide cell.
        if max(widths, default=1) == 1 and separator in head:
            return 0, True
    [(usual, alike)] = Counter(width for width in widths if width > 1).most_common(1) or [(0, 0)]
    # In a single column, one value may happen to hold the separator.
    if widths[:1] == [1] and alike == 1 and 1 in dropwhile((1).__eq__, widths):
        return 0, False
    return alike, widths[:1] == [usual]


def _batches(lines: Iterator[str], separator: str) -> Iterator[Batch]:
    reader = _reader(lines, separator)
    while True:
        first = reader.line_num + 1
        cells: list[str] = []
        widths: list[int] = []
        try:
            for row in islice(reader, BATCH_ROWS):
                cells += row
                widths.append(width := len(row))
                if width > MOST_COLUMNS:
                    check_size(width)
        except csv.Error as error:
            line = _starts(first, Batch((), cells, widths))[-1]
            raise _NotCsv(
                f"Line {line} is not valid CSV: {error}. Check its quotes, or set Separator."
            ) from None
        if not widths:
            return
        batch = Batch(range(first, reader.line_num + 1), cells, widths)
        if len(batch.lines) != len(batch):
            batch.lines = _starts(first, batch)[:-1]
        yield batch


def _starts(first: int, batch: Batch) -> list[int]:
    """The line on which each row starts, and then the line after the last."""
    heights = (1 + len(_LINE_END.findall(" ".join(row))) for row in batch.rows)
    return list(accumulate(heights, initial=first))
