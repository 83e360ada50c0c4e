"""From the rows of some reports: what a correction replaces, and checks that they all pass."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import combinations, islice, pairwise, permutations
from operator import add, mul
from typing import Any

from drafting.names import DAY_OF_ENTRY, EVENT, INCIDENTAL, OWNER, STAGE, SUBJECT, report_date
from formats.fields.scanning import SCANNERS
from tables.loading.fit import is_figure
from tables.loading.modes import ModeSettings
from workflows.table import Column

Rule = dict[str, Any]
Values = dict[str, Any]

FEWEST_FOR_A_TREND = 3
MOST_FIGURES = 12
_IDENTIFIERS = ("isin", "iban", "lei", "cusip", "sedol", "currency")
_NAV = re.compile(r"(?i)\bnav\b(?!.*%)|net assets?")
_AMOUNT = re.compile(r"(?i)value|amount|balance|\bnav\b|net assets?")
_ANY_REFERENCE = re.compile(r"(?i)(your )?(ref|reference|referenz)\.?")
_FORMULAS: dict[str, Callable[[Decimal, Decimal], Decimal]] = {
    "{} * {}": mul,
    "{} * {} / 100": lambda one, other: one * other / 100,  # A bond's price is a percentage.
    "{} + {}": add,
}
_CENT = Decimal("0.01")


@dataclass
class Reports:
    columns: list[Column]
    each: list[list[Values]]  # Oldest first.
    from_names: Sequence[str] = ()  # The columns that are parts of a subject or a file's name.

    @cached_property
    def rows(self) -> list[Values]:
        return [row for rows in self.each for row in rows]

    def filled(self, *types: str) -> list[str]:
        """The columns of these types that have no empty cell."""
        names = (each["name"] for each in self.columns if each["type"] in types)
        return [name for name in names if all(row[name] is not None for row in self.rows)]

    def is_constant(self, name: str) -> bool:
        return all(len({row[name] for row in rows}) == 1 for rows in self.each)

    def is_unique(self, names: Sequence[str]) -> bool:
        return all(len(keys_of(rows, names)) == len(rows) for rows in self.each)

    @cached_property
    def owners(self) -> list[str]:
        parts = {name for name in self.filled("text") if name in self.from_names}
        names = self.filled("text", "number")
        return [n for n in names if OWNER.match(n) or (n in parts and not INCIDENTAL.search(n))]

    @cached_property
    def date(self) -> str | None:
        dates = self.filled("date")
        return report_date(filter(self.is_constant, dates)) or report_date(
            filter(DAY_OF_ENTRY.search, dates)
        )

    @cached_property
    def figures(self) -> list[str]:
        names = [name for name in self.filled("number") if is_figure(name, "number")]
        return [name for name in names if not {"[", "]"} & set(name)][:MOST_FIGURES]


def keys_of(rows: list[Values], names: Sequence[str]) -> set[tuple[Any, ...]]:
    return {tuple(row[name] for name in names) for row in rows}


def load_for(reports: Reports) -> ModeSettings:
    if key := _reference(reports):
        return ModeSettings(mode="upsert", key=key)
    is_single = all(len(rows) == 1 for rows in reports.each)
    # Two trades of one day are no correction of each other.
    if is_single and not any(map(_NAV.search, reports.figures)):
        return ModeSettings(mode="append")
    scope = [*(n for n in reports.owners if not EVENT.search(n)), *filter(None, [reports.date])]
    return ModeSettings(mode="replace", scope=[*_also_apart(reports, scope), *scope])


def _reference(reports: Reports) -> list[str]:
    """Of a trade or a payment. One that is listed again on other days is a position."""
    for name in filter(EVENT.search, reports.filled("text", "number")):
        days = [reports.date] if reports.date and reports.is_constant(reports.date) else []
        recurs = len(keys_of(reports.rows, [name, *days])) > len(keys_of(reports.rows, [name]))
        is_list = any(len(rows) > 1 for rows in reports.each)
        if is_list and reports.date and _ANY_REFERENCE.fullmatch(name):
            continue  # On a statement it is the payer's, who uses it again next month.
        # Corrections share a reference. If most reports do, it is the account's.
        is_shared = 2 * len(keys_of(reports.rows, [name])) < len(reports.each)
        if reports.is_unique([name]) and not (is_shared or (recurs and is_list)):
            return [*reports.owners, name] if name not in reports.owners else [name]
    return []


def _also_apart(reports: Reports, scope: list[str]) -> list[str]:
    """What tells apart reports that would otherwise have replaced each other."""
    alike = [
        (one[0], other[0])
        for one, other in combinations(reports.each, 2)
        if scope and keys_of(one, scope) & keys_of(other, scope)
    ]
    names = (n for n in reports.filled("text") if n not in scope and not INCIDENTAL.search(n))
    is_list = any(len(rows) > 1 for rows in reports.each)
    apart = (n for n in names if reports.is_constant(n) and any(a[n] != b[n] for a, b in alike))
    return [n for n in apart if is_list or SUBJECT.search(n) or _go_together(alike, n, scope)][:1]


def _go_together(alike: list[tuple[Values, Values]], name: str, scope: list[str]) -> bool:
    """Whether two of its values meet again and again, as share classes do."""
    met = {
        (frozenset((one[name], other[name])), *keys_of([one], scope))
        for one, other in alike
        if one[name] != other[name] and not STAGE.search(f"{one[name]} {other[name]}")
    }
    return any(times > 1 for times in Counter(pair for pair, _ in met).values())


def checks_for(reports: Reports, load: ModeSettings, table: str, is_whole: bool) -> list[Rule]:
    """Without `is_whole`, only the first rows of some report are known."""
    if not reports.rows:
        return []
    key = _row_key(reports, load)
    amounts = [name for name in reports.figures if _AMOUNT.search(name) and "%" not in name]
    needed = [*key[-1:], *(amounts or reports.figures)[-1:]]
    return [
        *_identifiers(reports),
        *([{"unique": key}] if key and not load.key else []),
        *({"column": name, "required": True} for name in needed if name not in load.key),
        *islice(_formulas(reports), 3),
        *(_sums(reports) if is_whole else ()),
        *(_fewest_rows(reports) if is_whole and not load.key else ()),
        *islice(_changes(reports, key, table), 2),
        *_same_accounts(reports, table),
    ]


def _row_key(reports: Reports, load: ModeSettings) -> list[str]:
    """What tells a report's rows apart by design, and not by chance."""
    if load.key or all(len(rows) == 1 for rows in reports.each):
        return list(load.key)
    scope = [name for name in load.scope if not reports.is_constant(name)]
    names = [name for name in reports.filled("text") if SUBJECT.search(name) and name not in scope]
    names.sort(
        key=lambda name: not _kind_of(reports, name) or _kind_of(reports, name) == "currency"
    )
    is_series = bool(reports.date in scope and not any(map(_NAV.search, reports.figures)))
    tries = [[name] for name in names if _kind_of(reports, name) != "currency"] + [[]]
    keys = ([*scope, *own] for own in tries if not is_series)
    return next((key for key in keys if key and reports.is_unique(key)), [])


