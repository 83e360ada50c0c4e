"""Writes rows as a file. No cell can run as a formula."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO, Any

from core.errors import SparkError

Rows = Iterable[Mapping[str, Any]]

FORMULA_STARTS = ("=", "+", "-", "@")
XLSX_ROWS = 1_048_576
XLSX_CELL = 32_767
CUT_MARK = " [cut: too long for a cell]"


def _write_jsonl(columns: Sequence[str], rows: Rows, out: IO[bytes]) -> None:
    for row in rows:
        line = json.dumps(row, ensure_ascii=False)
        # Some readers take these for the end of a line.
        for mark in "\x85\u2028\u2029":
            line = line.replace(mark, f"\\u{ord(mark):04x}")
        out.write(line.encode() + b"\n")


def _write_csv(columns: Sequence[str], rows: Rows, out: IO[bytes]) -> None:
    # Without the byte order mark, Excel reads UTF-8 as a legacy code page.
    text = io.TextIOWrapper(out, encoding="utf-8-sig", newline="")
    writer = csv.writer(text)
    writer.writerow(map(_defused, columns))
    writer.writerows([_defused(_cell(row.get(name))) for name in columns] for row in rows)
    text.detach()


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


WRITERS: dict[str, Callable[[Sequence[str], Rows, IO[bytes]], None]] = {
    "jsonl": _write_jsonl,
    "csv": _write_csv,
    "xlsx": _write_xlsx,
}
