"""Figures in other scales or currencies must not be added up or matched.

A column has a unit only if it leads back, unconverted, to a file that states one.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from common.iterables import batched
from common.text import header_key
from tables.combining.operands import Operand, key_names, session_for
from tables.combining.settings import written_names
from tables.combining.shares import Shares
from tables.combining.upstream import makers_of
from tables.derivation import derivation_along, steps_back
from tables.loading.units import UNITS, UNSCALED, Stated, item_of
from tables.models import Load
from tables.storage.session import Session, literal
from workflows.definitions.schema import StepDefinition
from workflows.engine.step import Step
from workflows.models import Run, StepRun
from workflows.table import Row

CONVERT = "convert them with an expression in Map Columns"
_UNSEEN = {"read_records", "extract_fields", "run_workflow"}  # Their columns may be any.


class Unit(NamedTuple):
    """Each part is empty if it is not known."""

    scale: str = ""
    sign: str = ""

    @property
    def is_stated(self) -> bool:
        return bool(set(self) - {"", UNSCALED})

    def clash(self, other: "Unit") -> tuple[str, str] | None:
        """A ledger may be in thousands without saying so, so both must state theirs."""
        pairs = (each for each in zip(self, other, strict=True) if {"", UNSCALED}.isdisjoint(each))
        return next(((one, two) for one, two in pairs if one != two), None)


class ColumnUnits:
    def __init__(self, run: Run, steps: Iterable[StepDefinition], name: str) -> None:
        """`steps` are those that made the column, the last one first."""
        # A file's own totals are in its units, and under its names.
        way = [
            each
            for each in steps
            if each.action != "summarise" or each.settings.get("files") == "together"
        ]
        self._run, self._made = run, derivation_along(way, name)
        actions = [each.action for each in way]
        way = way[: actions.index("read_table")] if "read_table" in actions else []
        self._is_as_read = "read_table" in actions and not self._made.how
        self._is_as_read &= _UNSEEN.isdisjoint(e.action for e in way)
        self._kept: list[str] = []
        self._before: list[StepDefinition] = []
        self.heading_in = self._made.heading_in
        if self.heading_in and self._is_as_read:
            unpivot = way[at := actions.index("unpivot")]
            self._kept = list(map(header_key, written_names(unpivot.settings, "keep")))
            self._made.headings = written_names(unpivot.settings, "columns")
            self._before = way[at + 1 :]

    @classmethod
    def of_input(cls, step: Step, names: Sequence[str]) -> dict[str, "ColumnUnits"]:
        steps = [each.definition for each in reversed(makers_of(step))] if names else []
        return {name: cls(step.run, steps, name) for name in names}

    @cached_property
    def _stated(self) -> dict[str, dict[str, set[Unit]]]:
        """By file and header. A file that was read twice may have two."""
        found: dict[str, dict[str, set[Unit]]] = {}
        steps = StepRun.objects.filter(run__in=self._run.passes, action="read_table")
        is_source = cache(self._is_source)
        for result in steps.values_list("result", flat=True) if self._is_as_read else ():
            for item, each in result.get(UNITS, {}).items():
                scale, signs = Stated(*each)
                for header in filter(is_source, signs):
                    unit = Unit(scale or UNSCALED, signs[header])
                    found.setdefault(item, {}).setdefault(header, set()).add(unit)
        return found

    def _is_source(self, header: str) -> bool:
        if not self.heading_in:
            return self._made.has(header)
        is_turned = self._made.has(header) or not self._made.headings
        is_kept = header_key(header) in self._kept
        return is_turned and not (is_kept or self._is_remade)

    @cached_property
    def _is_remade(self) -> bool:
        """Before Unpivot, which does not name the columns that it takes."""
        mapped = (c for e in self._before for c in e.settings.get("columns") or ())
        return any(isinstance(each, dict) and each.get("expression") for each in mapped) or any(
            each.action == "unpivot" for each in self._before
        )

    @property
    def differ(self) -> bool:
        return len({u for each in self._stated.values() for us in each.values() for u in us}) > 1

    def of_item(self, item: str) -> Unit:
        return _shared(set().union(*self._stated.get(item, {}).values()))

    def of_row(self, row: Row) -> Unit:
        return self.of_item(_item(row))

    def by_header(self, row: Row) -> dict[str, Unit]:
        return {name: _shared(each) for name, each in self._stated.get(_item(row), {}).items()}


def _item(row: Row) -> str:
    return item_of(row.source.file, row.record) if row.source else ""


def _shared(units: set[Unit]) -> Unit:
    return Unit(*(each[0] if len(set(each)) == 1 else "" for each in zip(*units, strict=True)))


def of_loads(ids: Iterable[int], name: str) -> dict[int, tuple[str, Unit]]:
    """Each with its file's name. Once its run is gone, nothing tells whether it was converted."""
    found, known = {}, dict[tuple[int, str], ColumnUnits]()
    for some in batched(ids, 500):
        for load in Load.objects.filter(pk__in=some).select_related("run"):
            if load.run:
                if (key := (load.run.pk, load.step)) not in known:
                    known[key] = ColumnUnits(load.run, steps_back(load), name)
                found[load.pk] = load.name, known[key].of_item(item_of(load.file_id, load.email_id))
    return found


