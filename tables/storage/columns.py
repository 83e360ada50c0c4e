"""What is known of a column's cells, and so how SQL can treat them without changing a value.

Cell n of a row is kept as text, `c{n}`. Where that is JSON, as of a truth value or a list, `j{n}`
is true. Parquet files also hold numbers and times as such, `v{n}`, to sort and add up.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from string import ascii_lowercase, ascii_uppercase, digits
from typing import Any

from common.text import header_key
from formats.tables.cells import Cells
from workflows.table import Column

MOST_DIGITS = 38  # Of DuckDB's decimals.
_QUICK_DIGITS = 18  # Those that fit in 64 bits.
_ZEROS = bytes.maketrans(b"123456789+", b"000000000-")
_KINDS = {"A": ascii_uppercase, "a": ascii_lowercase, "0": digits, "_": "[\\]^_`"}
_MARKS = bytes(
    ord(next((mark for mark in _KINDS if chr(n) in _KINDS[mark]), chr(n) if n < 128 else "?"))
    for n in range(256)
)
_MARKS_OF_TYPES = {"number": "-.0", "date": "-0", "datetime": "-.0A"}


@dataclass(frozen=True)
class StoredColumn:
    """Of one load, or of several."""

    name: str
    types: tuple[str, ...] = ()  # Those that its loads gave it. An empty column has none.
    whole: int = 0  # The most digits before the point, and after it.
    places: int = 0
    naive: bool = False  # Whether any time lacks a zone, and whether any has one.
    zoned: bool = False
    json: bool = False
    marks: str = ""  # The kinds of character in it, as `marks_in` names them.
    scales: str = ""  # Those that its files state, and their currency signs, parted by bars.
    signs: str = ""

    @classmethod
    def of(cls, data: Mapping[str, Any]) -> "StoredColumn":
        known = {name: value for name, value in data.items() if name != "type"}
        types = data.get("types") or filter(None, [data["type"]])
        known["types"] = tuple(types)
        return cls(**known)

    @property
    def data(self) -> dict[str, Any]:
        known = {name: value for name, value in vars(self).items() if value}
        if len(self.types) == 1:
            del known["types"]
        return known | {"name": self.name, "type": self.type if self.types else None}

    @property
    def type(self) -> Any:
        """One that files give different types is text."""
        if set(self.types) == {"date", "datetime"}:
            return "datetime"
        return self.types[0] if len(self.types) == 1 else "text"

    @property
    def described(self) -> Column:
        return {"name": self.name, "type": self.type}

    def plus(self, other: "StoredColumn") -> "StoredColumn":
        return StoredColumn(
            self.name,
            tuple(sorted({*self.types, *other.types})),
            max(self.whole, other.whole),
            max(self.places, other.places),
            self.naive or other.naive,
            self.zoned or other.zoned,
            self.json or other.json,
            _together(self.marks, other.marks),
            _either(self.scales, other.scales),
            _either(self.signs, other.signs),
        )

    def holding(self, cells: Cells, type: str) -> "StoredColumn":
        """With these further cells, which are all text."""
        if cells.is_blank:
            return self
        marks = _together(self.marks, _MARKS_OF_TYPES.get(type) or _marks_of_cells(cells))
        seen = replace(self, types=(type,), naive=self.naive or type == "date", marks=marks)
        if type == "number":
            shapes = cells.json.translate(_ZEROS, b"-")
            whole = _most_zeros(shapes, b'"', self.whole)
            return replace(seen, whole=whole, places=_most_zeros(shapes, b".", self.places))
        if type == "datetime":
            shapes = cells.json.translate(_ZEROS)
            zoned = shapes.count(b'-00:00"') + shapes.count(b'Z"')
            naive = zoned < shapes.count(b'"') // 2
            return replace(seen, naive=self.naive or naive, zoned=self.zoned or zoned > 0)
        return seen

    @property
    def sql_type(self) -> str:
        """Of its values. Empty if they stay text, as dates do, and numbers that are too long."""
        if self.type == "datetime":
            return "TIMESTAMPTZ" if self.zoned else "TIMESTAMP"
        length = self.whole + self.places
        if self.type != "number" or length > MOST_DIGITS:
            return ""
        size = _QUICK_DIGITS if length <= _QUICK_DIGITS else MOST_DIGITS
        return f"DECIMAL({size}, {self.places})"

    @property
    def keeps_values(self) -> bool:
        """Times with and without a zone compare by the workspace's, which may change."""
        return bool(self.sql_type) and not (self.naive and self.zoned)

    def key(self, cell: int) -> str:
        """SQL that is the same for equal keys, such as 1.5 and 1.50, whichever load has them."""
        text = f"coalesce(c{cell}, '')"
        number = f"if(contains({text}, '.'), rtrim(rtrim({text}, '0'), '.'), {text})"
        moment = f"if(ends_with({text}, 'T00:00:00'), {text}[:-10], {text})"
        if self.type in ("number", "datetime"):
            return number if self.type == "number" else moment
        if {"number", "datetime"}.isdisjoint(self.types):
            return text
        by_kind = f"WHEN 'n' THEN {number} WHEN 't' THEN {moment}"
        return f"CASE kinds[{cell + 1}] {by_kind} ELSE {text} END"


