"""The table that rows are written to. Names are quoted, values bound, and no cell is altered."""

import string
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from functools import cached_property
from itertools import chain, compress, islice
from typing import Any

import sqlalchemy as sql
from sqlalchemy.types import NullType

from common.deadline import Deadline
from common.errors import SparkError, listed
from common.text import fingerprint, header_key
from outbound.databases import systems
from outbound.databases.binding import ByColumn, ByRow, Values, plain_types, steer_joins
from outbound.databases.fitting import Misfit, fitted, spelt
from tables.loading.modes import place_of
from workflows.table import Block, Column, Row


def new_table(
    link: sql.Connection, name: str, schema: str | None, columns: list[Column], matching: list[str]
) -> sql.Table:
    """Described, and not yet made."""
    dialect = link.dialect
    for each in (name, *(column["name"] for column in columns)):
        if len(each.encode()) > dialect.max_identifier_length:  # It would be cut short.
            raise SparkError(f"The name {each!r} is too long for this database. Shorten it.")
    table = sql.Table(
        name, sql.MetaData(), schema=schema, quote=True, **systems.table_options(dialect.name)
    )
    for column in columns:
        kind = systems.new_type(column["type"], dialect.name, column["name"] in matching)
        table.append_column(sql.Column(column["name"], kind, quote=True))
    if matching:
        key = [table.c[each] for each in matching]
        systems.add_index(f"spark_{fingerprint(name)[:16]}", key, dialect.name)
    return table


@dataclass(frozen=True)
class Batch:
    """Rows that are written together."""

    blocks: list[Block]

    def __len__(self) -> int:
        return sum(map(len, self.blocks))

    def cells(self, name: str) -> list[Any]:
        found = (
            b.columns[name].values if name in b.columns else [None] * len(b) for b in self.blocks
        )
        return [*chain.from_iterable(found)]

    def row(self, place: int) -> Row:
        return next(islice(chain.from_iterable(self.blocks), place, None))


def only(values: Values, wanted: Sequence[bool]) -> Values:
    return [[*compress(column, wanted)] for column in values]


