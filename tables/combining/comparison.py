"""Finds the breaks between two tables, by the settings of Compare Rows."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Self

from pydantic import Field, model_validator

from common.schema import ADVANCED, Several, advanced
from formats.tables.cells import Cells
from tables.combining.amounts import EXACT, Tolerance, ToleranceText
from tables.combining.operands import (
    PLAIN_NUMBER,
    Operand,
    Value,
    fetch,
    key_names,
    keys,
    loosely,
    runs_in,
)
from tables.combining.other_side import OtherSide
from tables.combining.settings import (
    OF_BOTH,
    OF_TABLE,
    Files,
    JoinSettings,
    columns_field,
    require_distinct,
)
from tables.combining.shares import HOW_KEYS_MATCH, Shares, shown
from tables.combining.units import CONVERT, ColumnUnits
from tables.loading.clearing import saves_after
from tables.mapping.cells import text_of
from tables.storage.session import Session
from workflows.actions.support import WhenEmpty
from workflows.columns import find_column
from workflows.table import Block, Column

BREAK = "Break"
DIFFERENT, ONLY_IN_INPUT, ONLY_IN_TABLE = KINDS = "different", "only in input", "only in table"
_NUMBER, _ZERO = re.compile(PLAIN_NUMBER), Decimal()


class CompareSettings(JoinSettings):
    columns: Several = columns_field(
        "Columns to compare", "If empty, only the keys are compared.", OF_BOTH
    )
    within: ToleranceText = Field(
        "0",
        title="Tolerance",
        description="Numbers may differ by this much: 0.01, or 0.5% of the table's value.",
    )
    scope: Several = columns_field(
        "Scope",
        "Such as Fund and Date, to leave out the table's rows for those that the input lacks.",
        OF_BOTH,
    )
    table_columns: Several = columns_field(
        "Columns in the table",
        "If they have other names there. In the same order.",
        OF_TABLE | ADVANCED,
    )
    tolerances: dict[str, ToleranceText] = advanced(
        {}, "Tolerance by column", "For a column that needs another than the rest."
    )
    keep_matches: bool = advanced(
        False, "Keep matches", "Also outputs the rows that agree, with an empty Break."
    )
    files: Files = "auto"
    when_empty: WhenEmpty = "warn"

    @model_validator(mode="after")
    def _columns_pair_up(self) -> Self:
        if self.table_columns and len(self.table_columns) != len(self.columns):
            raise ValueError("Columns in the table needs as many columns as Columns to compare")
        if stray := [name for name in self.tolerances if not find_column(name, self.columns)]:
            raise ValueError(f"{stray[0]} has a tolerance, and is not among the columns to compare")
        return self


def names_for(name: str) -> list[str]:
    return [f"{name} in input", f"{name} in table", f"{name} difference"]


def _amounts(cells: Sequence[Any], column: Column, lacks: Iterable[bool]) -> list[Decimal | None]:
    """A row that is missing counts as 0, and a cell that is empty or no number as unknown."""
    if column["type"] != "number":
        cells = [text if _NUMBER.fullmatch(text := str(cell).strip()) else None for cell in cells]
    return [
        _ZERO if is_missing else None if cell is None else Decimal(cell)
        for cell, is_missing in zip(cells, lacks, strict=True)
    ]


@dataclass(frozen=True)
class _Compared:
    """A column on both sides."""

    columns: list[Column]  # Of the output. Only numbers have a difference.
    values: list[Value]  # The two cells, and whether they are the same.
    tolerance: Tolerance

    def judged(
        self, kinds: Sequence[str], ours: Sequence[Any], theirs: Sequence[Any], same: Sequence[bool]
    ) -> tuple[list[str | None], list[bool]]:
        """The differences, and whether the two sides agree."""
        ones = _amounts(ours, self.columns[0], map(ONLY_IN_TABLE.__eq__, kinds))
        others = _amounts(theirs, self.columns[1], map(ONLY_IN_INPUT.__eq__, kinds))
        differences: list[str | None] = [None] * len(kinds)
        agree, subtract, allows = list(same), EXACT.subtract, self.tolerance.allows
        for at, (one, other) in enumerate(zip(ones, others, strict=True)):
            if one is not None and other is not None:
                difference = subtract(one, other)
                differences[at] = f"{difference:f}" if difference else text_of(difference)
                agree[at] = allows(one, other)
        return differences, agree


def _key_column(own: Operand, cell: int, other: Operand, theirs: int) -> tuple[Column, Value]:
    """It has the cells of both sides, so it is text if they disagree on its type."""
    column, types = own.column(cell), {*own.layout[cell].types, *other.layout[theirs].types}
    if len(types) > 1:
        column = {
            "name": column["name"],
            "type": "datetime" if types == {"date", "datetime"} else "text",
        }
        return column, Value(f"coalesce(a.c{cell}, b.c{theirs})")
    is_json = own.layout[cell].json or other.layout[theirs].json
    one, two = own.value(cell, "a", is_json), other.value(theirs, "b", is_json)
    return column, Value(f"coalesce({one.sql}, {two.sql})", is_json)


class Comparison:
    def __init__(
        self, settings: CompareSettings, shares: Shares, side: OtherSide, sql: Session
    ) -> None:
        self._settings, self._shares, self._side, self._sql = settings, shares, side, sql
        self.counts: Counter[str | None] = Counter()
        key, scope = shares.names(settings.key, "key"), shares.names(settings.scope, "scope")
        their_key = side.named(
            settings.table_key or settings.key, "table_key" if settings.table_key else "key"
        )
        # Two funds may hold one security, so the scope is part of the key.
        further = [name for name in dict.fromkeys(scope) if name not in key]
        self._key, their_key = [*further, *key], [*side.named(further, "scope"), *their_key]
        self._scope = [f"k{self._key.index(name)}" for name in dict.fromkeys(scope)]
        names = shares.names(settings.columns, "columns")
        field = "table_columns" if settings.table_columns else "columns"
        their_names = side.named(settings.table_columns or settings.columns, field)
        own, other = (
            shares.stage(sql, [*self._key, *names]),
            side.stage(sql, [*their_key, *their_names]),
        )
        self._cells = list(map(own.cell, [*self._key, *names]))
        self._their_cells = list(map(other.cell, [*their_key, *their_names]))
        ours, theirs = keys(own, self._cells, other, self._their_cells, settings.ignore_case)
        self._own = own.written(sql, ours, self._cells, "share")
        self._other = other.written(sql, theirs, self._their_cells)
        self._keys = key_names(self._key)
        self._names = list(zip(names, their_names, strict=True))
        pairs = list(zip(self._cells, self._their_cells, strict=True))
        self._key_columns = [_key_column(own, a, other, b) for a, b in pairs[: len(self._key)]]
        self._compared = [
            self._of_both(own, a, other, b, f"a.k{n} = b.k{n}")
            for n, (a, b) in enumerate(pairs)
            if n >= len(self._key)
        ]
        self.columns = [column for column, _ in self._key_columns]
        self.columns += [column for each in self._compared for column in each.columns]
        self.columns.append({"name": BREAK, "type": "text"})
        require_distinct([each["name"] for each in self.columns], "Rename one with Map Columns.")

    def _of_both(
        self, own: Operand, cell: int, other: Operand, theirs: int, same: str
    ) -> _Compared:
        name, settings = own.layout[cell].name, self._settings
        given = find_column(name, settings.tolerances)
        tolerance = Tolerance(settings.tolerances[given] if given else settings.within)
        columns = [own.column(cell), other.column(theirs)]
        if not other.layout[theirs].types:
            columns[1] = columns[0]
        elif not len(self._shares.step.input):
            columns[0] = columns[1]
        if "number" in (*own.layout[cell].types, *other.layout[theirs].types):
            columns.append({"name": "", "type": "number"})
        named = [each | {"name": n} for each, n in zip(columns, names_for(name), strict=False)]
        return _Compared(
            named, [own.value(cell, "a"), other.value(theirs, "b"), Value(same)], tolerance
        )

    @property
    def _in_scope(self) -> str:
        """The other side's rows, once for each share that covers them."""
        if not self._scope:
            shares = f"SELECT range AS share FROM range({len(self._shares.all)})"
            return f"SELECT * FROM ({self._other}), ({shares})"
        scope = ", ".join(self._scope)
        covered = f"SELECT DISTINCT share, {scope} FROM ({self._own})"
        return f"SELECT * FROM ({self._other}) JOIN ({covered}) USING ({scope})"

    def _repeats(self, rows: str, cells: Sequence[int]) -> list[tuple[Any, ...]]:
        """Of each share, the first row whose key an earlier one has."""
        key = ", ".join(["share", *self._keys])
        # Hashes take less memory than keys, and nearly always settle it.
        if not self._sql.run(f"SELECT count(*) - count(DISTINCT hash({key})) FROM ({rows})")[0][0]:
            return []
        again = f"QUALIFY row_number() OVER (PARTITION BY {key} ORDER BY place) = 2"
        texts = ", ".join(f"c{cell}" for cell in cells[: len(self._key)])
        return self._sql.run(
            f"SELECT DISTINCT ON (share) share, origin, line, [{texts}] "
            f"FROM (SELECT * FROM ({rows}) {again}) ORDER BY share, place"
        )

    def refuse_repeats(self) -> None:
        shares = self._shares
        for _, origin, line, key in self._repeats(self._own, self._cells):
            remedy = "Add a column to the key, or add such rows up with Summarise first."
            shares.fail(origin, f"The key {shown(self._key, key)} is repeated. {remedy}", line)
        for share, _, _, key in self._repeats(self._in_scope, self._their_cells):
            reason = (
                f"The key {shown(self._key, key)} is repeated in {self._side.title}. Add a column "
                "to the key, or set a Scope such as Fund and Date."
            )
            shares.fail(shares.all[share].origins[0], reason)

    def refuse_other_units(self) -> None:
        """€10 is not $10. Only rows that meet count, since other funds have other currencies."""
        shares, size = self._shares, len(self._key)
        origins, key = shares.sources.origins, ", ".join(self._keys)
        columns = ColumnUnits.of_input(shares.step, [name for name, _ in self._names])
        for at, (name, their_name) in enumerate(self._names, size):
            ours = list(map(columns[name].of_row, origins))
            if not any(each.is_stated for each in ours):
                continue
            pairs = self._sql.run(
                f"SELECT DISTINCT a.origin, b.origin FROM ({self._own}) a JOIN ({self._other}) b "
                f"USING ({key}) WHERE a.c{self._cells[at]} != '' "
                f"AND b.c{self._their_cells[at]} != '' ORDER BY ALL"
            )
            theirs = self._side.units(their_name, {other for _, other in pairs})
            for origin, other in (each for each in pairs if each[1] in theirs):
                title, unit = theirs[other]
                if clash := ours[origin].clash(unit):
                    mixed = f"{name} is in {clash[0]}, and in {clash[1]} in {title}"
                    shares.fail(
                        origin, f"{mixed}, of {self._side.title}. Ask the sender, or {CONVERT}."
                    )

    @property
    def _joined(self) -> str:
        """Rows that are plainly the same are left out here, and tolerances applied later."""
        one, other = (
            self._shares.standing(self._sql, each) for each in (self._own, self._in_scope)
        )
        same = [f"a.{key} = b.{key}" for key in ("share", *self._keys)]
        doubts = [
            "a.place IS NULL",
            "b.place IS NULL",
            *(f"NOT {each.values[2].sql}" for each in self._compared),
        ]
        where = "true" if self._settings.keep_matches else " OR ".join(doubts)
        return f"({one}) a FULL JOIN ({other}) b ON {' AND '.join(same)} WHERE ({where})"

    def blocks(self) -> Iterator[Block]:
        shares, sources, joined = self._shares, self._shares.sources, self._joined
        self._side.note_use(self._sql, f"SELECT b.origin FROM {joined}")
        share = "coalesce(a.share, b.share)"
        values = [Value(each) for each in (share, "a.origin", "a.line", "b.place IS NULL")]
        values += [value for _, value in self._key_columns]
        values += [value for each in self._compared for value in each.values]
        found = fetch(self._sql, values, f"{joined} ORDER BY {share}, a.place NULLS LAST, b.place")
        numbered: Counter[int] = Counter()
        wholes = [sources.origin_of_all(each) for each in shares.all]
        for numbers, origins, lines, lacks, *cells in found:
            self._shares.step.deadline.check()
            kinds = [
                ONLY_IN_TABLE if origin is None else ONLY_IN_INPUT if is_alone else DIFFERENT
                for origin, is_alone in zip(origins, lacks, strict=True)
            ]
            columns = self._judged(kinds, cells)
            if not shares.are_apart:  # They make one load, and so stem from no one file.
                origins = [None] * len(origins)
            for (number, origin), part in runs_in(zip(numbers, origins, strict=True)):
                own = {name: each[part] for name, each in columns.items()}
                block = Block(own, Cells(lines[part]), wholes[number])
                block = block if self._settings.keep_matches else block.only(own[BREAK].values)
                if origin is not None:
                    yield replace(block, origin=sources.with_lookups(sources.origins[origin]))
                else:
                    yield from sources.numbered([block.columns], block.origin, numbered[number] + 1)
                    numbered[number] += len(block)

    def _judged(self, kinds: list[str], cells: list[Sequence[Any]]) -> dict[str, Cells]:
        output, rest = cells[: len(self._key)], iter(cells[len(self._key) :])
        agreements: list[Sequence[bool]] = [[kind == DIFFERENT for kind in kinds]]
        for each in self._compared:
            ours, theirs, agree = next(rest), next(rest), next(rest)
            output += [ours, theirs]
            if len(each.columns) > 2:
                differences, agree = each.judged(kinds, ours, theirs, agree)
                output.append(differences)
            agreements.append(agree)
        agreed = map(all, zip(*agreements, strict=True))
        breaks = [None if agree else kind for kind, agree in zip(kinds, agreed, strict=True)]
        self.counts.update(breaks)
        names = (each["name"] for each in self.columns)
        return dict(zip(names, map(Cells, [*output, breaks]), strict=True))

    def note_covered(self) -> None:
        """For each later load, which then clears the earlier breaks of these keys."""
        step = self._shares.step
        for place, names in saves_after(step, self._key):
            columns = [each for each in self.columns if each["name"] in names]
            step.stored_blocks(place, columns, self._covered(names))

    def _covered(self, names: Sequence[str]) -> Iterator[Block]:
        shares = self._shares
        # Rows with no source have no line, by which to tell those that only clear.
        wholes = {
            number: whole
            for number, each in enumerate(shares.all)
            if number not in shares.failures
            and (whole := shares.sources.origin_of_all(each)).source
        }
        if not names:
            yield from (Block({}, Cells([0]), each) for each in wholes.values())
            return
        values = [Value("share"), *(Value(f"c{self._cells[self._key.index(e)]}") for e in names)]
        keys = f"SELECT DISTINCT {', '.join(each.sql for each in values)} FROM ({self._own})"
        for numbers, *cells in fetch(self._sql, values, f"({keys}) ORDER BY ALL"):
            for number, part in (each for each in runs_in(numbers) if each[0] in wholes):
                own = {name: Cells(each[part]) for name, each in zip(names, cells, strict=True)}
                yield Block(own, Cells.repeated(0, part.stop - part.start), wholes[number])

    def tell_of_near_keys(self) -> None:
        if not (self.counts[ONLY_IN_INPUT] and self.counts[ONLY_IN_TABLE]):
            return
        key, size = ", ".join(self._keys), len(self._key)
        alone = f"SELECT * FROM ({self._own}) ANTI JOIN ({self._other}) USING ({key})"
        loose = " AND ".join(f"{loosely(f'a.{k}')} = {loosely(f'b.{k}')}" for k in self._keys)
        ours = ", ".join(f"a.c{cell}" for cell in self._cells[:size])
        theirs = ", ".join(f"b.c{cell}" for cell in self._their_cells[:size])
        rows = f"({alone}) a JOIN ({self._other}) b ON {loose} ORDER BY a.place, b.place LIMIT 1"
        for one, other in self._sql.run(f"SELECT [{ours}], [{theirs}] FROM {rows}"):
            self._shares.step.warn(
                f"The input has {shown(self._key, one)}, and {self._side.title} has "
                f"{shown(self._key, other)}. {HOW_KEYS_MATCH}"
            )