def marks_in(text: bytes) -> str:
    """A for capitals, a for small letters, 0 for digits, _ for what sorts between the cases,
    ? for all that is not ASCII, and the point and hyphen for themselves."""
    kinds = text.translate(_MARKS)
    return "".join(mark for mark in "-.0?A_a" if mark.encode() in kinds)


def _marks_of_cells(cells: Cells) -> str:
    has_nulls = b"null" in cells.json
    return marks_in("".join(filter(None, cells.values)).encode() if has_nulls else cells.json[1:-1])


def _together(*marks: str) -> str:
    return "".join(sorted(set("".join(marks))))


def _most_zeros(shapes: bytes, start: bytes, known: int) -> int:
    while start + b"0" * (known + 1) in shapes:
        known += 1
    return known


Layout = dict[int, StoredColumn]  # By the number of its cell.


def _either(one: str, other: str) -> str:
    return one if one == other else "|".join(sorted({*one.split("|"), *other.split("|")} - {""}))


def merged(loads: Iterable[Sequence[Mapping[str, Any]]]) -> list[StoredColumn]:
    """Of loads in the order in which they came. Each is spelt as in the first."""
    found: dict[str, StoredColumn] = {}
    for columns in loads:
        for column in map(StoredColumn.of, columns):
            key = header_key(column.name)
            found[key] = found.get(key, column).plus(column)
    return list(found.values())


def layout_of(columns: Iterable[StoredColumn], cell_order: Sequence[str]) -> Layout:
    cells = {key: at for at, key in enumerate(cell_order)}
    return {cells[header_key(each.name)]: each for each in columns}


def kinds_of(layout: Layout) -> str:
    """A letter for each cell of one load's rows, for `StoredColumn.key`."""
    types = {cell: each.type for cell, each in layout.items()}
    letters = {"number": "n", "datetime": "t"}
    return "".join(letters.get(types.get(at, ""), "-") for at in range(max(layout, default=0) + 1))


def stored_cells(layout: Layout, held: Layout, with_values: bool) -> list[str]:
    """SQL for the cells of `layout`, from rows that have those of `held`."""
    chosen = []
    for cell, column in layout.items():
        own = held.get(cell)
        chosen.append(f"c{cell}" if own else f"NULL::VARCHAR AS c{cell}")
        if column.json:
            chosen.append(f"j{cell}" if own and own.json else f"false AS j{cell}")
        if column.sql_type:
            typed = own and with_values and own.keeps_values and own.type == column.type
            source = f"v{cell}" if typed else f"c{cell}" if own else "NULL"
            chosen.append(f"TRY_CAST({source} AS {column.sql_type}) AS v{cell}")
    return chosen


def kept_cells(layout: Layout) -> list[str]:
    """Those of `stored_cells` that go into a Parquet file."""
    names = []
    for cell, column in layout.items():
        names += [f"c{cell}", *[f"j{cell}"] * column.json, *[f"v{cell}"] * column.keeps_values]
    return names
