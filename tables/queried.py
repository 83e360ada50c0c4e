"""A database driver's values as the cells of a table."""

from collections import Counter
from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from core.errors import SparkError
from workflows.table import Column


class QueriedColumns:
    """Learns each column's type from its values, since SQLite gives a query's columns none."""

    def __init__(self, names: list[str]) -> None:
        for name, times in Counter(names).items():
            if times > 1:
                raise SparkError(f"The query has two columns named {name!r}. Rename one with AS.")
        self._types: dict[str, set[Any]] = {name: set() for name in names}

    def values_of(self, cells: Sequence[Any]) -> dict[str, Any]:
        values = dict.fromkeys(self._types)
        for (name, types), cell in zip(self._types.items(), cells, strict=True):
            if cell is not None:
                kind, values[name] = _cell(cell)
                types.add(kind)
        return values

    def described(self) -> list[Column]:
        return [
            {"name": name, "type": next(iter(types)) if len(types) == 1 else "text"}
            for name, types in self._types.items()
        ]


def _cell(value: Any) -> tuple[str, Any]:
    if isinstance(value, bool):
        return "boolean", value
    if isinstance(value, int | float | Decimal) and (number := Decimal(str(value))).is_finite():
        return "number", f"{number:f}"
    if isinstance(value, date):
        return "datetime" if isinstance(value, datetime) else "date", value.isoformat()
    if isinstance(value, bytes | memoryview):
        return "text", value.hex()
    if isinstance(value, list):
        return "list", [None if each is None else _cell(each)[1] for each in value]
    return "text", str(value).replace("\0", "\ufffd")
