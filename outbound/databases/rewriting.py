"""Replaces the rows that a file has in another database, in one transaction."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import compress

import sqlalchemy as sql
from django.db.models import QuerySet

from common.errors import SparkError
from common.text import counted, header_key
from outbound.databases.binding import Values
from outbound.databases.loading import Load, mark_of
from outbound.databases.target import Target, only
from outbound.databases.written import Written, way_of, with_superseded, writes, written_by
from tables.loading.fit import BadFile, keep_types
from workflows.models import StepRun
from workflows.table import Table

# Release 0.1 did not note whether a file took keys from others, so these are searched anyway.
WRITES_RECALLED, ROWS_RECALLED = 100, 200_000
ROWS_GONE = (
    "SPARK no longer has the rows that it wrote before, so it cannot tell them from other files'. "
    "Correct them in the database."
)


class Rewrite(Load):
    """Its part has the new rows, or the old ones if they are only to be removed."""

    def is_there(self) -> bool:
        self._table()
        return self._exists and self._ledger.exists() and self._ledger.has_part()

    def was_last_written_by(self, step: StepRun) -> bool:
        """Also if that step removed its rows."""
        return self._ledger.exists() and self.writer() == (mark_of(step), str(step.pk))

    def writer(self) -> tuple[str, ...]:
        notes = (self._ledger.recall(about, self.part.identity) for about in ("step", "rows"))
        return tuple(note.met_by if note else "" for note in notes)

    def earlier_among(self, candidates: Sequence[Written]) -> Written | None:
        """The rows that are there. Of a run's passes, the first that had the file wrote them."""
        self._refuse_second_load()
        mark, pk = self.writer()
        own = [each for each in candidates if each.part.identity == self.part.identity]
        own = [each for each in own if mark in ("", mark_of(each.step))]
        return min(own, key=lambda e: (str(e.step.pk) != pk, e.step.pk), default=None)

    def check(self, old: Written | None) -> None:
        """As far as a preview can."""
        self._is_by_value(old)
        target = self._target(self._table())
        for batch in self._batches():
            target.values_of(batch)

    def replace(
        self, old: Written | None, writer: StepRun, seen: object, removes: bool, one_by_one: bool
    ) -> bool:
        """False, with nothing committed, if the old rows must be deleted `one_by_one`.

        `seen` is what `writer()` gave when `old` was chosen.
        """
        ledger = self._ledger
        ledger.open()
        table = self._table()
        ledger.hold_turn()
        if self.writer() != seen:
            raise SparkError("Another run has written it meanwhile. Reprocess it again.")
        was_there = ledger.has_part()
        ledger.note("zone", value=self._zone.key)  # Before its only load may leave the ledger.
        ledger.take_place()
        by_value = was_there and self._is_by_value(old)
        if old and by_value:
            if not self._as(old)._delete_rows(table, one_by_one):
                return False
            ledger.shares_its_own = self.settings.mode == "replace" and ledger.has_siblings()
        if not removes:
            self._note_columns(self._known_types(table), accepts=True)
            self._write_all(table)
        if old and old.settings.mode != "append" and not ledger.shares_its_own:
            freed = self._as(old)._release(table, deletes=not by_value)
            self._give_back(freed, table, old)
        self._note_writer(writer)
        self.link.commit()
        return True

    def _is_by_value(self, old: Written | None) -> bool:
        """Whether no key or scope tells its rows from those of other files."""
        mode = self.settings.mode
        is_shared = mode == "append" or (mode == "replace" and self._ledger.has_siblings())
        if is_shared and not old:
            raise SparkError(ROWS_GONE)
        return is_shared or bool(old and way_of(old.settings) != way_of(self.settings))

    def _as(self, old: Written) -> "Rewrite":
        """For the old rows, in this one's place."""
        other = Rewrite(self.link, self.name, self.schema, old.settings, old.part)
        other._ledger = self._ledger
        return other

    def _claims(self, table: sql.Table) -> Iterator[tuple[Values, list[str]]]:
        """Each batch's values, with the id of each row's key or scope."""
        target = self._target(table)
        for batch in self._batches():
            values = target.values_of(batch)
            yield values, self._ledger.claim_ids(target.matching_of(values), len(batch))

    def _delete_rows(self, table: sql.Table, one_by_one: bool) -> bool:
        """False if other rows have the same values, or some of these are missing."""
        part, appended = self.part, self.settings.mode == "append"
        names = [each["name"] for each in part.columns]
        target = Target(self.link, table, part.columns, names, part.step.deadline, self._zone)
        due = deleted = 0
        for written, ids in self._claims(table):
            lost = set() if appended else self._ledger.lost(set(ids))
            values = only(written, [id not in lost for id in ids])
            due += len(values[0])
            if one_by_one:
                rows = Counter(zip(*values, strict=True))
                deleted += sum(target.delete_copies(*each) for each in rows.items())
            else:
                target.delete_scopes(values, range(len(values[0])))
        if one_by_one and appended and deleted < due:
            raise SparkError(
                f"The database no longer has {counted(due - deleted, 'row')} of it as SPARK wrote "
                "them, so new ones might be doubles. Put those back, or correct all of it there."
            )
        return one_by_one or target.affected == due

    def _release(self, table: sql.Table, deletes: bool) -> set[str]:
        """The keys or scopes that the file no longer has."""
        freed: set[str] = set()
        for values, ids in self._claims(table):
            freed |= (own := self._ledger.release(set(ids)))
            places = {id: at for at, id in enumerate(ids) if id in own}
            if deletes:
                self._target(table).delete_scopes(values, places.values())
        for _, _, ids in self._covered(table):
            freed |= self._ledger.release(set(ids))
        return freed

    def _give_back(self, freed: set[str], table: sql.Table, old: Written) -> None:
        """Each goes to the latest of the other files that have it."""
        if not freed:
            return
        alike = writes().filter(run__workflow=old.step.run.workflow_id, key=old.step.key)
        types = [{"name": name, "type": type} for name, type in self._known_types(table).items()]
        records = alike.iterator() if self._ledger.is_contested() else _recent(alike)
        for record in records:
            for each in written_by(record, self.part.step, old.settings, rows=with_superseded):
                other = Rewrite(self.link, self.name, self.schema, each.settings, each.part)
                is_other = each.part.identity != self.part.identity
                if is_other and way_of(each.settings) == way_of(old.settings):
                    with suppress(BadFile):
                        keep_types(each.part, types)
                    other._claim_again(freed, table, record)

    def _claim_again(self, freed: set[str], table: sql.Table, record: StepRun) -> None:
        mark, pk = self.writer()
        known = {header_key(column.name) for column in table.c}
        fits = all(header_key(each["name"]) in known for each in self.part.columns)
        is_in_force = mark == mark_of(record) and pk in ("", str(record.pk))
        if not (fits and is_in_force and self._ledger.stand_with_part()):
            return
        target = self._target(table)
        for values, ids in self._claims(table):
            if any(wanted := [id in freed for id in ids]):
                self._write_rows(target, only(values, wanted), [*compress(ids, wanted)])
        for keys, values, ids in self._covered(table):
            if any(wanted := [id in freed for id in ids]):
                self._clear(keys, only(values, wanted), [*compress(ids, wanted)])


def _recent(records: QuerySet[StepRun]) -> Iterator[StepRun]:
    budget = ROWS_RECALLED
    for record in records[:WRITES_RECALLED]:
        if (budget := budget - len(Table(record))) < 0:
            return
        yield record
