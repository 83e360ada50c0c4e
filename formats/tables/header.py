"""Which of the rows at the top of a sheet names the columns."""

import re
from functools import lru_cache

from common.errors import InvalidInput
from formats.tables.column_types import type_of
from formats.tables.grid import Batch, Sheet, Texts
from formats.tables.scales import is_scale
from formats.tables.values import quoted

YEAR = re.compile(r"\x00?(19|20)\d\d")
_WORD = re.compile(r"^\W*[^\W\d]")
_UNIT = re.compile(r"\(\D*\)|\[\D*\]|[-=_:%$€£¥]+|USD|EUR|GBP|CHF|JPY|k?g|[kcm]?m|pcs|units")
_type_of = lru_cache(2000)(type_of)  # The rows ahead are looked at many times.


def filled(row: Texts) -> list[str]:
    return [cell for cell in map(str.strip, row) if cell]


def types(row: Texts) -> list[str]:
    return [_type_of(cell.strip()) for cell in row]


def only_words(row: Texts) -> bool:
    return set(types(filled(row))) == {"text"}


def is_units(row: Texts, below: list[list[str]]) -> bool:
    """USD is a unit above amounts, and a value above other currencies."""
    if row[0].strip().isalnum() or all(map(only_words, below)):
        return False
    words = [column for column, cell in enumerate(row) if cell.strip().isalpha()]
    is_value = any(_types_in(column, below) == {"text"} for column in words)
    return not is_value and all(_UNIT.fullmatch(e) or is_scale(e) for e in filled(row))


def with_scales(names: Texts, units: Texts) -> list[str]:
    """Amounts in thousands are not those of a column that has the same name without them."""
    scales = {at: each for at, each in enumerate(map(str.strip, units)) if _is_bare_scale(each)}
    return [f"{name} {scales.get(at, '')}".strip() for at, name in enumerate(names)]


def _is_bare_scale(cell: str) -> bool:
    return is_scale(cell) and not _UNIT.fullmatch(cell)


def _types_in(column: int, rows: list[list[str]]) -> set[str]:
    return set(types([row[column] for row in rows if column < len(row)])) - {""}


def _has_figures(row: Texts) -> bool:
    return "number" in types([cell for cell in filled(row) if not YEAR.fullmatch(cell)])


def header_index(top: Batch, sheet: Sheet) -> int:
    index = _past_details(top, _first_wide_row(top.rows), sheet)
    if _has_figures(top.rows[index]):
        # It is the widest only because a value holds the separator.
        above = (n for n, row in enumerate(top.rows[:index]) if len(filled(row)) > 1)
        index = next((n for n in above if only_words(top.rows[n])), index)
    index = _past_false_header(top, index, sheet)
    header, first = top.rows[index], top.rows[min(index + 1, len(top.rows) - 1)]
    for name, own, below in zip(header, types(header), types(first), strict=False):
        if own == below and own in ("number", "date") and not YEAR.fullmatch(name.strip()):
            raise InvalidInput(
                f"{sheet.place(top.lines[index])} holds values, such as {quoted(name)}, where "
                "column names should be. Set Header row, or give Headers if the file has none.",
                field="header_row",
            )
    return index


def _is_detail(row: Texts) -> bool:
    """Such as "Fund:, Alpha, Date:, 31/01/2026"."""
    labels = [cell.endswith(":") for cell in filled(row)]
    return len(labels) > 3 and all(labels[::2]) and not any(labels[1::2])


def _first_wide_row(rows: list[list[str]]) -> int:
    counts = [1 if _is_detail(row) else len(filled(row)) for row in rows]
    widest = max(counts)

    def is_wide(index: int) -> bool:
        count, below = counts[index], sorted(counts[index + 1 :])
        if count == widest or count == 1:
            return count == widest
        lacks_one_name = count * 2 > widest and count >= below[len(below) // 2] - 1
        return lacks_one_name or (len(below) > 2 and count >= below[-2])

    return next(filter(is_wide, range(len(rows))))


def _past_details(top: Batch, index: int, sheet: Sheet) -> int:
    """Pairs such as "Fund:, Alpha" are as wide as the header of a narrow table."""
    for later in range(index + 1, len(top.rows) - 1):
        above, row = filled(top.rows[later - 1]), filled(top.rows[later])
        if len(above) > 2 or not top.rows[index][0].strip():
            break
        if len(row) < 2 or not only_words(row) or row[0].endswith(":"):
            continue
        has_gap = top.lines[later] > top.lines[later - 1] + 1
        has_values = not only_words(top.rows[later + 1])
        is_wider = len(row) > 2 and len(filled(top.rows[later + 1])) > 2
        if above[0].endswith(":") or (is_wider and (has_gap or has_values)):
            return later
        if has_gap and has_values and later < 10:
            if not only_words(top.rows[index]):
                return later
            raise _two_headers(top, index, later, sheet)
    return index


def _past_false_header(top: Batch, index: int, sheet: Sheet) -> int:
    """Words at the top of every column of figures are names, and must not load as a row."""
    below = top.rows[index + 2 : index + 12]
    if not below:
        return index
    row = top.rows[index + 1]
    names = [
        cell
        for column, cell in enumerate(row)
        if _types_in(column, below) in ({"number"}, {"date"})
    ]
    are_names = len(set(names)) > 1 and set(types(names)) == {"text"} and only_words(row)
    if not are_names or not all(map(_WORD.search, names)):
        return index
    if is_units(row, below) or row == top.rows[index]:
        return index
    if top.lines[index + 1] > top.lines[index] + 1:
        return index + 1
    raise _two_headers(top, index, index + 1, sheet)


def _two_headers(top: Batch, one: int, other: int, sheet: Sheet) -> InvalidInput:
    return InvalidInput(
        f"{sheet.place(top.lines[one])} or row {top.lines[other]} could name the columns. "
        "Set Header row. If the names take two rows, choose the lower one and give Headers.",
        field="header_row",
    )
