"""The table kind of data object, which Save Rows fills."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from django import forms
from django.db.models import QuerySet, Sum
from django.utils import timezone

from common.deadline import Deadline
from common.errors import InvalidInput, listed
from common.iterables import batched
from common.text import as_text
from core.accounts.actor import Actor
from core.search.words import LONGEST_SEARCH
from formats.tables.cells import Cells
from records.lookups import EmailFacts, facts_of
from records.models import DataObject, SavedEmail
from tables.csv_export import table_csv
from tables.differences import Difference, Differences
from tables.filters import Moment
from tables.kinds import Kind, Place, Records, Selection
from tables.models import Load, TableState
from tables.rows import LINEAGE, Origins, Rows, TableRow, read
from tables.storage.conditions import holds, key_at, passes, sort_key, typed
from tables.storage.contents import Contents
from tables.storage.session import NO_CONSTANTS, Session, quoted, session
from tables.storage.state import columns_in, columns_without, state_of
from tables.writer import Batch, pieces_of, rows_in
from vaults.policy import limited_against
from workflows.engine.step import Step
from workflows.table import Block, Column

# In a table with more, a page's rows are found first and fetched afterwards.
MOST_ROWS_SORTED_WHOLE = 100_000
_OWN = ("id", "file", "coalesce(sheet, '')", "line", "file_id", "email", "arrived", "load")
LINEAGE_SQL = dict(zip(LINEAGE, _OWN, strict=True))


@dataclass(frozen=True)
class ListedRow:
    """For `tables/row_table.html`."""

    row: TableRow
    load: Load
    email: EmailFacts | None
    cells: list[dict[str, Any]]
    is_superseded: bool
    difference: Difference | None  # None also if the later load is closed to the actor.


class TableRecords(Records):
    lineage = LINEAGE

    def __init__(
        self,
        source: DataObject,
        selection: Selection,
        actor: Actor,
        also_closed: Collection[int] = (),
        loads: QuerySet[Load] | None = None,
    ) -> None:
        """`also_closed` are further vaults to leave out. With `loads`, only their rows count."""
        if len(selection.search) > LONGEST_SEARCH:
            raise InvalidInput(f"Shorten the search to {LONGEST_SEARCH} characters.")
        self.source, self._selection, self._actor = source, selection, actor
        self._zone = timezone.get_current_timezone_name()
        self.contents = contents = Contents(source, selection.filters.get("_as_of"))
        if pk := selection.filters.get("_load"):
            loads = Load.objects.filter(pk=pk)
        self._loads = None if loads is None else contents.loads.filter(pk__in=loads.values("pk"))
        closed = {*limited_against(actor), *also_closed}
        found = contents.loads.filter(vaults__in=closed) if closed else Load.objects.none()
        self._closed = list(found.values_list("pk", flat=True))
        self.layout = contents.layout
        if self._closed:
            self.layout = contents.layout_of(columns_in(contents.loads.outside(closed)))
        self.columns = [each.described for each in self.layout.values()]
        self._tests = [holds(self.layout, word) for word in selection.search.split()]
        self._tests += [self._passes(*each) for each in selection.tests]
        self._descending, self._sort = selection.sort.startswith("-"), self._sort_key()

    def _passes(self, column: Column, test: str, wanted: Any) -> str:
        for cell, own in self.layout.items():
            if own.described == column:
                return passes(cell, own, test, wanted)
        raise InvalidInput(f"At that time {self.source} had no such column as {column['name']}.")

    def _sort_key(self) -> str:
        """Rows that it does not tell apart stay in the order of loading."""
        keys = {column.name: sort_key(cell, column) for cell, column in self.layout.items()}
        keys = {"_id": "", "_arrived": "rank"} | keys
        if (name := self._selection.sort.removeprefix("-") or "_id") not in keys:
            message = f"There is no sorting by {self._selection.sort!r}. Use: {listed(keys)}."
            raise InvalidInput(message, field="sort")
        return keys[name]

    @property
    def _order(self) -> str:
        way = "DESC NULLS LAST" if self._descending else "ASC NULLS FIRST"
        return ", ".join(f"{key} {way}" for key in filter(None, [self._sort, "load", "place"]))

    @cached_property
    def is_restricted(self) -> bool:
        """Whether its files hold rows that the actor may not see."""
        return bool(self._closed or (self._actor.token and self._actor.token.mailboxes))

    @contextmanager
    def _session(self, deadline: Deadline | None = None) -> Iterator[Session]:
        with session(deadline) as sql:
            if any(each.type == "datetime" for each in self.layout.values()):
                sql.use_zone(self._zone)
            yield sql

    def matching(self, sql: Session) -> str:
        """SQL for the stored rows that the actor may see and has asked for."""
        contents, tests, token = self.contents, [*self._tests], self._actor.token
        if self._selection.archived is False:
            rows = contents.rule.current(contents.segments(sql, contents.pieces), self.layout)
            rows = contents.rule.shown(rows)
            if self._loads is not None:
                tests.append(f"load IN {sql.numbers([*self._loads.values_list('pk', flat=True)])}")
        else:
            loads = contents.loads if self._loads is None else self._loads
            rows = contents.history(sql, self.layout, loads)
            rows = contents.superseded(sql, rows) if self._selection.archived else rows
        if self._closed:
            tests.append(f"load NOT IN {sql.numbers(self._closed)}")
        if token and token.mailboxes:  # By each row's email, as one load may have those of several.
            emails = SavedEmail.objects.limited_to(self._actor, token).values_list("pk", flat=True)
            tests.append(f"email IN {sql.numbers(list(emails))}")
        return f"SELECT * FROM ({rows}) WHERE {' AND '.join(tests) or 'true'}"

    def count(self) -> int:
        is_whole = self._selection == Selection(sort=self._selection.sort) and self._loads is None
        if not self.contents.pieces and self._selection.archived is False:
            return 0
        if is_whole and not (self.is_restricted or self.contents.supersedes_any):
            return sum(each.row_count for each in self.contents.pieces)
        with self._session() as sql:
            return sql.run(f"SELECT count(*) FROM ({self.matching(sql)})")[0][0]

    def _some(self, sql: Session, part: slice, after: Place | None = None) -> list[Rows]:
        """Each row's `further` is its place in the order."""
        rows, start = self.matching(sql), part.start or 0
        later = self._after(*after) if after else "true"
        page = f"WHERE {later} ORDER BY {self._order} LIMIT {part.stop - start} OFFSET {start}"
        if sum(each.row_count for each in self.contents.pieces) > MOST_ROWS_SORTED_WHOLE:
            found = sql.run(f"SELECT load, place FROM ({rows}) {page}")
            places: dict[int, list[int]] = {}
            for load, place in found:
                places.setdefault(load, []).append(place)
            near = (
                f"load IN {sql.numbers(places)} AND place IN {sql.numbers([p for _, p in found])}"
            )
            own = " OR ".join(f"load = {n} AND place IN {sql.numbers(places[n])}" for n in places)
            rows = self.contents.holding(
                sql, self.layout, places, self._selection.archived is False
            )
            page = f"WHERE {near} AND ({own or 'false'}) ORDER BY {self._order}"
        place = [f"CAST({self._sort or 'NULL'} AS VARCHAR)", "load", "place"]
        return list(read(sql, self.layout, f"({rows}) {page}", place))

    def _after(self, value: str | None, load: int, place: int) -> str:
        key, beyond = self._sort, "<" if self._descending else ">"
        tied = f"(load {beyond} {load:d} OR load = {load:d} AND place {beyond} {place:d})"
        if not key:
            return tied
        if value is None:
            return (
                f"{key} IS NULL AND {tied}" if self._descending else f"{key} IS NOT NULL OR {tied}"
            )
        name = self._selection.sort.removeprefix("-")
        at = key_at(value, key, next((c for c in self.layout.values() if c.name == name), None))
        later = f"{key} {beyond} {at} OR {key} = {at} AND {tied}"
        return f"{later} OR {key} IS NULL" if self._descending else later

    def __getitem__(self, part: slice) -> list[ListedRow]:
        with self._session() as sql:
            rows = [row for some in self._some(sql, part) for row in some]
            is_history = rows and self._selection.archived is not False
            changed = Differences(sql, self.contents, self.layout).of(rows) if is_history else {}
        origins, emails = Origins(), facts_of(row.email for row in rows)
        origins.learn([row.load for row in rows])
        later = Load.objects.filter(pk__in={each.by.pk for each in changed.values()})
        seen = set(later.visible_to(self._actor).values_list("pk", flat=True)) if changed else ()
        listed = []
        for row in rows:
            change = (
                changed[row.id] if row.id in changed and changed[row.id].by.pk in seen else None
            )
            cells, email = self._cells(row, change), emails.get(row.email or 0)
            listed.append(
                ListedRow(row, origins.loads[row.load], email, cells, row.id in changed, change)
            )
        return listed

    def _cells(self, row: TableRow, difference: Difference | None) -> list[dict[str, Any]]:
        changes = (difference and difference.changes) or {}
        return [
            {
                **column,
                "text": as_text(row.values[column["name"]]),
                "changed": column["name"] in changes,
                "later": as_text(changes.get(column["name"])),
            }
            for column in self.columns
        ]

    def described(self, part: slice) -> list[dict[str, Any]]:
        with self._session() as sql:
            return list(rows_in(map(Origins().batch, self._some(sql, part))))

    def page(self, after: Place | None, limit: int) -> tuple[list[dict[str, Any]], Place | None]:
        with self._session() as sql:
            found = self._some(sql, slice(limit + 1), after)
        places = [place for some in found for place in zip(*some.further, strict=True)]
        rows = list(rows_in(map(Origins().batch, found)))
        return rows[:limit], places[limit - 1] if len(rows) > limit else None

    def rows(self, deadline: Deadline | None = None) -> Iterator[Rows]:
        with self._session(deadline) as sql:
            yield from read(sql, self.layout, f"({self.matching(sql)}) ORDER BY {self._order}")

    def batches(self, folder: Path | None = None) -> Iterator[Batch]:
        return map(Origins(folder).batch, self.rows())

    def _known_loads(self, sql: Session) -> str:
        loads = self.contents.loads.exclude(pk__in=self._closed).values_list(
            "pk", "name", "file", "arrived"
        )
        names = ("known", "file", "file_id", "arrived")
        blocks = (
            (NO_CONSTANTS, dict(zip(names, map(Cells, zip(*some, strict=True)), strict=True)))
            for some in batched(loads.iterator(), 10_000)
        )
        types = dict(zip(names, ("BIGINT", "VARCHAR", "BIGINT", "TIMESTAMPTZ"), strict=True))
        return sql.stage(blocks, {}, types.__getitem__, names)

    def typed(
        self, sql: Session, in_order: bool = False, further: Mapping[str, str] = LINEAGE_SQL
    ) -> str:
        """SQL for the rows as people know them: by their columns' names, and with `further`."""
        of_loads = further.keys() & {"_file", "_file_id", "_arrived"}
        known = f" LEFT JOIN ({self._known_loads(sql)}) ON load = known" if of_loads else ""
        chosen = {column.name: typed(cell, column) for cell, column in self.layout.items()}
        chosen |= further
        # Named afterwards, so that no column's name can stand for one of those that sort.
        rows = (
            f"SELECT {', '.join(f'{each} AS n{n}' for n, each in enumerate(chosen.values()))} "
            f"FROM ({self.matching(sql)}){known}" + f" ORDER BY {self._order}" * in_order
        )
        named = ", ".join(f"n{n} AS {quoted(name)}" for n, name in enumerate(chosen))
        return f"SELECT {named} FROM ({rows})"

    def written(self, form: str, folder: Path | None) -> Iterator[bytes]:
        if form not in ("csv", "parquet"):
            return super().written(form, folder)
        with self._session() as sql:
            if form == "csv":
                return table_csv(sql, self.matching(sql), self._order, self.layout, Origins(folder))
            # In the encodings that every reader of Parquet knows.
            path = sql.write_parquet(self.typed(sql, in_order=True), "FORMAT parquet")
            return pieces_of(path.open("rb"))


