"""Stages a file's rows unseen, in short transactions, and then publishes them in one."""

import hashlib
import json
from collections.abc import Iterator, Sequence

from django.db import connection
from django.db.models import Q

from core.errors import SparkError, listed
from core.text import header_key
from records.models import DataObject
from tables.loading.cells import BATCH_ROWS, BadFile, Encoder, Matcher, Stored
from tables.loading.loads import publish
from tables.loading.modes import ModeSettings, Part
from tables.models import Load, TableRow
from tables.objects import lock, stored
from workflows.engine.step import Step
from workflows.models import Status


class Loader:
    def __init__(self, step: Step, table: DataObject, settings: ModeSettings) -> None:
        self.step, self.table, self.mode = step, table, settings.mode
        self.matching = settings.matching_columns(step.input.names)
        self._own_rule = sorted(map(header_key, self.matching))
        self._rule()

    def prepare(self) -> None:
        """Make the table, and give each new column its cell. A dry run only imagines both."""
        if self.step.dry_run:
            self._add_cells()
            return
        with self.step.transaction():
            self.table = stored(self.table)
            lock(self.table)
            self.table.refresh_from_db()
            self._add_cells()
            self.table.save(update_fields=["cell_order"])
        under_way = Q(run__status__in=[Status.QUEUED, Status.RUNNING]) & ~Q(run=self.step.run)
        for abandoned in self.table.loads.filter(state=Load.State.STAGED).exclude(under_way):
            self._discard(abandoned)

    def earlier(self, part: Part) -> Load | None:
        """This file's load, if in force or expired, or an earlier attempt at this step made it."""
        own = Q(run=self.step.run, step=self.step.record.path, state=Load.State.UNDONE)
        loads = Load.objects.filter(object=self.table.pk, identity=_identity(part))
        return loads.filter(Q(state__in=[Load.State.LOADED, Load.State.EXPIRED]) | own).first()

    def is_own(self, load: Load) -> bool:
        return (load.run_id, load.step) == (self.step.run.pk, self.step.record.path)

    def rehearse(self, part: Part, *, check: bool = True) -> str:
        """Go through the file without writing, and give its digest."""
        encoder = self._encoder(part)
        for _ in self._batches(encoder, self._own_rule, "0") if check else encoder.batches():
            pass
        return encoder.digest

    def load(self, part: Part) -> Load:
        """Gives another run's load if that one published the same file first."""
        load, encoder = self._begin(part), self._encoder(part)
        try:
            for batch in self._batches(encoder, load.matched_on, load.rank):
                with self.step.transaction():
                    _insert(load, batch)
                    self.step.progress(batch[-1].place + 1, len(part))
        except BadFile:
            self._discard(load)
            raise
        load.columns, load.digest = encoder.columns, encoder.digest
        while not (published := self._publish(load, part)):
            rule = self._rule()
            for other in self._not_matched_on(rule, load):
                self._match_anew(other, rule)
        if published != load:
            self._discard(load)
        return published

    def _add_cells(self) -> None:
        names = [*self.table.cell_order, *map(header_key, self.step.input.names)]
        self.table.cell_order = list(dict.fromkeys(names))

    def _rule(self) -> list[str]:
        """The columns that the table's rows are matched on. All its loads must agree."""
        loads = Load.objects.in_force().filter(object=self.table.pk, replaces_all=False)
        rule = loads.exclude(mode="append").values_list("matched_on", flat=True).first() or []
        if rule and self._own_rule and rule != self._own_rule:
            self.table.refresh_from_db(fields=["columns"])
            names = [each["name"] for each in self.table.columns]
            raise SparkError(
                f"The rows of {self.table.name!r} are matched on "
                f"{listed(name for name in names if header_key(name) in rule)}, and this step "
                f"matches on {listed(self.matching)}. Use the same columns or another data "
                "object, or undo the earlier loads."
            )
        return self._own_rule or rule

    def _encoder(self, part: Part) -> Encoder:
        return Encoder(part, self.step.input.columns, self.table.cell_order)

    def _batches(self, encoder: Encoder, rule: list[str], rank: str) -> Iterator[list[Stored]]:
        order, columns = self.table.cell_order, self.step.input.columns
        matcher = Matcher(self.table.pk, order, rule, columns) if rule else None
        key = self.matching if self.mode == "upsert" else []
        return encoder.batches(matcher, rank if self.matching else None, key)

    def _begin(self, part: Part) -> Load:
        with self.step.transaction():
            load = self.table.loads.create(
                identity=_identity(part),
                name=part.name,
                file_id=part.file,
                email_id=part.email,
                arrived=part.arrived,
                mode=self.mode,
                replaces_all=self.mode == "replace" and not self.matching,
                matched_on=self._rule(),
                row_count=len(part),
                run=self.step.run,
                step=self.step.record.path,
            )
            self.table.refresh_from_db(fields=["cell_order"])
            load.rank = f"{part.rank}{load.pk:012}"
            load.save(update_fields=["rank"])
        return load

    def _publish(self, load: Load, part: Part) -> Load | None:
        """None while some rows, loaded before the table had a key or scope, lack their match."""
        with self.step.transaction():
            lock(self.table)
            if earlier := self.earlier(part):
                return earlier
            if self._not_matched_on(self._rule(), load):
                return None
            publish(load)
            self.step.did_work()
        return load

    def _not_matched_on(self, rule: list[str], staged: Load) -> list[Load]:
        if not rule:
            return []
        published = self.table.loads.in_force().exclude(matched_on=rule)
        return [*published, *([staged] if staged.matched_on != rule else [])]

    def _match_anew(self, load: Load, rule: list[str]) -> None:
        self.table.refresh_from_db(fields=["cell_order"])
        matcher = Matcher(self.table.pk, self.table.cell_order, rule, load.columns)
        update = f'UPDATE {TableRow._meta.db_table} SET "match" = %s WHERE id = %s'
        with self.step.transaction():
            # Half done, it is matched on nothing.
            Load.objects.filter(pk=load.pk).update(matched_on=[])
        for start in range(0, load.row_count, BATCH_ROWS):
            self.step.deadline.check()
            rows = load.rows.filter(place__gte=start, place__lt=start + BATCH_ROWS)
            matches = [
                (matcher(json.loads(cells)), pk) for pk, cells in rows.values_list("pk", "cells")
            ]
            with self.step.transaction(), connection.cursor() as cursor:
                cursor.executemany(update, matches)
        load.matched_on = rule
        with self.step.transaction():
            load.save(update_fields=["matched_on"])

    def _discard(self, load: Load) -> None:
        for start in range(0, load.row_count, BATCH_ROWS):
            with self.step.transaction():
                load.rows.filter(place__lt=start + BATCH_ROWS).delete()
        with self.step.transaction():
            load.delete()


def _identity(part: Part) -> str:
    return hashlib.sha256(part.identity.encode()).hexdigest()


def _insert(load: Load, batch: Sequence[Stored]) -> None:
    """By the driver, since making a model of each row would take most of the time."""
    names = ", ".join(f'"{name}"' for name in ("load_id", *Stored._fields))
    into = f"{TableRow._meta.db_table} ({names})"
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            with cursor.copy(f"COPY {into} FROM STDIN") as copy:
                for row in batch:
                    copy.write_row((load.pk, *row))
        else:
            # The driver is slow to bind None.
            marks = "%s, %s, %s, NULLIF(%s, 0), NULLIF(%s, 0), %s, NULLIF(%s, '')"
            cursor.executemany(
                f"INSERT INTO {into} VALUES ({load.pk:d}, {marks})",
                [
                    (place, cells, sheet, line or 0, email or 0, match, claim or "")
                    for place, cells, sheet, line, email, match, claim in batch
                ],
            )
