"""Unpivot: makes rows of columns, as of a report that has a column for each day."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, compress
from typing import Any, Literal

from pydantic import Field

from common.errors import InvalidInput, SparkError
from common.schema import ADVANCED, Schema, Several, advanced
from common.text import as_text, counted
from formats.tables.cells import Cells, rows_a_block
from formats.tables.values import date_in, known_date_in, other_order_advice, two_readings
from tables.combining.settings import OF_INPUT, columns_field, require_distinct, written_names
from tables.combining.shares import Shares, is_stored
from tables.mapping.cells import is_empty
from tables.reading.batch import SharedColumns
from workflows.actions.support import WhenEmpty, nothing_turned_up
from workflows.engine.step import Step
from workflows.panels import Panel
from workflows.registry import Action
from workflows.table import Block, Column


class UnpivotSettings(Schema):
    keep: Several = columns_field("Keep", "These stay columns, and each other one becomes a row.")
    name: str = Field(
        min_length=1,
        max_length=200,
        title="Headers go into",
        description="A new column, such as Date.",
    )
    value: str = Field(
        min_length=1,
        max_length=200,
        title="Cells go into",
        description="A new column, such as NAV.",
    )
    columns: Several = columns_field(
        "Only these columns",
        "If given, the columns that are not named are left out.",
        OF_INPUT | ADVANCED,
    )
    name_type: Literal["auto", "date", "text"] = advanced(
        "auto", "Headers are", "Auto takes them for dates if any is one, and then all must be."
    )
    day_first: bool | None = advanced(
        None, "Day-first dates", "Needed if every header is like 03/04/2026."
    )
    keep_empty: bool = advanced(False, "Keep empty cells", "If off, an empty cell gives no row.")
    when_empty: WhenEmpty = "carry_on"


def _names_of(settings: Mapping[str, Any], *_: object) -> list[str]:
    new = (as_text(settings.get(each)) for each in ("name", "value"))
    return [*written_names(settings, "keep"), *filter(None, new)]


def _check(settings: UnpivotSettings, *_: object) -> None:
    require_distinct(_names_of(settings.model_dump()), "Choose another name.")


def _dates(headers: Sequence[str], day_first: bool | None) -> list[str]:
    """One header such as 13/03/2026 tells how to read the others of its file."""
    orders = (True, False) if day_first is None else (day_first,)
    readings = [[known_date_in(header, order) for header in headers] for order in orders]
    whole = [[each for each in dates if each] for dates in readings if all(dates)]
    if not whole:
        best = min(readings, key=lambda dates: dates.count(None))
        odd = headers[best.index(None)]
        advice = other_order_advice(odd, day_first) or (
            "Add it to Keep, drop it with Map Columns, or set the step to take headers as text."
        )
        raise InvalidInput(f"The header {odd!r} is no date. {advice}")
    for header, one, other in zip(headers, whole[0], whole[-1], strict=True):
        if one != other:
            raise two_readings(header, "date", "The header ")
    return [each.removesuffix("T00:00:00") for each in whole[0]]


class _Unpivot:
    def __init__(self, settings: UnpivotSettings, shares: Shares) -> None:
        self._settings, self._shares = settings, shares
        self._keep = shares.names(settings.keep, "keep")
        others = [name for name in shares.step.input.names if name not in self._keep]
        self._turned = dict.fromkeys(shares.names(settings.columns, "columns") or others)
        if not self._turned:
            raise SparkError("Every column is kept, so none is left to unpivot.", field="keep")
        has_date = any(date_in(name, order) for name in self._turned for order in (True, False))
        self._are_dates = settings.name_type == "date" or (
            settings.name_type == "auto" and has_date
        )
        self._filled: set[str] = set()
        shares.survey([*self._keep, *(self._turned if settings.columns else ())])
        self._labels: dict[int, dict[str, str]] = {}
        labels_for = cache(self._labels_for)
        for origin, names in enumerate(shares.names_of):
            try:
                self._labels[origin] = labels_for(names)
            except InvalidInput as error:
                shares.fail(origin, str(error))

    def _labels_for(self, names: Sequence[str]) -> dict[str, str]:
        """Files may each have their own days."""
        headers = [name for name in names if name in self._turned]
        if not headers:
            raise InvalidInput("It has no column besides those that are kept.")
        labels = _dates(headers, self._settings.day_first) if self._are_dates else headers
        return dict(zip(headers, labels, strict=True))

    def blocks(self) -> Iterator[Block]:
        for origin, block in self._shares.sources.input_blocks():
            if self._shares.stands(origin):
                labels = self._labels[origin]
                size = rows_a_block(len(labels) * (len(self._keep) + 2))
                for start in range(0, len(block), size):
                    yield self._turn(block[start : start + size], labels)

    def _turn(self, block: Block, labels: Mapping[str, str]) -> Block:
        settings, turned = self._settings, {name: block.columns[name] for name in labels}
        self._filled.update(
            name
            for name, cells in turned.items()
            if name not in self._filled and not cells.is_blank
        )
        values = list(
            chain.from_iterable(zip(*(each.values for each in turned.values()), strict=True))
        )
        is_whole = settings.keep_empty or all(values)
        wanted = None if is_whole else [not is_empty(cell) for cell in values]

        def kept(cells: Iterable[Any]) -> Cells:
            return Cells(list(cells if wanted is None else compress(cells, wanted)))

        def repeated(cells: Cells) -> Cells:
            return kept(chain.from_iterable(zip(*[cells.values] * len(labels), strict=True)))

        columns = {name: repeated(block.columns[name]) for name in self._keep}
        columns |= {
            settings.name: kept([*labels.values()] * len(block)),
            settings.value: kept(values),
        }
        return Block(columns, repeated(block.lines), block.origin)

    def columns(self) -> list[Column]:
        """Once all the blocks have been given. An empty column says nothing of its type."""
        settings, shares, value = self._settings, self._shares, SharedColumns()
        value.add([settings.value], [{"name": "", "type": "text"}], {settings.value})
        turned = shares.columns(name for name in self._turned if name in self._filled)
        for column in turned:
            value.add([settings.value], [column], set())
        (of_values,) = value.columns
        if odd := [
            each
            for each in turned
            if each["type"] == "text" and (of_values.get("mixed") or each.get("mixed"))
        ]:
            of_values["mixed"] = True
            shares.step.warn(f"{settings.value} is text, because the column {odd[0]['name']} is.")
        labels = {label for each in self._labels.values() for label in each.values()}
        has_times = any("T" in label for label in labels)
        name: Column = {"name": settings.name, "type": "text"}
        if self._are_dates:
            name["type"] = "datetime" if has_times else "date"
        return [*shares.columns(self._keep), name, of_values]


def _unpivot(settings: UnpivotSettings, step: Step) -> None:
    _check(settings)
    if not len(step.input):
        nothing_turned_up(step, settings.when_empty, "There are no rows to unpivot.")
        return
    shares = Shares(step, "together" if is_stored(step) else "separately")
    unpivot = _Unpivot(settings, shares)
    shares.set_aside_failures()
    step.put_out(unpivot.blocks())
    shares.declare(unpivot.columns())
    if len(step.output):
        step.log(f"Made {counted(len(step.output), 'row')}.")
    else:
        nothing_turned_up(step, settings.when_empty, "Every cell is empty, so there are no rows.")


UNPIVOT = Action(
    "unpivot",
    "Unpivot",
    "Rows",
    "Makes rows of columns, as for a report that has a column for each date.",
    UnpivotSettings,
    _unpivot,
    icon="table-rows-split",
    check=_check,
    panel=Panel(output_columns=_names_of),
)
