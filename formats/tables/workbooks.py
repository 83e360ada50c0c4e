"""XLSX, XLSM, XLSB, XLS and ODS, which are opened in a process of their own."""

import io
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from datetime import date, datetime, time, timedelta
from functools import lru_cache, partial
from itertools import chain, groupby
from math import isfinite
from typing import Any

from pydantic_core import from_json, to_json

from common.deadline import Deadline
from common.errors import InvalidInput
from common.isolated_process import run_isolated
from common.iterables import batched
from formats.tables.column_types import type_of
from formats.tables.grid import (
    BATCH_ROWS,
    Batch,
    Sheet,
    Source,
    Span,
    Spool,
    check_size,
    clean,
    left_out,
    sheets_named,
)
from formats.tables.header import only_words
from formats.tables.sheet_marks import STYLES, Marks, currencies_in, marks_in
from formats.tables.values import MOST_DIGITS, STORED, UNCALCULATED, stored

_TOP_ROWS = 200
_WIDEST_COVER = 3
_COVER = re.compile(
    r"\W*(cover|title|front|info|notes?|read ?me|disclaimer)( ?(page|sheet))?\W*$", re.I
)
_SHOWN = f"%.{MOST_DIGITS}g"
_PADDING = re.compile(rb'formatCode="00+"')
_Packed = tuple[range, bytes, int]  # A batch's lines, its cells as JSON, and its width.
_ByCell = dict[tuple[int, int], str]  # By line, and by column from 1.


class _Amount(str):
    """A stored number with its currency, which must not be cleaned as text is."""


def workbook(data: bytes, wanted: str, deadline: Deadline) -> Source:
    """It is opened once, and never held in the worker."""
    return _source(run_isolated(_read, data, wanted, deadline=deadline))


def workbook_here(data: bytes, wanted: str) -> Source:
    """For a caller that is in a process of its own already."""
    return _source(_read(data, wanted))


def _source(results: Iterable[Any]) -> Source:
    spool, notes, sheets = Spool(), [], {}

    def batches(name: str) -> Iterator[Batch]:
        for lines, cells, width in spool.items(name):
            yield Batch(lines, from_json(cells, cache_strings=False), [width] * len(lines))

    for result in results:
        if isinstance(result, str):
            notes.append(result)
        elif isinstance(result[1], Marks):
            name, (merged, hidden, _, left) = result[0], result[1]
            own = partial(batches, name)
            sheets[name] = Sheet(name, own, None, merged, frozenset(hidden), left=left)
        else:
            spool.add(*result)
    return Source(list(sheets.values()), notes)


def open_book(data: bytes) -> tuple[Any, list[str], list[str]]:
    """With the names of its sheets, and of the hidden ones. Call it in a process of its own."""
    import python_calamine as calamine

    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
    except calamine.PasswordError:
        raise InvalidInput("The workbook needs a password. Add it to the file's vault.") from None
    except calamine.CalamineError:
        raise InvalidInput(
            "The file is not a workbook, or it is damaged or locked. Ask its sender for it again."
        ) from None
    sheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    hidden = [sheet.name for sheet in sheets if sheet.visible != calamine.SheetVisibleEnum.Visible]
    return book, names, hidden


def _read(data: bytes, wanted: str) -> Iterator[str | tuple[str, _Packed | Marks]]:
    """Notes, and batches and marks with the names of their sheets."""
    book, names, hidden = open_book(data)
    # Opening a sheet parses all of it, and finding its merged cells would do so again.
    opened = lru_cache(1)(partial(book.get_sheet_by_name, load_merged_cells=False))
    if wanted:
        chosen = sheets_named(wanted, names, hidden)
    else:
        chosen = [_first_table(opened, [name for name in names if name not in hidden] or names)]
        yield from left_out(chosen[0], names)
    for name in chosen:
        if not (sheet := opened(name)).start:
            continue
        is_xlsx = _is_xlsx(data)
        merged, hidden_rows, uncalculated, _ = marks_in(data, name) if is_xlsx else ([], [], [], 0)
        texts = _padded_numbers(data, name) | dict.fromkeys(uncalculated, UNCALCULATED)
        if not data.startswith(b"PK"):  # Of the other formats, calamine has them only for XLS.
            ranges = book.get_sheet_by_name(name).merged_cell_ranges or ()
            merged = [(t + 1, a, b + 1, z) for (t, a), (b, z) in ranges]
        for each in _batches(sheet, texts, currencies_in(data, name) if is_xlsx else {}, merged):
            yield name, each
        left = sheet.start[1]
        merged = [(t, a - left, b, z - left) for t, a, b, z in merged if a >= left]
        yield name, Marks(merged, hidden_rows, [], left)


def _is_xlsx(data: bytes) -> bool:
    return data.startswith(b"PK") and b"xl/workbook.xml" in data


