"""A table's rows as Python values, with where each was read."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from common.iterables import batched
from files.content import copy_out
from formats.tables.cells import Cells, rows_a_block
from tables.models import Load
from tables.storage.columns import Layout
from tables.storage.contents import Contents
from tables.storage.segments import IS_SHOWN
from tables.storage.session import Session, session
from tables.storage.writing import decoded
from tables.writer import Batch
from workflows.table import Block, Row, Source

LINEAGE = ("_id", "_file", "_sheet", "_row", "_file_id", "_email", "_arrived", "_load")


class TableRow(NamedTuple):
    id: int
    load: int
    sheet: str
    line: int | None
    email: int | None
    values: dict[str, Any]


@dataclass(frozen=True)
class Rows:
    """Some rows, a column at a time."""

    ids: Sequence[int]
    loads: Sequence[int]
    sheets: Sequence[str]
    lines: Sequence[int | None]
    emails: Sequence[int | None]
    cells: dict[str, Sequence[Any]]
    further: Sequence[Sequence[Any]]  # What else the query asked for.

    def __iter__(self) -> Iterator[TableRow]:
        lineage = zip(self.ids, self.loads, self.sheets, self.lines, self.emails, strict=True)
        for at, own in enumerate(lineage):
            yield TableRow(*own, {name: cells[at] for name, cells in self.cells.items()})


def read(sql: Session, layout: Layout, source: str, further: Sequence[str] = ()) -> Iterator[Rows]:
    """`source` is what follows FROM. Run nothing else in the session until they are all read."""
    chosen = ["id", "load", "coalesce(sheet, '')", "line", "email"]
    for cell, column in layout.items():
        chosen += [f"c{cell}", *[f"j{cell}"] * column.json]
    query = f"SELECT {', '.join([*chosen, *further])} FROM {source}"
    for rows in sql.stream(query, rows_a_block(4 * len(chosen))):
        ids, loads, sheets, lines, emails, *rest = zip(*rows, strict=True)
        columns = iter(rest)
        cells: dict[str, Sequence[Any]] = {
            each.name: decoded(next(columns), next(columns)) if each.json else next(columns)
            for each in layout.values()
        }
        yield Rows(ids, loads, sheets, lines, emails, cells, list(columns))


def values_in(load: Load) -> Iterator[dict[str, Any]]:
    return (row.values for row in rows_of(load))


def rows_of(load: Load) -> Iterator[TableRow]:
    """Current or not."""
    contents, own = Contents(load.object), Load.objects.filter(pk=load.pk)
    (stored,) = contents.stored(own)
    with session() as sql:
        rows = contents.segments(sql, [stored])[0].rows(stored.layout)
        for some in read(sql, stored.layout, f"({rows}) WHERE {IS_SHOWN} ORDER BY place"):
            yield from some


class Origins:
    """What the database knows of the loads that rows come from, fetched as they turn up."""

    def __init__(self, folder: Path | None = None) -> None:
        """With a folder, it writes each load's file there."""
        self._folder = folder
        self.loads: dict[int, Load] = {}
        names = ("_file", "_file_id", "_arrived", "_path")
        self._facts: dict[str, dict[int, Any]] = {name: {} for name in names}

    def learn(self, ids: Collection[int]) -> None:
        for some in batched(set(ids) - self.loads.keys(), 500):
            for load in Load.objects.filter(pk__in=some).defer("columns", "matched_on"):
                self.loads[load.pk] = load
                path = copy_out(load.file, self._folder) if self._folder and load.file else None
                arrived = load.arrived.isoformat().replace("+00:00", "Z")
                facts = load.name, load.file_id, arrived, path
                for known, fact in zip(self._facts.values(), facts, strict=True):
                    known[load.pk] = fact

    def facts_of(self, loads: Sequence[int]) -> dict[str, list[Any]]:
        self.learn(loads)
        return {name: list(map(known.get, loads)) for name, known in self._facts.items()}

    def batch(self, rows: Rows) -> Batch:
        """With the lineage fields."""
        of_load = self.facts_of(rows.loads)
        own = {"_id": rows.ids, "_sheet": rows.sheets, "_row": rows.lines, "_email": rows.emails}
        lineage: dict[str, Sequence[Any]] = {**of_load, **own, "_load": rows.loads}
        names = (*LINEAGE, "_path") if self._folder else LINEAGE
        return rows.cells | {name: lineage[name] for name in names}

    def blocks(self, rows: Rows) -> Iterator[Block]:
        """For a workflow, each with its file and its email."""
        self.learn(rows.loads)
        start = 0
        for (pk, sheet, email), alike in groupby(
            zip(rows.loads, rows.sheets, rows.emails, strict=True)
        ):
            part, load = slice(start, start := start + len(list(alike))), self.loads[pk]
            source = Source(load.read_from, load.name, sheet, 0)
            origin = Row({}, [load.file_id] if load.file_id else [], email, source)
            columns = {name: Cells(cells[part]) for name, cells in rows.cells.items()}
            yield Block(columns, Cells([line or 0 for line in rows.lines[part]]), origin)
