"""The conditions of Read Records. They compare as Filter Rows does."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime, tzinfo
from decimal import Decimal
from itertools import chain
from typing import Annotated, Any

from django.db.models import QuerySet
from pydantic import BeforeValidator, Field

from common.schema import Schema
from common.text import as_text, folded
from records.models import DataObject
from tables.kinds import KINDS, Selection
from tables.mapping.cells import text_of
from tables.rows import Origins
from tables.storage.columns import StoredColumn
from tables.storage.conditions import passes
from tables.storage.session import Session, literal
from tables.table_records import TABLE, TableRecords
from workflows.actions.logic import ISO_DAY, Operator, holds, require_comparable
from workflows.actions.support import unread_vaults
from workflows.columns import column_named, find_column
from workflows.definitions.variables import NUMBER
from workflows.engine.step import Step
from workflows.table import Block, Column

_TESTS = {
    "equals": "exact",
    "greater_than": "gt",
    "at_least": "gte",
    "less_than": "lt",
    "at_most": "lte",
}


class Condition(Schema):
    column: str = Field(
        min_length=1,
        title="Column",
        json_schema_extra={"picker": "table_column", "table": "data_object"},
    )
    operator: Operator = Field("equals", title="Operator")
    compare_to: Annotated[str, BeforeValidator(text_of)] = Field("", title="Compare to")


class _Candidates(TableRecords):
    """It spares reading most of the rows that fail, and leaves out none that could pass."""

    where: Sequence[Condition] = ()

    def matching(self, sql: Session) -> str:
        cells = {column.name: cell for cell, column in self.layout.items()}
        named = ((each, find_column(each.column, cells)) for each in self.where)
        tests = [_narrowed(each, cells[n], self.layout[cells[n]]) for each, n in named if n]
        return f"SELECT * FROM ({super().matching(sql)}) WHERE {' AND '.join(tests) or 'true'}"


def read_where(
    source: DataObject,
    arrivals: QuerySet[Any],
    where: Sequence[Condition],
    step: Step,
    superseded_too: bool = False,
) -> tuple[list[Column], Iterator[Block]]:
    """Like `Kind.read`."""
    closed = unread_vaults(step)
    if (where or superseded_too) and source.kind == TABLE.name:
        selection = Selection(sort="_arrived", archived=None if superseded_too else False)
        found = _Candidates(source, selection, step.run.actor, closed, arrivals)
        found.where, columns = where, found.columns
        blocks: Iterator[Block] = chain.from_iterable(
            map(Origins().blocks, found.rows(step.deadline))
        )
    else:
        columns, blocks = KINDS[source.kind].read(source, arrivals, closed, step)
    return columns, _meeting(where, columns, blocks, step.now.tzinfo)


def _narrowed(condition: Condition, cell: int, column: StoredColumn) -> str:
    test, other = _TESTS.get(condition.operator), condition.compare_to
    if test and column.type == "number" and NUMBER.fullmatch(other):
        return passes(cell, column, test, Decimal(other))
    if test and column.type == "date" and ISO_DAY.fullmatch(other):
        with suppress(ValueError):
            return passes(cell, column, test, date.fromisoformat(other))
    is_word = test == "exact" and not (NUMBER.fullmatch(other) or ISO_DAY.match(other))
    if (is_word or condition.operator == "contains") and not column.json:
        word = literal(max(folded(other).split(), key=len, default=""))
        # Only Python knows how the letters beyond ASCII fold.
        text = f"coalesce(c{cell}, '')"
        return f"(contains(lower({text}), {word}) OR strlen({text}) > length({text}))"
    return "true"


def _meeting(
    conditions: Sequence[Condition],
    columns: Sequence[Column],
    blocks: Iterable[Block],
    zone: tzinfo | None,
) -> Iterator[Block]:
    """A column that does not exist is an error at once, even if no row turns up."""
    types = {each["name"]: each["type"] for each in columns}
    names = [column_named(each.column, types, "where") for each in conditions] if types else []
    for each, name in zip(conditions, names, strict=False):
        require_comparable({"name": name, "type": types[name]}, each.operator, each.compare_to)

    def narrowed(block: Block) -> Block:
        for condition, name in zip(conditions, names, strict=True):
            cells, other = block.columns[name], condition.compare_to
            if types[name] == "datetime":
                texts = [_local(cell, zone) for cell in cells.values]
                other = _local(other, zone) if len(other) > len("2026-03-02") else other
            elif types[name] == "list":
                block = block.only(
                    [holds(each, condition.operator, other, zone) for each in cells.values]
                )
                continue
            else:
                texts = list(map(as_text, cells.values))
            answers = {
                text: holds(text, condition.operator, other, zone) for text in dict.fromkeys(texts)
            }
            block = block.only(list(map(answers.__getitem__, texts)))
        return block

    return map(narrowed, blocks)


def _local(text: str | None, zone: tzinfo | None) -> str:
    """As the run's clock shows it, for the operators that compare text."""
    with suppress(ValueError, OverflowError):
        if text and (at := datetime.fromisoformat(text)).tzinfo:
            return at.astimezone(zone).replace(tzinfo=None).isoformat()
    return text or ""
