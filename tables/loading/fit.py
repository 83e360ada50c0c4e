"""Whether a file belongs in a table: by its columns, and by what they hold."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from common.errors import SparkError, listed
from common.text import header_key
from formats.tables.column_types import names_a_label, type_of
from formats.tables.values import is_missing
from formats.tables.ways import Stretch
from tables.loading.modes import Part, place_of
from workflows.definitions.schema import each_step
from workflows.engine.step import Step
from workflows.table import Column, Row

ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(T.+)?")
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?")
_POINT_OR_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_IDENTIFIER = re.compile(r".*((?<![ab])id|no\.?|number|code|ref|#)|account|fund|year|month")
_FAULT = re.compile(r"#(DIV/0!|REF!|VALUE!|NAME\?|NUM!|NULL!|SPILL!|CALC!|UNCALCULATED|##+)")
_AWAITED = re.compile(
    r"t\.?b\.?[acd]\.?|to (be \w+|follow|come)|pending|await(ed|ing.*)|unknown|unavailable|nil"
    r"|not (yet )?(available|known|priced)|n/?[av]\.?|missing|suspended|see note.*|\?+",
    re.IGNORECASE,
)
ACCEPT = "If the layout has really changed, set When the layout changes to accept, and Retry."


class BadFile(SparkError):
    """This file cannot load. Others still can."""


class OtherColumns(BadFile):
    """It is another report."""


def is_figure(name: str, type: str) -> bool:
    return type == "number" and not _IDENTIFIER.fullmatch(header_key(name))


def is_unlike(given: Collection[str], known: Mapping[str, str]) -> bool:
    """It lacks most of the known columns, or has others in place of half, or of all the figures.

    `known` gives each column's type. Any two reports of one sender share a fund and a date.
    """
    shared = set(given) & set(known)
    figures = {key for key in known if is_figure(key, known[key])}
    if 2 * len(shared) < len(known):
        return True
    is_replaced = 2 * len(shared) == len(known) > 0 or bool(figures and not figures & shared)
    return is_replaced and len(given) > len(shared)


def family(type: str) -> str:
    return "date" if type == "datetime" else type


def stray_cell(rows: Iterable[Row], name: str, type: str) -> str:
    """Names the first cell that is no number, or no date. An identifier such as 007 is a number."""
    for row in rows:
        cell = str(row.values.get(name) or "")
        if type_of(cell) not in ("", family(type)) and not (type == "number" and cell.isdigit()):
            return _named(row, name, type)
    return ""


def _named(row: Row, name: str, type: str) -> str:
    cell = str(row.values[name])[:60]
    return f"{name} holds {family(type)}s, and this file has {cell!r} there, in {place_of(row)}."


def require_columns(
    part: Part, table: str, layouts: Sequence[Sequence[Any]], matching: Collection[str]
) -> None:
    """It must be like one of `layouts`, if there is any. A number in `matching` is no figure."""
    given = set(map(header_key, part.first.values))
    keys = dict.fromkeys(map(header_key, matching), "text")
    types = {header_key(c["name"]): c.get("type") for columns in layouts for c in columns} | keys
    known = [{header_key(each["name"]): each["name"] for each in columns} for columns in layouts]
    if known and all(is_unlike(given, {key: types[key] for key in each}) for each in known):
        lacking = listed(name for key, name in known[0].items() if key not in given)
        raise OtherColumns(f"It does not belong in {table!r}, as it lacks {lacking}. {ACCEPT}")


def keep_types(part: Part, known: Sequence[Any]) -> None:
    """Gives the part's columns the table's types, or refuses a file that would make them text."""
    types = {header_key(each["name"]): each["type"] for each in known}
    _blank_placeholders(part, _texts_among(part, lambda key: key in types and not types[key]))
    part.columns = [
        _typed(part, column, types.get(header_key(column["name"])) or "text")
        for column in part.columns
    ]


def keep_earlier_types(part: Part, earlier: Sequence[Any], matching: Collection[str]) -> None:
    """For a file that is read again. The mend may give a column another type, or a key text."""
    codes = {header_key(name) for name in matching if is_mapped_as_text(part.step, name)}
    kept = {header_key(each["name"]) for each in part.columns} - codes
    for column in (each for each in earlier if header_key(each["name"]) in kept):
        with suppress(BadFile):
            keep_types(part, [column])


def leave_untyped(part: Part, typed: Collection[str], refuses: bool) -> None:
    """A day of dashes, or a broken formula, must not make a new column text for good."""
    texts = _texts_among(part, lambda key: key not in typed)
    _blank_placeholders(part, texts)
    for name, first in texts.items() if refuses else ():
        if _FAULT.fullmatch(first) or type_of(first) in ("number", "date"):
            _refuse_faults(part, name)
        is_amount = type_of(first) == "number" or _AWAITED.fullmatch(first) or is_missing(first)
        if is_amount and not names_a_label(name) and is_figure(name, "number"):
            _refuse_awaited(part, name)


def _texts_among(part: Part, is_wanted: Callable[[str], bool]) -> dict[str, str]:
    """Columns of text, each with its first cell that is filled, if that is near the top."""
    names = [e["name"] for e in part.columns if e["type"] == "text"]
    names = [name for name in names if is_wanted(header_key(name))]
    top = next(part.blocks(), None) if names else None
    cells = {name: top.columns[name].values for name in names if top and name in top.columns}
    return {name: str(next(filter(None, own))) for name, own in cells.items() if any(own)}


def _blank_placeholders(part: Part, texts: Mapping[str, str]) -> None:
    for name in [name for name, first in texts.items() if _is_placeholder(first)]:
        cells = (cell for block in part.blocks() for cell in block.columns[name].values if cell)
        if all(_is_placeholder(str(cell)) for cell in cells):
            part.typed_later.add(name)


def _is_placeholder(cell: str) -> bool:
    """With no number beside them, NA and None may be names."""
    return is_missing(cell) and cell.lower() not in ("na", "none")


def _refuse_faults(part: Part, name: str) -> None:
    for block in part.blocks():
        for row in block if b'"#' in block.columns[name].json else ():
            if _FAULT.fullmatch(cell := str(row.values[name])):
                raise BadFile(
                    f"{name} has {cell!r} in {place_of(row)}, where a formula gave no value. "
                    "Ask for the file again. To load the column as text, set When the layout "
                    "changes to accept, and Retry."
                )


def _refuse_awaited(part: Part, name: str) -> None:
    """If only words such as TBC keep it from being a column of numbers."""
    odd, has_numbers = set[str](), False
    for block in part.blocks():
        cells = Stretch([str(cell or "") for cell in block.columns[name].values])
        shapes = {shape.decode() for shape in cells.distinct_shapes}
        words = {shape for shape in shapes if type_of(shape) not in ("", "number")}
        if not all(map(_AWAITED.fullmatch, words)):
            return
        odd |= words
        has_numbers |= "number" in map(type_of, shapes)
    if odd and has_numbers and not is_mapped_as_text(part.step, name):
        raise BadFile(
            f"{stray_cell(part, name, 'number')} Correct the file. To load the column as text "
            "for good, give it that type in Map Columns, and Retry."
        )


def is_mapped_as_text(step: Step, name: str) -> bool:
    maps = (each for _, each in each_step(step.run.parsed.steps) if each.action == "map_columns")
    columns = (column for each in maps for column in each.settings.get("columns") or ())
    return any(
        isinstance(each, dict) and (each.get("name"), each.get("type")) == (name, "text")
        for each in columns
    )


def _typed(part: Part, column: Column, type: str) -> Column:
    name = column["name"]
    if family(type) not in ("number", "date") or family(column["type"]) == family(type):
        return column
    unread = (row for row in part if not _is_read(row.values.get(name), column, type))
    if (first := next(unread, None)) is None:
        part.typed_later.add(name)
        return {"name": name, "type": type}  # type: ignore[typeddict-item]
    if type == "number" and all(str(row.values[name]).isdigit() for row in (first, *unread)):
        return column  # They were identifiers all along.
    problem = stray_cell(part, name, type) or _named(first, name, type)
    raise BadFile(
        f"{problem} Correct the file, or give the column its type in Map Columns. {ACCEPT}"
    )


def _is_read(cell: Any, column: Column, type: str) -> bool:
    """Whether it is empty, or written as a table holds a value of this type."""
    if cell is None or is_missing(text := str(cell)):
        return True
    if type != "number":
        return bool(ISO_DATE.fullmatch(text))
    is_certain = column.get("mixed") or not _POINT_OR_THOUSANDS.fullmatch(text)
    return bool(is_certain and _PLAIN_NUMBER.fullmatch(text))
