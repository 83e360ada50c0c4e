"""Turns a file's rows into what is stored, and checks them on the way."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pydantic_core import to_json

from core.errors import SparkError
from core.iterables import batched
from tables.loading.modes import Part, place_of, plain_name
from workflows.table import Column, Row

BATCH_ROWS = 5000
# Past this a match is stored as its hash. Shorter ones keep their order, which indexes like.
LONGEST_MATCH = 80


class BadFile(SparkError):
    """This file cannot load. Others still can."""


class Stored(NamedTuple):
    place: int
    cells: str
    sheet: str
    line: int | None
    email: int | None
    match: str
    claim: str | None


class Matcher:
    """Gives rows with the same key or scope the same text, whichever file they came in."""

    def __init__(self, table: int, order: Sequence[str], on: Sequence[str], columns: Sequence[Any]):
        types = {plain_name(column["name"]): column["type"] for column in columns}
        self._prefix = f"{table}:" + ",".join(str(order.index(name)) for name in on)
        self._cells = [(order.index(name), types.get(name)) for name in on]

    def __call__(self, cells: Sequence[Any]) -> str:
        values = [_canonical(cells[at], kind) if kind else "" for at, kind in self._cells]
        text = to_json(values)
        if len(text) > LONGEST_MATCH:
            return f"{self._prefix}#{hashlib.sha256(text).hexdigest()[:40]}"
        return self._prefix + text.decode()


def _canonical(value: Any, kind: str) -> str:
    text = "" if value is None else str(value)
    if kind == "number" and "." in text:
        return text.rstrip("0").removesuffix(".")
    return text.removesuffix("T00:00:00") if kind == "datetime" else text


class Encoder:
    """For one pass through one file. Afterwards it knows the file's `columns` and `digest`."""

    def __init__(self, part: Part, columns: Sequence[Column], order: Sequence[str]) -> None:
        self._part, self._columns = part, columns
        spelt = {plain_name(column["name"]): column["name"] for column in columns}
        self._names = [spelt.get(name, "") for name in order[: 1 + max(map(order.index, spelt))]]
        self._empty = {order.index(name): written for name, written in spelt.items()}
        self._hash = hashlib.sha256()
        self._claimed: set[str] = set()

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()

    @property
    def columns(self) -> list[dict[str, Any]]:
        empty = self._empty.values()
        return [
            {"name": each["name"], "type": None if each["name"] in empty else each["type"]}
            for each in self._columns
        ]

    def batches(
        self, matcher: Matcher | None = None, rank: str | None = None, key: Sequence[str] = ()
    ) -> Iterator[list[Stored]]:
        """With a `rank`, the rows supersede others. With a `key`, each must have its own."""
        for batch in batched(enumerate(self._part), BATCH_ROWS):
            stored = []
            for place, row in batch:
                cells = list(map(row.values.get, self._names))
                match = matcher(cells) if matcher else ""
                claims = rank is not None and match not in self._claimed
                if key:
                    _check_key(row, key, repeated=not claims)
                if claims:
                    self._claimed.add(match)
                if self._empty:
                    self._note_filled(cells)
                sheet, line = row.source[2:] if row.source else ("", None)
                text, claim = to_json(cells).decode(), rank if claims else None
                stored.append(Stored(place, text, sheet, line, row.record, match, claim))
            self._hash.update("".join([each.cells for each in stored]).encode())
            yield stored

    def _note_filled(self, cells: Sequence[Any]) -> None:
        for at in [at for at in self._empty if cells[at] is not None]:
            del self._empty[at]


def _check_key(row: Row, key: Sequence[str], repeated: bool) -> None:
    values = list(map(row.values.get, key))
    if values.count(None) + values.count("") == len(key):
        raise BadFile(f"The key ({', '.join(key)}) is empty in {place_of(row)}. Fill it in.")
    if repeated:
        shown = ", ".join(f"{name} {value!r:.100}" for name, value in zip(key, values, strict=True))
        raise BadFile(
            f"The key {shown} is repeated in {place_of(row)}. "
            "Correct the file, or add a column to the key."
        )