def _first_table(opened: Callable[[str], Any], names: list[str]) -> str:
    """A cover or a sheet of notes has a cell or two in a row, however far apart they stand."""
    widest = {}
    for name in names:
        top = opened(name).to_python(nrows=_TOP_ROWS)
        rows = [cells for row in top if (cells := [cell for cell in row if cell != ""])]
        width = max(map(len, rows), default=0)
        widest[name] = width > 1 and not _is_cover(name, rows, width), width
        if widest[name] > (True, 2):
            break
    return max(widest, key=widest.__getitem__)


def _is_cover(name: str, rows: list[list[Any]], width: int) -> bool:
    """One line of nothing but names may be an empty report, so that takes the sheet's word."""
    if _COVER.match(name) and (len(rows) == 1 or width <= _WIDEST_COVER):
        return True
    if len(rows) > 1 or width > _WIDEST_COVER:
        return False
    are_names = all(isinstance(cell, str) and ":" not in cell for cell in rows[0])
    return not (are_names and only_words(rows[0]))


def _padded_numbers(data: bytes, name: str) -> _ByCell:
    """Cells that a format such as 00000 shows with leading zeros, which calamine does not see."""
    if not data.startswith(b"PK"):
        return {}
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if STYLES not in archive.namelist() or not _PADDING.search(archive.read(STYLES)):
            return {}
    import openpyxl

    sheet = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)[name]
    sheet.reset_dimensions()  # Some programs write wrong ones.
    return {
        (cell.row, cell.column): str(cell.value).zfill(len(cell.number_format))
        for row in sheet.iter_rows()
        for cell in row
        if type(cell.value) is int and set(cell.number_format) == {"0"}
    }


def _repeat_labels(cells: list[list[Any]], merged: Iterable[Span], start: tuple[int, int]) -> None:
    """A name or date that is merged down its column is that of each row. An amount is not."""
    for top, left, bottom, right in merged:
        row, column = top - 1 - start[0], left - start[1]
        if left != right or not (0 <= row < len(cells) and 0 <= column < len(cells[0])):
            continue
        label = cells[row][column]
        if isinstance(label, date) or (type(label) is str and type_of(label) != "number"):
            for own in cells[row + 1 : bottom - start[0]]:
                if own[column] == "" and any(type(cell) in (int, float) for cell in own):
                    own[column] = label


def _batches(
    sheet: Any, shown: _ByCell, currencies: _ByCell, merged: Iterable[Span]
) -> Iterator[_Packed]:
    check_size(sheet.width, sheet.height)
    line, left = sheet.start[0] + 1, sheet.start[1] + 1
    cells = sheet.to_python(preserve_errors=True)
    for (row, column), text in shown.items():
        if 0 <= row - line < len(cells) and 0 <= column - left < len(cells[0]):
            cells[row - line][column - left] = text
    for (row, column), currency in currencies.items():
        # An empty cell may have a format too, and lie outside the others.
        own = cells[row - line] if 0 <= row - line < len(cells) else []
        if 0 <= column - left < len(own) and type(number := own[column - left]) in (int, float):
            own[column - left] = _Amount(f"{_float(float(number))} {currency}")
    _repeat_labels(cells, merged, sheet.start)
    for rows in batched(cells, BATCH_ROWS):
        texts = chain.from_iterable(zip(*map(_texts, zip(*rows, strict=True)), strict=True))
        yield range(line, line + len(rows)), to_json(list(texts)), len(rows[0])
        line += len(rows)


def _texts(column: Iterable[Any]) -> list[str]:
    texts: list[str] = []
    for kind, run in groupby(column, type):
        cells = list(run)
        texts += _strings(cells) if kind is str else map(_WRITERS.get(kind, _error), cells)
    return texts


def _strings(cells: list[str]) -> Iterable[str]:
    together = "\n".join(cells)
    return cells if clean(together) == together else map(clean, cells)


def _float(cell: float) -> str:
    if cell.is_integer():
        # Past this the last digits are lost, and writing it out would make some up.
        return f"{STORED}{int(cell)}" if abs(cell) < 2**53 else f"{cell:.{MOST_DIGITS - 1}E}"
    # Spreadsheets show no more digits than this. The rest is the noise of binary fractions.
    number = _SHOWN % cell
    return stored(number) if isfinite(cell) else number


def _duration(cell: timedelta) -> str:
    minutes, seconds = divmod(round(abs(cell.total_seconds())), 60)
    return f"{'-' * (cell.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def _error(cell: Any) -> str:
    return str(cell.value)


_WRITERS: dict[type, Callable[[Any], str]] = {
    bool: lambda cell: str(cell).lower(),
    int: lambda cell: f"{STORED}{cell}",
    float: _float,
    _Amount: str,
    date: date.isoformat,
    datetime: datetime.isoformat,
    time: time.isoformat,
    timedelta: _duration,
}