def _kind_of(reports: Reports, name: str) -> str:
    cells = {row[name] for row in reports.rows} - {None}

    def is_one(kind: str, cell: str) -> bool:
        token = next(SCANNERS[kind](cell), None)
        return token is not None and token.text == cell.replace(" ", "")

    # A few codes of another kind have the right check digit by chance.
    kinds = (k for k in _IDENTIFIERS if k not in ("cusip", "sedol") or k in name.lower())
    return next((kind for kind in kinds if cells and all(is_one(kind, c) for c in cells)), "")


def _identifiers(reports: Reports) -> Iterator[Rule]:
    for name in (each["name"] for each in reports.columns[:50] if each["type"] == "text"):
        if kind := _kind_of(reports, name):
            yield {"column": name, "is": kind}


def _formulas(reports: Reports) -> Iterator[Rule]:
    numbers = {name: [Decimal(row[name]) for row in reports.rows] for name in reports.figures}
    # Noughts and ones would fit any formula.
    names = [name for name, cells in numbers.items() if any(abs(c) not in (0, 1) for c in cells)]
    seen: list[set[str]] = []
    for one, other, result in permutations(names, 3):
        rows = numbers[one], numbers[other], numbers[result]
        if names.index(one) > names.index(other) or max(map(abs, rows[2])) < 10:
            continue
        for formula, work_out in _FORMULAS.items():
            for limit, written in _limits(formula, f"[{result}]"):
                fits = (abs(work_out(a, b) - c) <= limit(c) for a, b, c in zip(*rows, strict=True))
                if {one, other, result} not in seen and all(fits):
                    seen.append({one, other, result})
                    left = formula.format(f"[{one}]", f"[{other}]")
                    yield {"expression": f"abs({left} - [{result}]) <= {written}"}


