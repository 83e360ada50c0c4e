"""CSV and its kin, streamed."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import accumulate, chain, dropwhile, islice

from core.errors import InvalidInput
from files.formats.grid import BATCH_ROWS, Batch, Sheet, Source, check_size
from files.formats.options import SEPARATORS

Chunks = Callable[[], Iterator[str]]  # A file's text from the top, in whole lines.

_DECLARED = re.compile(r'"?sep=([^\r\n"])"?(?=[\r\n])', re.IGNORECASE)
_LINE_END = re.compile(r"\r\n?|\n")
# Of two that fit as well, the one that is rarer within a value comes first.
_USUAL = "\t;|,"


def delimited(chunks: Chunks, head: str, separator: str) -> Source:
    declared = _DECLARED.match(head)
    separator = SEPARATORS.get(separator, separator) or (declared[1] if declared else "")
    separator = separator or max(_USUAL, key=lambda each: _rows_alike(head, each))
    name = next((name for name, each in SEPARATORS.items() if each == separator), separator)

    def batches() -> Iterator[Batch]:
        texts = chunks()
        first = next(texts, "")[declared.end() if declared else 0 :]
        return _batches(chain([first], texts), separator)

    return Source([Sheet("", batches)], [f"Separator: {name}."], comma_separated=separator == ",")


def _lines(text: str) -> io.StringIO:
    return io.StringIO(text, newline="")


def _rows_alike(head: str, separator: str) -> int:
    """How many of the first rows the separator cuts into the same number of cells."""
    widths: list[int] = []
    with suppress(csv.Error):
        for row in islice(
            csv.reader(_lines(head), delimiter=separator, skipinitialspace=True), 200
        ):
            widths += [len(row)] if "".join(row).strip() else []
    alike = max(Counter(width for width in widths if width > 1).values(), default=0)
    # In a single column, a few values may happen to hold the separator.
    lone_below = list(dropwhile((1).__eq__, widths)).count(1)
    return 0 if widths[:1] == [1] and alike == 1 and lone_below else alike


def _batches(texts: Iterator[str], separator: str) -> Iterator[Batch]:
    lines = chain.from_iterable(map(_lines, texts))
    # Strict, or a quote that is never closed would swallow the rows after it.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        first = reader.line_num + 1
        rows: list[list[str]] = []
        try:
            for row in islice(reader, BATCH_ROWS):
                rows.append(row)
                if len(row) > 100:
                    check_size(len(row))
        except csv.Error as error:
            raise InvalidInput(
                f"Line {_starts(first, rows)[-1]} is not valid CSV: {error}. "
                "Check its quotes, or set Separator."
            ) from None
        if not rows:
            return
        one_line_each = reader.line_num - first + 1 == len(rows)
        starts = range(first, reader.line_num + 1) if one_line_each else _starts(first, rows)[:-1]
        yield Batch(starts, rows)


def _starts(first: int, rows: list[list[str]]) -> list[int]:
    """The line on which each row starts, and then the line after the last."""
    heights = (1 + len(_LINE_END.findall(" ".join(row))) for row in rows)
    return list(accumulate(heights, initial=first))
