"""A cell as a table stores it, as an expression computes with it, and as another type."""

from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from files.formats.values import convert

_LOADERS: dict[str, Callable[[str], Any]] = {
    "number": Decimal,
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
}
_TYPES = {Decimal: "number", date: "date", datetime: "datetime", bool: "boolean", list: "list"}


def text_of(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(text_of, value))
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Decimal):
        return f"{value if value else value.copy_abs():f}"
    if isinstance(value, date):
        return value.isoformat()
    return "" if value is None else str(value)


def is_empty(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def loaded(cell: Any, kind: str) -> Any:
    if is_empty(cell):
        return None
    return _LOADERS[kind](str(cell)) if kind in _LOADERS else cell


def stored(value: Any) -> tuple[Any, str]:
    """The cell, and its type."""
    cell = text_of(value) if isinstance(value, Decimal | date) else value
    return cell, _TYPES.get(type(value), "text")


def retyped(cell: Any, kind: str, wanted: str, day_first: bool | None, mark: str | None) -> Any:
    if is_empty(cell):
        return None
    if kind == wanted:
        return cell
    if wanted == "text":
        return text_of(cell)
    # A number that has been read is written with a point, whatever its file used.
    return convert(text_of(cell), wanted, day_first, mark if kind == "text" else ".")
