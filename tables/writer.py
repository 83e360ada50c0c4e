"""Writes rows as a file, piece by piece. No cell can run as a formula."""

import codecs
import csv
import io
import json
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import IO, Any

from core.errors import SparkError
from core.iterables import batched

Rows = Iterable[Mapping[str, Any]]

FORMULA_STARTS = ("=", "+", "-", "@")
XLSX_ROWS = 1_048_576
XLSX_CELL = 32_767
CUT_MARK = " [cut: too long for a cell]"


def _jsonl(columns: Sequence[str], rows: Rows) -> Iterator[bytes]:
    for row in rows:
        line = json.dumps(row, ensure_ascii=False)
        # Some readers take these for the end of a line.
        for mark in "\x85\u2028\u2029":
            line = line.replace(mark, f"\\u{ord(mark):04x}")
        yield line.encode() + b"\n"


def _csv(columns: Sequence[str], rows: Rows) -> Iterator[bytes]:
    yield codecs.BOM_UTF8  # Without it, Excel reads UTF-8 as a legacy code page.
    cells = ([_cell(row.get(name)) for name in columns] for row in rows)
    for lines in batched(chain([columns], cells), 50):
        text = io.StringIO(newline="")
        csv.writer(text).writerows(map(_defused, line) for line in lines)
        yield text.getvalue().encode()


def _xlsx(columns: Sequence[str], rows: Rows) -> Iterator[bytes]:
    """A workbook is whole or nothing, so it is built on disk before its first piece is given."""
    with ExitStack() as on_failure:
        book = on_failure.enter_context(tempfile.TemporaryFile())
        _write_xlsx(columns, rows, book)
        on_failure.pop_all()
    return _pieces_of(book)


def _pieces_of(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while piece := file.read(1 << 16):
            yield piece


def _write_xlsx(columns: Sequence[str], rows: Rows, out: IO[bytes]) -> None:
    import xlsxwriter

    options = {"constant_memory": True, "use_zip64": True}
    with _write_errors_unwrapped(), xlsxwriter.Workbook(out, options) as book:
        sheet, bold = book.add_worksheet(), book.add_format({"bold": True})
        sheet.freeze_panes(1, 0)
        for place, name in enumerate(columns):
            sheet.write_string(0, place, name, bold)
        for line, row in enumerate(rows, 1):
            if line == XLSX_ROWS:
                raise SparkError(f"A sheet holds {XLSX_ROWS - 1:,} rows at most. Use CSV.")
            for place, name in enumerate(columns):
                _write_cell(sheet, line, place, _cell(row.get(name)))


@contextmanager
def _write_errors_unwrapped() -> Iterator[None]:
    from xlsxwriter.exceptions import FileCreateError

    try:
        yield
    except FileCreateError as error:
        raise SparkError(f"The workbook cannot be written: {error}.") from None


def _write_cell(sheet: Any, line: int, place: int, value: str | int | float) -> None:
    if not isinstance(value, str):
        sheet.write(line, place, value)
        return
    if len(value) > XLSX_CELL:
        value = value[: XLSX_CELL - len(CUT_MARK)] + CUT_MARK
    if value.startswith("<r>") and value.endswith("</r>"):
        value += " "  # XlsxWriter would copy this into the sheet as markup.
    sheet.write_string(line, place, value)


def _cell(value: Any) -> str | int | float:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False) if value else ""
    return "" if value is None else value


def _defused(value: str | int | float) -> str | int | float:
    if isinstance(value, str) and value.lstrip().startswith(FORMULA_STARTS):
        return "'" + value
    return value


WRITERS: dict[str, Callable[[Sequence[str], Rows], Iterator[bytes]]] = {
    "jsonl": _jsonl,
    "csv": _csv,
    "xlsx": _xlsx,
}
