"""The rules that compare a value with the one before it: `change` and `same`.

What came before is in the table, in the files of this run that have passed, and in the file itself.
"""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from decimal import Context, Decimal
from functools import cached_property
from typing import Any, NamedTuple

from common.errors import SparkError, listed
from records.models import DataObject
from tables.checks.gate import Case
from tables.checks.settings import Rule
from tables.checks.verdicts import (
    Verdict,
    each_row,
    moment_in,
    number_in,
    of_group,
    shown,
    value_of,
)
from tables.combining.amounts import Tolerance
from tables.combining.operands import session_for
from tables.kinds import Selection
from tables.loading.modes import EMAIL_DIGITS
from tables.mapping.cells import is_empty
from tables.mapping.functions import EXACT
from tables.models import Load
from tables.opening import find_table, is_filled_by_run, no_table, open_table
from tables.storage.columns import StoredColumn
from tables.storage.conditions import passes, sort_key
from tables.storage.session import literal
from tables.storage.state import columns_without
from tables.table_records import TableRecords
from workflows.actions.support import unread_vaults
from workflows.columns import column_named, find_column
from workflows.engine.step import Step

NO_EARLIER = "There is no earlier value to compare with."
FEW_ROWS = 100_000
_PERCENT = Context(6)
Key = tuple[str, ...]


def other_table(name: str, columns: Sequence[str], step: Step) -> tuple[DataObject | None, str]:
    """The table, or else why there is nothing in it to compare with yet."""
    if not (table := find_table(name, step)):
        if not _may_come(name, step):
            raise no_table(name, "rules")
        return None, f"There is no table {name} yet."
    open_table(table, step)
    if not (known := [each["name"] for each in columns_without(table, unread_vaults(step))]):
        return None, f"The table {name} has no rows yet."
    if lacking := [each for each in columns if find_column(each, known) is None]:
        if not _may_come(name, step):
            message = f"The table {name} has no column {lacking[0]!r}. Columns: {listed(known)}."
            raise SparkError(message, field="rules")
        return None, f"The table {name} has no column {lacking[0]} yet."
    return table, ""


def _may_come(name: str, step: Step) -> bool:
    """The canvas tries a step without those that follow it."""
    return (step.dry_run and not step.run.version_id) or is_filled_by_run(name, step)


class Entry(NamedTuple):
    """A value at its place in time. They sort by the first three."""

    moment: Any  # Its order, or else its arrival.
    rank: str
    place: int
    cell: Any
    when: Any  # The cell that orders it.
    load: int | None = None
    email: int | None = None
    file: int | None = None


