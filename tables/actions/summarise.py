"""Summarise: a row for each group, with its totals."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from decimal import Decimal
from functools import partial, reduce
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

from pydantic import Field

from common.errors import SparkError
from common.iterables import batched
from common.schema import ADVANCED, Schema, Several
from common.text import as_text, counted, folded
from formats.tables.cells import Cells, rows_a_block
from tables.combining.amounts import DIVIDING, EXACT
from tables.combining.doubts import out_of_order
from tables.combining.operands import (
    PLAIN_NUMBER,
    Operand,
    Value,
    fetch,
    key_names,
    keys,
    session_for,
)
from tables.combining.settings import (
    OF_INPUT,
    Files,
    IgnoreCase,
    columns_field,
    mixes_files,
    require_distinct,
    written_names,
)
from tables.combining.shares import Shares
from tables.combining.units import ColumnUnits, headings_of, in_other_units
from tables.combining.whole import stands_as_it_was
from tables.mapping.cells import text_of
from tables.mapping.mapper import POINT_OR_THOUSANDS
from tables.storage.session import Session
from workflows.actions.support import WhenEmpty, nothing_turned_up
from workflows.engine.step import Step
from workflows.panels import Panel
from workflows.registry import Action
from workflows.table import Block, Column

# By setting, what follows a column's name in the output.
SUFFIXES = {"sum": "", "average": " average", "min": " min", "max": " max"}
ROWS_AT_ONCE = 20_000


class SummariseSettings(Schema):
    by: Several = columns_field("Group by", "If empty, all the rows make one group.")
    sum: Several = columns_field("Sum", "A total keeps its column's name.")
    count: str = Field(
        "", title="Count rows as", description="A name for that column, such as Rows."
    )
    average: Several = columns_field(
        "Average", "Gives Price average, of the cells that are filled.", OF_INPUT | ADVANCED
    )
    min: Several = columns_field("Lowest", "Gives Price min.", OF_INPUT | ADVANCED)
    max: Several = columns_field("Highest", "Gives Price max.", OF_INPUT | ADVANCED)
    ignore_case: IgnoreCase = False
    files: Files = "auto"
    when_empty: WhenEmpty = "carry_on"


def _names_of(settings: Mapping[str, Any], *_: object) -> list[str]:
    figures = [
        name + suffix for how, suffix in SUFFIXES.items() for name in written_names(settings, how)
    ]
    count = as_text(settings.get("count"))
    return [*written_names(settings, "by"), *figures, *[count] * bool(count)]


def _check(settings: SummariseSettings) -> None:
    if not (names := _names_of(settings.model_dump())):
        raise SparkError("Choose columns to group by, or to sum.", field="sum")
    require_distinct(names, "Name it only once.")


@dataclass(frozen=True)
class _Figure:
    column: Column  # Of the output.
    how: str
    source: str
    # Makes one value of several. It can take that value again, with further ones.
    fold: Callable[[Iterable[Any]], Any]

    def finished(self, value: Any, filled: int) -> str | None:
        if not filled:
            return None
        return text_of(DIVIDING.divide(value, filled) if self.how == "average" else value)


def _total(cells: Iterable[str | Decimal]) -> Decimal:
    return reduce(EXACT.add, map(Decimal, cells))


def _moment(zone: tzinfo | None, cell: str) -> datetime:
    at = datetime.fromisoformat(cell)
    return at if at.tzinfo else at.replace(tzinfo=zone)


def _figure(how: str, column: Column, zone: tzinfo | None) -> _Figure:
    name = column["name"]
    if how in ("sum", "average"):
        return _Figure({"name": name + SUFFIXES[how], "type": "number"}, how, name, _total)
    type = (
        "number"
        if column.get("mixed")
        else "text"
        if column["type"] in ("list", "boolean")
        else column["type"]
    )
    orders: dict[str, Callable[[str], Any]] = {
        "number": Decimal,
        "datetime": partial(_moment, zone),
        "date": str,
    }
    fold = partial(min if how == "min" else max, key=orders.get(type, folded))
    return _Figure({"name": name + SUFFIXES[how], "type": type}, how, name, fold)


def _require_numbers(sql: Session, shares: Shares, own: Operand, name: str) -> None:
    """A column is text if one of its files has a stray cell. The other files go on."""
    cell = own.cell(name)
    if own.layout[cell].type == "number":
        return
    text = f"trim(c{cell})"
    wrong = f"NOT regexp_full_match({text}, '{PLAIN_NUMBER}')"
    # Unless the reader took it for a number, nothing tells what its point means.
    doubt = (
        "false"
        if "number" in own.layout[cell].types
        else f"regexp_full_match({text}, '{POINT_OR_THOUSANDS.pattern}')"
    )
    # The cell that made the column text has letters, and is not just an amount as it was written.
    first = f"ORDER BY share, regexp_matches({text}, '\\pL') DESC, place"
    rows = f"FROM ({own.sql}) WHERE {text} != '' AND ({wrong} OR {doubt}) {first}"
    for origin, line, found in sql.run(f"SELECT DISTINCT ON (share) origin, line, {text} {rows}"):
        remedy = "Correct the file, or give the column the type number in Map Columns."
        shares.fail(
            origin, f"{name} has {found[:60]!r}, which was not read as a number. {remedy}", line
        )


def _require_alike(
    sql: Session,
    shares: Shares,
    own: Operand,
    settings: SummariseSettings,
    figures: list[_Figure],
    units: dict[str, ColumnUnits],
) -> None:
    by = list(map(own.cell, settings.by))
    key, _ = keys(own, by, own, by, settings.ignore_case)
    others = dict.fromkeys(each.source for each in figures if each.column["type"] != "number")
    for name in units:
        _require_numbers(sql, shares, own, name)
    misordered = (each for name in others for each in out_of_order(sql, own, name, key))
    for origin, reason in chain(misordered, in_other_units(sql, shares, own, units, key)):
        shares.fail(origin, reason)


def _summary(rows: Iterable[tuple[Any, ...]], width: int, figures: Sequence[_Figure]) -> list[Any]:
    """Of one group. Each row has `width` cells that they share, and then one for each figure."""
    values: list[Any] = [None] * len(figures)
    filled, size, shared = [0] * len(figures), 0, ()
    for some in batched(rows, ROWS_AT_ONCE):
        shared, size = shared or some[0][:width], size + len(some)
        for n, figure in enumerate(figures):
            if cells := list(filter(None, map(itemgetter(width + n), some))):
                values[n] = figure.fold([values[n], *cells] if filled[n] else cells)
                filled[n] += len(cells)
    return [*shared, *map(_Figure.finished, figures, values, filled), str(size)]


def _blocks(
    sql: Session, shares: Shares, own: Operand, settings: SummariseSettings, figures: list[_Figure]
) -> Iterator[Block]:
    """DuckDB brings each group's rows together, and Python adds them up, to any length."""
    by = list(map(own.cell, settings.by))
    key, _ = keys(own, by, own, by, settings.ignore_case)
    group = f"min(place) OVER (PARTITION BY {', '.join(['share', *key_names(key)])}) AS first"
    rows = f"SELECT *, {group} FROM ({shares.standing(sql, own.having(key))})"
    shared = [own.value(cell, "a") for cell in by]
    values = [Value("first"), Value("if(place = first, share, NULL)")]
    values += [each._replace(sql=f"if(place = first, {each.sql}, NULL)") for each in shared]
    values += [Value(f"nullif(trim(c{own.cell(each.source)}), '')") for each in figures]
    found = fetch(sql, values, f"({rows}) a ORDER BY a.share, first, place")
    groups = groupby(chain.from_iterable(zip(*each, strict=True) for each in found), itemgetter(0))
    summaries = (_summary(alike, 2 + len(by), figures) for _, alike in groups)
    names = shares.step.output.names
    for share, alike in groupby(summaries, itemgetter(1)):
        parts = (
            dict(zip(names, map(Cells, list(zip(*some, strict=True))[2:]), strict=False))
            for some in batched(alike, rows_a_block(len(values)))
        )
        yield from shares.sources.numbered(parts, shares.sources.origin_of_all(shares.all[share]))


