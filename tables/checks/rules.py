"""The rules that need only a file's own rows, or a list of known values."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Any

from common.errors import SparkError
from common.text import counted
from formats.fields.scanning import validator_of
from tables.checks.gate import Case
from tables.checks.history import Previous, other_table
from tables.checks.settings import RowCount, Rule
from tables.checks.verdicts import (
    Check,
    Verdict,
    each_row,
    moment_in,
    number_in,
    of_group,
    shown,
    stretches,
    value_of,
)
from tables.combining.amounts import Tolerance
from tables.combining.operands import keys, of_rows, of_table, session_for
from tables.mapping.cells import is_empty, loaded, text_of
from tables.mapping.expressions import Expression
from tables.mapping.functions import EXACT
from tables.opening import open_table
from workflows.columns import column_named
from workflows.engine.step import Step

_NAME = r"\[[^\]]+\]"
_FORMULA = re.compile(
    rf"abs\(({_NAME}(?: [-+*/] (?:{_NAME}|\d+))*) - ({_NAME})\) <= 0\.01( \+ abs\(\2\) / 10000)?"
)


@dataclass
class CellTest:
    rule: str
    column: str
    # What is wrong with a cell that is not empty, if anything.
    fault: Callable[[Any], str] = lambda cell: ""
    if_empty: str = ""

    def judge(self, case: Case) -> Verdict:
        verdict = Verdict(self.rule)
        for span, (cells,) in stretches(case, [self.column]):
            cells = [text_of(each) for each in cells] if list in set(map(type, cells)) else cells
            faults = {cell: fault for cell in set(cells) if (fault := self._fault_in(cell))}
            for place, cell in zip(span, cells, strict=True) if faults else ():
                if cell in faults:
                    verdict.add(place, self.column, f"{self.column} {faults[cell]}.")
        return verdict

    def _fault_in(self, cell: Any) -> str:
        if is_empty(cell):
            return self.if_empty
        return (fault := self.fault(cell)) and f"is {shown(cell)}, which is {fault}"


def _range(rule: Rule, column: str, step: Step) -> CellTest:
    read: Callable[[Any], Any] = number_in
    kind = "number"
    if number_in(rule.min or rule.max) is None:
        read, kind = partial(moment_in, zone=step.now.tzinfo), "date"
    least, most = read(rule.min), read(rule.max)
    if (rule.min and least is None) or (rule.max and most is None):
        raise SparkError(
            f"The range of {column} needs numbers, as 1234.5, or else dates, as 2026-03-02."
        )
    if kind == "date" and most and len(rule.max) == len("2026-03-02"):
        most = most.replace(hour=23, minute=59, second=59, microsecond=999_999)

    def fault(cell: Any) -> str:
        if (value := read(cell)) is None:
            return f"no {kind}"
        if least is not None and value < least:
            return f"below {rule.min}"
        return f"above {rule.max}" if most is not None and value > most else ""

    bounds = {"at least": rule.min, "at most": rule.max}
    words = " and ".join(f"{how} {bound}" for how, bound in bounds.items() if bound)
    return CellTest(f"{column} is {words}", column, fault)


def _of_column(rule: Rule, step: Step) -> Iterator[Check]:
    column = _named(rule.column, step)
    if rule.required:
        yield CellTest(f"{column} is filled in", column, if_empty="is empty")
    if rule.min or rule.max:
        yield _range(rule, column, step)
    if rule.one_of:
        allowed, words = set(map(value_of, rule.one_of)), ", ".join(rule.one_of)[:200]
        yield CellTest(
            f"{column} is one of {words}",
            column,
            lambda cell: "" if value_of(cell) in allowed else "not allowed",
        )
    if rule.identifier:
        is_valid = validator_of(rule.identifier)
        kind = "currency code" if rule.identifier == "currency" else rule.identifier.upper()
        yield CellTest(
            f"{column} is a valid {kind}",
            column,
            lambda cell: "" if is_valid(text_of(cell).strip()) else f"no valid {kind}",
        )
    if rule.known_in:
        yield Known(column, rule.known_in, step)


class Known:
    """Matches values as Look Up does."""

    def __init__(self, column: str, table: str, step: Step) -> None:
        self._column, self._table, self._step = column, table, step
        self._rule = f"{column} is in {table}"
        found, self._lack = other_table(table, [column], step)
        self._records = found and open_table(found, step)
        self._missing: set[str] | None = None

    def judge(self, case: Case) -> Verdict:
        if not self._records:
            return Verdict(self._rule, unchecked=self._lack)
        if self._missing is None:
            self._missing = self._missing_among(self._step.blocks())
        missing = self._missing_among(case.blocks()) if case.is_corrected else self._missing
        lack = f"not in {self._table}"
        test = CellTest(self._rule, self._column, lambda cell: lack * (text_of(cell) in missing))
        return test.judge(case) if missing else Verdict(self._rule)

    def _missing_among(self, blocks: Iterator[Any]) -> set[str]:
        assert self._records
        columns, name = self._step.input.columns, self._column
        with session_for(self._step) as sql:
            own = of_rows(sql, columns, ((0, b.lines, b.columns) for b in blocks), [name])
            other, cell = of_table(sql, self._records), own.cell(name)
            ours, theirs = keys(own, [cell], other, [other.cell(name)])
            rows = f"({own.having(ours)}) ANTI JOIN ({other.having(theirs)}) USING (k0)"
            return {value for (value,) in sql.run(f"SELECT DISTINCT c{cell} FROM {rows}")}


@dataclass
class Unique:
    columns: list[str]

    def judge(self, case: Case) -> Verdict:
        verdict, seen = Verdict(f"No two rows have the same {', '.join(self.columns)}"), set[str]()
        for span, columns in stretches(case, self.columns):
            values = zip(*(map(value_of, cells) for cells in columns), strict=True)
            for at, key in enumerate(map("\0".join, values)):
                if key in seen:
                    which = of_group(self.columns, [cells[at] for cells in columns])
                    verdict.add(span[at], self.columns[0], f"There is an earlier row{which}.")
                seen.add(key)
        return verdict


def formula_in_words(expression: str) -> str:
    """Empty unless it has the form that Turn into a table proposes."""
    if not (found := _FORMULA.fullmatch(expression)):
        return ""
    formula = re.sub(r"[\[\]]", "", f"{found[1]} = {found[2]}").replace(" * ", " × ")
    return f"{formula}, {'give or take rounding' if found[3] else 'to the cent'}"


class Holds:
    def __init__(self, text: str, step: Step) -> None:
        words, self._expression = formula_in_words(text), Expression(text)
        self._rule, self._text = words or text, f"{words}," if words else text
        written = set(self._expression.columns)
        self._written = sorted(written, key=lambda name: step.input.names.index(_named(name, step)))
        self._names = [_named(name, step) for name in self._written]
        types = {each["name"]: each["type"] for each in step.input.columns}
        self._types = [types.get(name, "text") for name in self._names]

    def judge(self, case: Case) -> Verdict:
        verdict = Verdict(self._rule)
        for span, columns in stretches(case, self._names):
            try:
                found = self._values(columns, len(span))
            except ValueError:  # Only those rows in which it cannot be worked out break it.
                found = [self._alone([cells[at] for cells in columns]) for at in range(len(span))]
            for at, value in enumerate(found):
                if value is not True:
                    cells = of_group(self._names, [cells[at] for cells in columns])
                    why = f" {value}." if isinstance(value, ValueError) else ""
                    column = self._names[-1] if self._names else ""
                    verdict.add(span[at], column, f"{self._text} is not true{cells}.{why}")
        return verdict

    def _values(self, columns: Sequence[Sequence[Any]], size: int) -> Sequence[Any]:
        typed = dict(zip(self._written, map(loaded, columns, self._types), strict=True))
        return self._expression.values(typed.__getitem__, size)

    def _alone(self, cells: Sequence[Any]) -> Any:
        try:
            return self._values([[each] for each in cells], 1)[0]
        except ValueError as error:
            return error


class Sum:
    """A file with a block for each fund has a total for each, on that fund's rows."""

    def __init__(self, rule: Rule, step: Step) -> None:
        self._column, self._within = _named(rule.sum, step), Tolerance(rule.within)
        self._by = [_named(name, step) for name in rule.by]
        self._figure = number_in(rule.equals)
        self._stated = [_named(rule.equals, step)] if self._figure is None else []
        self._rule = (
            f"{self._column} adds up to {[*self._stated, rule.equals][0]}"
            f"{' for each ' * bool(self._by)}{', '.join(self._by)}"
            f"{', within ' * bool(rule.within)}{rule.within}"
        )

    def judge(self, case: Case) -> Verdict:
        verdict, sums = Verdict(self._rule, confirms=True), dict[tuple[Any, ...], Decimal]()
        for place, cell, *group in each_row(case, [self._column, *self._stated, *self._by]):
            if (value := number_in(cell)) is None and not is_empty(cell):
                verdict.add(place, self._column, f"{self._column} is {shown(cell)}, no number.")
            key = tuple(map(text_of, group))
            sums[key] = EXACT.add(sums.get(key, 0), value or 0)
        for key, total in sums.items():
            stated = number_in(key[0]) if self._stated else self._figure
            if stated is None or not self._within.allows(total, stated):
                which = of_group(self._by, key[len(self._stated) :])
                other = f"{self._stated[0]} is {shown(key[0])}" if self._stated else ""
                problem = f"{self._column} adds up to {text_of(total)}{which}, and "
                verdict.add(None, self._column, f"{problem}{other or f'not to {stated}'}.")
        return verdict


@dataclass
class Count:
    bounds: RowCount

    def judge(self, case: Case) -> Verdict:
        least, most, count = self.bounds.min, self.bounds.max, len(case.part)
        bounds = {"at least": least, "at most": most} if least != most else {"just": most}
        words = " and ".join(f"{how} {n:,}" for how, n in bounds.items() if n is not None)
        verdict = Verdict(f"The number of rows is {words}")
        if count < (least or 0) or (most is not None and count > most):
            verdict.add(None, "", f"It has {counted(count, 'row')}, and should have {words}.")
        return verdict


def _named(name: str, step: Step) -> str:
    return column_named(name, step.input.names, "rules")


def checks_for(rules: Sequence[Rule], step: Step) -> Iterator[Check]:
    for rule in rules:
        if rule.rows:
            yield Count(rule.rows)
        elif not len(step.input):
            continue  # A nil return has no columns to find.
        elif rule.column:
            yield from _of_column(rule, step)
        elif rule.unique:
            yield Unique([_named(name, step) for name in rule.unique])
        elif rule.expression:
            yield Holds(rule.expression, step)
        elif rule.sum:
            yield Sum(rule, step)
        else:
            yield Previous(rule, step)