class Previous:
    def __init__(self, rule: Rule, step: Step) -> None:
        def named(name: str) -> str:
            return column_named(name, step.input.names, "rules")

        self._step, self._table_name, self._is_change = step, rule.table, bool(rule.change)
        self._column, self._by = named(rule.change or rule.same), [*map(named, rule.by)]
        self._order = [named(rule.order)] if rule.order else []
        self._within = Tolerance(rule.within)
        self._names = [self._column, *self._order, *self._by]
        self._table, self._lack = other_table(rule.table, self._names, step)
        types = {each["name"]: each["type"] for each in step.input.columns}
        self._by_number = any(types[name] == "number" for name in self._order)
        self._zone = step.now.tzinfo
        self._moments: dict[Any, Any] = {}
        self._passed: dict[Key, list[Entry]] = defaultdict(list)
        self._span: list[Any] = []
        # So that a short file does not bring all of a long table's keys into memory.
        self._wanted: set[Key] | None = set() if len(step.input) <= FEW_ROWS else None
        does = f"changes by at most {rule.within}" if rule.change else "is unchanged"
        self._rule = f"{self._column} {does}{' for each ' * bool(self._by)}{', '.join(self._by)}"

    def _moment(self, cell: Any) -> Any:
        if isinstance(cell, list):
            return None
        if cell not in self._moments:
            found = number_in(cell) if self._by_number else moment_in(cell, self._zone)
            self._moments[cell] = found
        return self._moments[cell]

    def _entries(self, case: Case) -> Iterator[tuple[Key, Sequence[Any], Entry]]:
        part, rank = case.part, case.part.rank[:EMAIL_DIGITS]
        for place, cell, *rest in each_row(case, self._names):
            when, group = (rest[0], rest[1:]) if self._order else (None, rest)
            moment = self._moment(when) if self._order else rank
            entry = Entry(moment, rank, place, cell, when, None, part.email, part.file)
            yield tuple(map(value_of, group)), group, entry

    def in_order(self, cases: Sequence[Case]) -> list[Case]:
        """Call it before any is judged. Each file must come after those that it follows."""
        starts = {}
        for case in cases:
            own = (
                {self._moment(when) for _, when in each_row(case, self._order)}
                if self._order
                else {case.part.rank[:EMAIL_DIGITS]}
            )
            if self._wanted is not None:
                self._wanted.update(key for key, _, _ in self._entries(case))
            if known := own - {None}:
                starts[case] = min(known)
                self._span = [
                    min(*self._span, *known, starts[case]),
                    max(*self._span, *known, starts[case]),
                ]
        return [*sorted(starts, key=starts.__getitem__), *(e for e in cases if e not in starts)]

    def admit(self, case: Case) -> None:
        """It goes on, so the files after it are compared with it."""
        for key, _, entry in self._entries(case):
            if entry.moment is not None and not is_empty(entry.cell):
                insort(self._passed[key], entry, key=_in_time)

    def judge(self, case: Case) -> Verdict:
        verdict, own = Verdict(self._rule), defaultdict[Key, list[Entry]](list)
        for key, _, entry in self._entries(case) if self._order else ():
            if entry.moment is not None and not is_empty(entry.cell):
                own[key].append(entry)
        for entries in own.values():
            entries.sort(key=_in_time)
        loads: set[int | None] = set()
        for key, group, entry in self._entries(case):
            if entry.moment is None:
                problem = (
                    f"{self._order[0]} is {shown(entry.when)}, which gives it no place in time."
                )
                verdict.add(entry.place, self._order[0], problem)
            elif not (last := self._before(key, entry, own)):
                verdict.unchecked_rows += 1
            elif problem := self._difference(entry.cell, last):
                verdict.add(
                    entry.place,
                    self._column,
                    f"{self._column}{of_group(self._by, group)} {problem}.",
                )
                verdict.emails.update([last.email] if last.email else ())
                verdict.files.update([last.file] if last.file else ())
                loads.update([last.load] if len(verdict.findings) == verdict.broken else ())
        files = Load.objects.filter(pk__in=filter(None, loads)).values_list("file", flat=True)
        verdict.files.update(filter(None, files))
        if verdict.unchecked_rows:
            verdict.unchecked = self._lack or NO_EARLIER
            verdict.unchecked_rows *= verdict.unchecked_rows < len(case.part)
        return verdict

    def _before(self, key: Key, entry: Entry, own: dict[Key, list[Entry]]) -> Entry | None:
        """A changed account counts also against an earlier email about the same day."""
        limit = (entry.moment,) if self._is_change else (entry.moment, entry.rank)
        found = [_last(each.get(key, ()), limit) for each in (self._current, self._passed, own)]
        # A table that keeps one row for each key has the earlier ones only in its history.
        latest = max(filter(None, found), key=_in_time, default=None)
        return latest or _last(self._superseded.get(key, ()), limit)

    def _difference(self, cell: Any, last: Entry) -> str:
        since = f"{shown(last.cell)}{f' on {shown(last.when)}' * bool(self._order)}"
        if not self._is_change:
            is_same = value_of(cell).replace(" ", "") == value_of(last.cell).replace(" ", "")
            return "" if is_same else f"is {shown(cell)}, and was {since}"
        now, then = number_in(cell), number_in(last.cell)
        if now is None or then is None:
            return f"is {shown(cell)}, and was {since}"
        if self._within.allows(now, then):
            return ""
        step = EXACT.subtract(now, then)
        size = f"{_PERCENT.divide(step, then).copy_abs():.2%}" if then else ""
        size = size if then and self._within.text.endswith("%") else f"{step.copy_abs():f}"
        return f"{'rose' if step > 0 else 'fell'} by {size}, from {since} to {shown(cell)}"

    @cached_property
    def _current(self) -> dict[Key, list[Entry]]:
        return self._stored(archived=False)

    @cached_property
    def _superseded(self) -> dict[Key, list[Entry]]:
        return self._stored(archived=True)

    def _stored(self, archived: bool) -> dict[Key, list[Entry]]:
        """Those within the time that the input covers, and the last before that for each key."""
        found: dict[Key, list[Entry]] = defaultdict(list)
        if not (self._table and self._span):
            return found
        step, selection = self._step, Selection(archived=archived)
        records = TableRecords(self._table, selection, step.run.actor, unread_vaults(step))
        cells = {column.name: cell for cell, column in records.layout.items()}
        value, *others = (cells[column_named(name, cells)] for name in self._names)
        keys = [f"c{cell}" for cell in others[len(self._order) :]]
        when, order, is_recent, is_due = "NULL", "rank", f"rank >= {literal(self._span[0])}", "true"
        if self._order:
            cell, column = others[0], self._ordering(records.layout[others[0]])
            first, last = (_bound(each, column) for each in self._span)
            when, order = f"c{cell}", sort_key(cell, column)
            is_recent, is_due = (
                passes(cell, column, "gte", first),
                passes(cell, column, "lte", last),
            )
        groups = ", ".join([*keys, is_recent])
        newest = f"PARTITION BY {groups} ORDER BY {order} DESC, rank DESC, place DESC"
        with session_for(step) as sql:
            query = (
                f"SELECT {', '.join(['rank', 'place', f'c{value}', when, 'load', 'email', *keys])} "
                f"FROM ({records.matching(sql)}) WHERE coalesce(c{value}, '') != '' AND {is_due} "
                f"QUALIFY {is_recent} OR row_number() OVER ({newest}) = 1"
            )
            for rows in sql.stream(query, 10_000):
                for rank, place, cell, at, load, email, *group in rows:
                    key = tuple(map(value_of, group))
                    if self._wanted is not None and key not in self._wanted:
                        continue
                    moment = self._moment(at) if self._order else rank[:EMAIL_DIGITS]
                    entry = Entry(moment, rank, place, cell, at, load, email)
                    found[key].append(entry)
        for entries in found.values():
            entries.sort(key=_in_time)
        return found

    def _ordering(self, column: StoredColumn) -> StoredColumn:
        if column.type not in (("number",) if self._by_number else ("date", "datetime")):
            raise SparkError(
                f"{column.name} has type {column.type} in {self._table_name}, so it cannot tell "
                "which row came before. Order by a column of dates or numbers.",
                field="rules",
            )
        return column


def _in_time(entry: Entry) -> tuple[Any, ...]:
    return entry[:3]


def _last(entries: Sequence[Entry], limit: tuple[Any, ...]) -> Entry | None:
    at = bisect_left(entries, limit, key=_in_time)
    return entries[at - 1] if at else None


def _bound(moment: datetime | Decimal, column: StoredColumn) -> Any:
    return moment.date() if isinstance(moment, datetime) and column.type == "date" else moment