def _summarise(settings: SummariseSettings, step: Step) -> None:
    if stands_as_it_was(step):
        return
    _check(settings)
    if not len(step.input):
        nothing_turned_up(step, settings.when_empty, "There are no rows to summarise.")
        return
    shares = Shares(step, settings.files)
    by = shares.names(settings.by, "by")
    figures = [
        _figure(how, column, step.now.tzinfo)
        for how in SUFFIXES
        for column in shares.columns(shares.names(getattr(settings, how), how))
    ]
    count: list[Column] = [{"name": settings.count, "type": "number"}] if settings.count else []
    shares.declare([*shares.columns(by), *(each.column for each in figures), *count])
    units = ColumnUnits.of_input(step, [e.source for e in figures if e.column["type"] == "number"])
    with session_for(step) as sql:
        required = [*by, *(each.source for each in figures)]
        own = shares.stage(sql, required, headings_of(units, step))
        _require_alike(sql, shares, own, settings, figures, units)
        shares.set_aside_failures()
        step.put_out(_blocks(sql, shares, own, settings, figures))
    apart = ", each file by itself" * (shares.are_apart and len(shares.all) > 1)
    step.log(f"Summarised the input in {counted(len(step.output), 'row')}{apart}.")


SUMMARISE = Action(
    "summarise",
    "Summarise",
    "Rows",
    "Gives a row for each group, with exact sums, a count, averages, lowest and highest.",
    SummariseSettings,
    _summarise,
    icon="square-sigma",
    mixes_files=mixes_files,
    check=lambda settings, actor: _check(settings),
    panel=Panel(output_columns=_names_of),
)
