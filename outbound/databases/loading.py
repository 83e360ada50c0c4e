"""Loads one file into one table, in one transaction with its entry in the ledger."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import sqlalchemy as sql

from core.errors import SparkError
from core.iterables import batched
from outbound.databases.ledger import Ledger
from outbound.databases.target import Target, Values, new_table
from tables.loading.modes import Part, place_of
from workflows.table import Row

if TYPE_CHECKING:
    from outbound.databases.write import WriteSettings

BATCH_ROWS = 900  # Some databases take no more than 1,000 values in a list.


@dataclass
class Load:
    link: sql.Connection
    settings: "WriteSettings"
    part: Part

    def __post_init__(self) -> None:
        settings, table = self.settings, self.part.step.input
        self._schema = settings.schema_name or None
        self._matching = settings.matching_columns(table.names)
        self._exists = False
        # SQLite takes NAV and nav for one table.
        name = settings.table.lower() if self.link.dialect.name == "sqlite" else settings.table
        self._ledger = Ledger(self.link, name, self._schema, self.part)

    def write(self) -> int | None:
        """How many rows were written, or None if the file was loaded before."""
        self._ledger.open()
        table = self._table()
        if not self._exists:
            table.create(self.link)
            self._ledger.forget()
        self._ledger.hold_turn()
        if self._ledger.has_part():
            return None
        target = self._target(table)
        written = sum(self._write_batch(target, batch) for batch in self._batches(target))
        self._ledger.record(written)
        self.link.commit()
        return written

    def rehearse(self) -> int | None:
        """Like `write`, but it only checks that the columns and values fit."""
        target = self._target(self._table())
        if self._exists and self._ledger.exists() and self._ledger.has_part():
            return None
        return sum(map(len, self._batches(target)))

    def _table(self) -> sql.Table:
        name, link = self.settings.table, self.link
        self._exists = sql.inspect(link).has_table(name, self._schema)
        if not self._exists:
            return new_table(link, name, self._schema, self.part.step.input.columns, self._matching)
        return sql.Table(
            name, sql.MetaData(), schema=self._schema, autoload_with=link, resolve_fks=False
        )

    def _target(self, table: sql.Table) -> Target:
        return Target(self.link, table, self.part.step.input.columns, self._matching)

    def _batches(self, target: Target) -> Iterator[list[tuple[Row, Values]]]:
        return batched(((row, target.values_of(row)) for row in self.part), BATCH_ROWS)

    def _write_batch(self, target: Target, batch: list[tuple[Row, Values]]) -> int:
        rows = [values for _, values in batch]
        if self.settings.mode == "append":
            target.insert(rows)
            return len(rows)
        ids = [self._ledger.claim_id(target.matching_of(values)) for values in rows]
        lost, met = self._ledger.claim(set(ids))
        winning = [values for id, values in zip(ids, rows, strict=True) if id not in lost]
        if self.settings.mode == "upsert":
            self._require_keys([row for row, _ in batch], ids, met)
            target.upsert(winning)
        else:
            for id, values in dict(zip(ids, rows, strict=True)).items():
                if id not in lost and id not in met:
                    target.delete_scope(values)
            target.insert(winning)
        return len(winning)

    def _require_keys(self, rows: list[Row], ids: list[str], met: set[str]) -> None:
        for row, id in zip(rows, ids, strict=True):
            key = [row.values.get(name) for name in self._matching]
            if None in key:
                raise SparkError(f"In {place_of(row)}, the key is empty. Fill it in.")
            if id in met:
                raise SparkError(
                    f"In {place_of(row)}, the key {', '.join(map(str, key))[:200]} is repeated. "
                    "Add a column to the key, or correct the file."
                )
            met.add(id)