class TableKind(Kind):
    name = icon = "table"
    noun = "row"
    group = "Tables"
    columns = []
    archived = "superseded"
    default_sort = "_id"
    arrival, commit_order, vault_path = "arrived", "new_at", "vaults"
    template = "tables/row_table.html"
    column_controls = True

    def filters(self) -> dict[str, forms.Field]:
        load = forms.IntegerField(label="Load", required=False, min_value=1, max_value=2**53)
        widget = forms.DateTimeInput({"type": "datetime-local", "step": 1})
        return {
            "_load": load,
            "_as_of": Moment(label="As it stood at", required=False, widget=widget),
        }

    def sorts(self, source: DataObject) -> list[str]:
        return ["_id", "_arrived", *(column["name"] for column in source.columns)]

    def find(self, source: DataObject, selection: Selection, actor: Actor) -> TableRecords:
        return TableRecords(source, selection, actor)

    def counts(self, sources: Sequence[DataObject], actor: Actor) -> dict[int, int]:
        """One query serves all those in which no row supersedes another."""
        sums: dict[int, int] = {}
        if not (actor.token and actor.token.mailboxes):
            states = TableState.objects.filter(table__in=sources, floor="")
            sums = {pk: 0 for pk, key in states.values_list("table", "key") if not key}
            loads = Load.objects.in_force().filter(object__in=sums).outside(limited_against(actor))
            sums |= loads.values_list("object").annotate(Sum("row_count"))
        return sums | super().counts([each for each in sources if each.pk not in sums], actor)

    def partly_closed(self, sources: Sequence[DataObject], actor: Actor) -> Collection[int]:
        loads = Load.objects.filter(object__in=sources, vaults__in=limited_against(actor))
        return set(loads.values_list("object", flat=True).distinct())

    def columns_for(self, source: DataObject, actor: Actor) -> list[Column]:
        return columns_without(source, limited_against(actor))

    def arrivals(self, source: DataObject, actor: Actor) -> QuerySet[Load]:
        loads = source.loads.in_force().filter(rank__gte=state_of(source).floor)
        return loads.outside(limited_against(actor))

    def read(
        self, source: DataObject, arrivals: QuerySet[Any], closed: Collection[int], step: Step
    ) -> tuple[list[Column], Iterator[Block]]:
        records = TableRecords(source, Selection(sort="_arrived"), step.run.actor, closed, arrivals)
        origins = Origins()
        blocks = (block for rows in records.rows(step.deadline) for block in origins.blocks(rows))
        return records.columns, blocks

    def size_of(self, arrivals: QuerySet[Any]) -> int:
        return sum(arrivals.values_list("row_count", flat=True))


TABLE = TableKind()