def _limits(formula: str, result: str) -> Iterator[tuple[Callable[[Decimal], Decimal], str]]:
    yield (lambda _: _CENT), "0.01"
    if "*" in formula:  # A price that is shown rounded.
        yield (lambda cell: abs(cell) / 10_000 + _CENT), f"0.01 + abs({result}) / 10000"


def _sums(reports: Reports) -> Iterator[Rule]:
    totals = list(filter(reports.is_constant, reports.figures))
    for name in (each for each in reports.figures if each not in totals):
        sums = [sum(Decimal(row[name]) for row in rows) for rows in reports.each]
        for total in totals:
            stated = (Decimal(rows[0][total]) for rows in reports.each)
            if any(sums) and all(abs(a - b) <= _CENT for a, b in zip(sums, stated, strict=True)):
                yield {"sum": name, "equals": total, "within": "0.01"}


def _fewest_rows(reports: Reports) -> Iterator[Rule]:
    counts = [len(rows) for rows in reports.each]
    is_steady = len(counts) >= FEWEST_FOR_A_TREND and max(counts) < 2 * min(counts)
    if is_steady and min(counts) >= 4:
        yield {"rows": {"min": min(counts) // 2}}


def _changes(reports: Reports, key: list[str], table: str) -> Iterator[Rule]:
    """Twice the largest move so far, so that an ordinary day is not held up."""
    date = reports.date
    if not date or len(keys_of(reports.rows, [date])) < FEWEST_FOR_A_TREND:
        return
    by = [name for name in dict.fromkeys([*reports.owners, *key]) if name != date]
    for name in filter(_NAV.search, reports.figures) if reports.is_unique([*by, date]) else ():
        series: dict[object, dict[str, Decimal]] = {}
        for row in reports.rows:
            series.setdefault(tuple(row[each] for each in by), {})[row[date]] = Decimal(row[name])
        pairs = [p for days in series.values() for p in pairwise(days[d] for d in sorted(days))]
        if pairs and all(before for before, _ in pairs) and "%" not in name:
            largest = max(abs(after / before - 1) for before, after in pairs) * 100
            if limit := next((each for each in (3, 5, 10, 20) if each >= 2 * largest), None):
                yield {
                    "change": name,
                    "table": table,
                    "by": by,
                    "order": date,
                    "within": f"{limit}%",
                }


def _same_accounts(reports: Reports, table: str) -> Iterator[Rule]:
    """Changed bank details are how payments are stolen."""
    by = [name for name in reports.owners if _kind_of(reports, name) != "iban"]
    is_single = all(len(rows) == 1 for rows in reports.each)
    names = (name for name in reports.filled("text") if name not in reports.owners)
    for name in names if by or is_single else ():
        is_steady = len(keys_of(reports.rows, [*by, name])) == len(keys_of(reports.rows, by))
        if is_steady and _kind_of(reports, name) == "iban":
            yield {"same": name, "table": table, "by": by}
