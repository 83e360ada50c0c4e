"""The columns of one table that is read from several files."""

from collections.abc import Sequence

from core.text import header_key
from workflows.table import Column


class SharedColumns:
    """Headers match regardless of case, spacing and order. The first file spells them."""

    def __init__(self) -> None:
        self._columns: dict[str, Column] = {}
        self._filled: set[str] = set()

    @property
    def columns(self) -> list[Column]:
        return list(self._columns.values())

    def names_for(self, columns: Sequence[Column]) -> list[str]:
        own = [column["name"] for column in columns]
        known = {header_key(name): name for name in self._columns}
        names = [
            name if name in self._columns else known.get(header_key(name), name) for name in own
        ]
        return names if len(set(names)) == len(names) else own

    def add(self, names: Sequence[str], columns: Sequence[Column], empty: set[str]) -> list[str]:
        """Gives those that have become text. A column with no values says nothing of its type."""
        changed = []
        for name, column in zip(names, columns, strict=True):
            if name not in self._filled:
                self._columns[name] = {"name": name, "type": column["type"]}
            elif name not in empty and column["type"] != (known := self._columns[name]["type"]):
                if {known, column["type"]} == {"date", "datetime"}:
                    self._columns[name] = {"name": name, "type": "datetime"}
                else:
                    self._columns[name] = {"name": name, "type": "text", "mixed": True}
                    changed.append(name)
        self._filled |= set(names) - empty
        return changed
