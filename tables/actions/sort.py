"""Sort: puts all the rows in order, whichever files they are of."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, Self

from pydantic import Field, model_validator

from common.schema import Schema, Several
from common.text import counted, header_key
from formats.tables.cells import Cells
from tables.combining.doubts import out_of_order
from tables.combining.operands import Operand, Value, fetch, runs_in, session_for
from tables.combining.settings import OF_INPUT, columns_field
from tables.combining.shares import Shares
from tables.storage.columns import StoredColumn
from tables.storage.conditions import sort_key
from tables.storage.session import Session
from workflows.engine.step import Step
from workflows.registry import Action
from workflows.table import Block, Column, Row, Source

# Where the file changes more often than this, rows are stored one by one and not as blocks.
SHORTEST_RUN = 50


class SortSettings(Schema):
    by: Several = Field(
        min_length=1,
        title="Sort by",
        description="The first counts most. Empty cells come last, and ties keep their order.",
        json_schema_extra=OF_INPUT,
    )
    descending: Several = columns_field("Descending", "Those of them that go from high to low.")

    @model_validator(mode="after")
    def _among_the_columns(self) -> Self:
        known = set(map(header_key, self.by))
        if stray := [name for name in self.descending if header_key(name) not in known]:
            raise ValueError(f"{stray[0]} is descending, so add it to Sort by too")
        return self


def _order(cell: int, column: StoredColumn) -> list[str]:
    if column.type in ("number", "date", "datetime"):
        return [sort_key(cell, column)]
    text = f"nullif(trim(c{cell}), '')"
    return [f"strip_accents(lower({text}))", text]


def _rows(
    shares: Shares, origins: Sequence[int], lines: Sequence[int], cells: list[Sequence[Any]]
) -> Iterator[Row]:
    names = shares.step.input.names
    for origin, line, own in zip(origins, lines, zip(*cells, strict=True), strict=True):
        row, values = shares.sources.origins[origin], dict(zip(names, own, strict=True))
        if len(had := shares.names_of[origin]) < len(names):
            values = {name: values[name] for name in had}
        source = row.source and Source(*row.source[:3], line)
        yield Row(values, row.files, row.record, source, row.lineage)


def _put_out(
    shares: Shares, origins: Sequence[int], lines: Sequence[int], *cells: Sequence[Any]
) -> None:
    step, runs = shares.step, list(runs_in(origins))
    if len(runs) * SHORTEST_RUN > len(origins):
        rows = list(_rows(shares, origins, lines, list(cells)))
        with step.transaction():
            step.output.append(rows)
        return
    columns = dict(zip(step.input.names, cells, strict=True))
    step.put_out(
        Block(
            {
                name: Cells(columns[name][part])
                for name in shares.names_of[origin]
                if name in columns
            },
            Cells(lines[part]),
            shares.sources.origins[origin],
        )
        for origin, part in runs
    )


def _warn_if_text(sql: Session, step: Step, own: Operand, column: Column) -> None:
    """Codes such as 417 and A1 are rightly sorted as text, so this is no failure."""
    if column.get("mixed"):
        step.warn(f"{column['name']} is sorted as text, as the files disagree on its type.")
        return
    for _, reason in islice(out_of_order(sql, own, column["name"]), 1):
        step.warn(reason)


def _sort(settings: SortSettings, step: Step) -> None:
    shares = Shares(step, "separately")
    shares.declare(step.input.columns)
    if len(step.input):
        by, descending = (
            shares.names(settings.by, "by"),
            shares.names(settings.descending, "descending"),
        )
        with session_for(step) as sql:
            own = shares.stage(sql, (), step.input.names)
            for column in shares.columns(by):
                _warn_if_text(sql, step, own, column)
            order = [
                f"{key} {'DESC' if name in descending else 'ASC'} NULLS LAST"
                for name in by
                for key in _order(own.cell(name), own.layout[own.cell(name)])
            ]
            values = [Value("origin"), Value("line"), *(own.value(n, "a") for n in own.layout)]
            for columns in fetch(sql, values, f"({own.sql}) a ORDER BY {', '.join(order)}, place"):
                _put_out(shares, *columns)
    step.log(f"Sorted {counted(len(step.output), 'row')}.")


SORT = Action(
    "sort",
    "Sort",
    "Rows",
    "Puts the rows in order: numbers and dates by value, and text by the alphabet.",
    SortSettings,
    _sort,
    icon="arrow-down-a-z",
    passes_on=True,
)