class Target:
    def __init__(
        self,
        link: sql.Connection,
        table: sql.Table,
        columns: list[Column],
        matching: list[str],
        deadline: Deadline,
        zone: tzinfo,
    ) -> None:
        self._link, self._table, self._deadline, self._zone = link, table, deadline, zone
        systems.require_transactions(link, table)
        self.affected = 0  # The rows that its statements have met.
        self._names = [each["name"] for each in columns]
        self._columns = [_column_for(name, table) for name in self._names]
        if len({each.name for each in self._columns}) < len(columns):
            raise SparkError("Two columns differ only in case or spacing. Rename one of them.")
        # The places of the key's or scope's columns.
        self._matching = [at for at, name in enumerate(self._names) if name in matching]
        self._numbers = [at for at in self._matching if columns[at]["type"] == "number"]

    def values_of(self, batch: Batch) -> Values:
        values, misfits, dialect = [], [], self._link.dialect.name
        for at, (name, column) in enumerate(zip(self._names, self._columns, strict=True)):
            cells, plain = batch.cells(name), at in self._numbers
            try:
                values.append(fitted(cells, column.type, dialect, plain, self._zone))
            except Misfit as misfit:
                misfits.append((misfit.place, at))
        if misfits:
            place, at = min(misfits)
            row, column = batch.row(place), self._columns[at]
            raise SparkError(
                f"In {place_of(row)}, {str(row.values[self._names[at]])[:60]!r} does not fit the "
                f"column {column.name!r} ({column.type}) as it is. Change the value or the column."
            )
        return values

    def matching_of(self, values: Values) -> dict[str, list[str | None]]:
        """The columns of the key or scope, in one spelling."""
        return {self._columns[at].name: [*map(spelt, values[at])] for at in self._matching}

    def distinct(self, names: Sequence[str], but_plain: bool) -> Iterator[list[str]]:
        """As `StoredKeys`. The database's DISTINCT may ignore case."""
        columns = [_column_for(name, self._table) for name in names]
        wanted = sql.select(*(sql.type_coerce(each, NullType()) for each in columns))
        if but_plain and not isinstance((first := columns[0]).type, sql.Enum):
            no_digits: Any = first
            for digit in string.digits:  # Not every database has regular expressions.
                no_digits = sql.func.replace(no_digits, digit, "")
            wanted = wanted.where((sql.func.char_length(no_digits) > 0) | first.startswith("0"))
        rows = self._link.execute(wanted)
        return ([spelt(value) or "" for value in row] for row in set(rows))

    def insert(self, values: Values) -> None:
        binding = self._binding(self._columns)
        assigned = dict(zip(self._columns, binding.slots, strict=True))
        self._execute(binding.insert(self._table, assigned), binding.parameters(values))

    def upsert(self, values: Values) -> None:
        """Rows are changed in place, so their other columns and what refers to them stay."""
        table, columns, key = self._table, self._columns, self._matching
        others = [at for at in range(len(columns)) if at not in key]
        binding = self._binding(columns, self._order_matters(values, others))
        same = self._same([columns[at] for at in key], [binding.slots[at] for at in key])
        changed = {columns[at]: binding.slots[at] for at in others}
        if changed and self._update(table.update().where(*same).values(changed), binding, values):
            return
        missing = sql.select(*binding.slots).where(~sql.exists().where(*same))
        insert = table.insert().from_select(columns, missing.order_by(binding.order))
        self._execute(insert, binding.parameters(values))

    def _order_matters(self, values: Values, changed: list[int]) -> bool:
        """A row may take a unique value that an earlier one gives up. And 0 and -0 are one key."""
        table, keys = self._table, [*zip(*(values[at] for at in self._matching), strict=True)]
        rules: list[Any] = [
            each for each in table.constraints if isinstance(each, sql.UniqueConstraint)
        ]
        rules += [table.primary_key, *(each for each in table.indexes if each.unique)]
        unique = {column for rule in rules for column in rule.columns}
        return any(self._columns[at] in unique for at in changed) or len(set(keys)) < len(keys)

    def _update(self, update: sql.Update, binding: ByRow | ByColumn, values: Values) -> bool:
        """Whether it is known to have found every row. A user's table may have a key twice."""
        if binding.order is None:
            self._execute(update, binding.parameters(values))
            return False
        (found,) = update.returning(binding.order).cte("spark_found").c
        count = sql.select(sql.func.count(found.distinct()))
        self._deadline.check()
        return all(
            self._link.scalar(count, given) == len(values[0])
            for given in binding.parameters(values)
        )

    def delete_scopes(self, values: Values, places: Iterable[int]) -> None:
        """Of the rows in these places. Empty cells need IS NULL, so a statement of their own."""
        alike: dict[tuple[int, ...], list[int]] = {}
        for place in places:
            filled = tuple(at for at in self._matching if values[at][place] is not None)
            alike.setdefault(filled, []).append(place)
        for filled, some in alike.items():
            scopes = [[values[at][place] for place in some] for at in filled]
            self._delete([self._columns[at] for at in filled], scopes)

    def _delete(self, filled: list[sql.Column[Any]], scopes: Values) -> None:
        empty = {self._columns[at] for at in self._matching} - set(filled)
        delete = self._table.delete().where(*(column.is_(None) for column in empty))
        if not filled:
            self.affected += self._link.execute(delete).rowcount
            return
        binding = self._binding(filled)
        same = self._same(filled, binding.slots)
        self._execute(delete.where(*same), binding.parameters(scopes))

    def delete_copies(self, row: Sequence[Any], most: int) -> int:
        """Of the rows with just these values, as many as that. Gives how many it deleted."""
        table, link = self._table, self._link
        filled = {c: cell for c, cell in zip(self._columns, row, strict=True) if cell is not None}
        binding = ByRow([*filled], link.dialect.name)
        same = [column.is_(None) for column in self._columns if column not in filled]
        same += self._same([*filled], binding.slots)
        given: Any = next(binding.parameters([[cell] for cell in filled.values()]), [{}])[0]
        # Untyped, so that what is read can be written back as it was.
        bare = sql.table(table.name, *map(sql.column, table.c.keys()), schema=table.schema)
        chosen = (
            sql.type_coerce(c, NullType()).label(c.name) for c in table.primary_key or table.c
        )
        self._deadline.check()
        found = link.execute(sql.select(*chosen).where(*same), given).mappings().all()
        if len(found) > most and table.primary_key:
            for each in found[-most:]:
                link.execute(bare.delete().where(*(bare.c[name] == each[name] for name in each)))
        elif found:
            link.execute(table.delete().where(*same), given)
            for each in found[:-most]:
                link.execute(bare.insert().values(dict(each)))
        return min(len(found), most)

    @cached_property
    def _plain_types(self) -> dict[str, str]:
        names = [each.name for each in self._columns]
        return plain_types(self._link, self._table, names, [names[at] for at in self._matching])

    def _same(self, columns: list[sql.Column[Any]], slots: list[Any]) -> list[Any]:
        """The conditions that find the table's rows by these columns."""
        pairs = [*zip(columns, slots, strict=True)]
        same = [column == slot for column, slot in pairs]
        if self._plain_types:
            steer_joins(self._link, self._table, [each.name for each in columns])
            return same
        dialect = self._link.dialect.name
        return same + [each for pair in pairs for each in systems.spelt_alike(*pair, dialect)]

    def _binding(self, columns: list[sql.Column[Any]], by_row: bool = False) -> ByRow | ByColumn:
        if self._plain_types and not by_row:
            return ByColumn([self._plain_types[each.name] for each in columns])
        return ByRow(columns, self._link.dialect.name)

    def _execute(self, statement: sql.Executable, parameters: Iterable[Any]) -> None:
        for some in parameters:
            self._deadline.check()
            self.affected += self._link.execute(statement, some).rowcount


def _column_for(name: str, table: sql.Table) -> sql.Column[Any]:
    alike = [each for each in table.c if header_key(each.name) == header_key(name)]
    if not alike:
        raise SparkError(
            f"The table {table.name!r} has no column {name!r}. Add it there, or drop or rename it "
            f"with Map Columns. Its columns: {listed(each.name for each in table.c)}."
        )
    return next((each for each in alike if each.name == name), alike[0])