def headings_of(units: Mapping[str, ColumnUnits], step: Step) -> list[str]:
    """The further columns that `in_other_units` needs staged."""
    wanted = {header_key(each.heading_in) for each in units.values() if each.heading_in}
    return [name for name in step.input.names if header_key(name) in wanted]


def require_one_unit(step: Step, totals: Iterable[str], groups: Sequence[str]) -> None:
    """For a query that adds up these columns of all its input. It names them in lower case."""
    names = {name.lower(): name for name in step.input.names}
    units = ColumnUnits.of_input(step, [names[each] for each in totals if each in names])
    if not (names.keys() >= set(groups) and any(each.differ for each in units.values())):
        return
    shares, by = Shares(step, "together"), [names[each] for each in groups]
    with session_for(step) as sql:
        own = shares.stage(sql, (), [*by, *units, *headings_of(units, step)])
        key = [f"c{own.cell(name)}" for name in by]
        for origin, reason in in_other_units(sql, shares, own, units, key):
            shares.fail(origin, reason)


def in_other_units(
    sql: Session, shares: Shares, own: Operand, units: Mapping[str, ColumnUnits], key: Sequence[str]
) -> Iterator[tuple[int, str]]:
    """The origin and the reason, where a group has figures in several scales or currencies."""
    origins = shares.sources.origins
    for name, column in ((name, each) for name, each in units.items() if each.differ):
        for part in range(len(Unit._fields)):
            if not (cases := _cases(sql, own, column, origins, part)):
                continue
            rows = (
                f"SELECT *, CASE {cases} END AS unit FROM ({own.having(key)}) "
                f"WHERE trim(c{own.cell(name)}) != ''"
            )
            for first, one, second, other in sql.run(
                "SELECT DISTINCT ON (share) arg_min(origin, unit), min(unit), "
                f"arg_max(origin, unit), max(unit) FROM ({rows}) "
                f"GROUP BY {', '.join(['share', *key_names(key)])} "
                "HAVING min(unit) != max(unit) ORDER BY share, min(place)"
            ):
                mixed = f"{name} is in {one}, and in {other} in {origins[second].title}."
                yield first, f"{mixed} Group by a column that tells them apart, or {CONVERT}."


def _cases(
    sql: Session, own: Operand, column: ColumnUnits, origins: Sequence[Row], part: int
) -> str:
    """SQL for that part of a row's unit. After Unpivot, it may depend on the row's header."""
    cells = {header_key(each.name): cell for cell, each in own.layout.items()}
    heading = cells.get(header_key(column.heading_in)) if column.heading_in else None
    alike = defaultdict[tuple[str, str], list[int]](list)
    for number, row in enumerate(origins):
        if unit := column.of_row(row)[part]:
            alike["true", unit].append(number)
        elif heading is not None:
            for header, each in column.by_header(row).items():
                alike[f"c{heading} = {literal(header)}", each[part]].append(number)
    return " ".join(
        f"WHEN origin IN {sql.numbers(numbers)} AND {test} THEN {literal(unit)}"
        for (test, unit), numbers in alike.items()
        if unit
    )
