"""Retention for tables. A load goes whole, by the arrival of what it was read from."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from django.db.models import QuerySet, Sum

from core import audit
from records.models import DataObject
from tables.loading.cells import BATCH_ROWS
from tables.loading.current import rows_of
from tables.models import Load
from tables.retention import Expiry, expiring, records_of
from workflows.emptying import StillNeeded, empty_run
from workflows.models import Handling


def _past(table: DataObject, cutoff: datetime) -> QuerySet[Load]:
    return table.loads.filter(state__in=[Load.State.LOADED, Load.State.UNDONE], arrived__lt=cutoff)


def _count(table: DataObject, cutoff: datetime) -> int:
    return _past(table, cutoff).aggregate(rows=Sum("row_count"))["rows"] or 0


def _count_current(table: DataObject, cutoff: datetime) -> int:
    return rows_of([table]).filter(load__arrived__lt=cutoff).count()


def _delete(table: DataObject, cutoff: datetime) -> Iterator[None]:
    # Earliest first, or rows that a load superseded would be current again when it went.
    for pk in list(_past(table, cutoff).order_by("rank").values_list("pk", flat=True)):
        with expiring(table):
            if load := _past(table, cutoff).filter(pk=pk).first():
                _expire(load, table)
        yield
    for load in list(table.loads.filter(state=Load.State.EXPIRED).exclude(name="")):
        with suppress(StillNeeded):
            yield from _purge(load, table)


def _expire(load: Load, table: DataObject) -> None:
    """Its rows leave the table at once. Its identity stays, so that the file is not loaded anew."""
    if load.state == Load.State.UNDONE:
        load.identity = ""
    load.state, load.name = Load.State.EXPIRED, "(deleted)"  # It has no name once it is purged.
    load.save(update_fields=["state", "identity", "name"])
    what = f"{records_of(table, load.row_count)} of {table} (load {load.pk})"
    audit.record("Deleted rows", what, private=table.vault.is_personal)


def _purge(load: Load, table: DataObject) -> Iterator[None]:
    while first := load.rows.order_by("place").first():
        with expiring(table):
            load.rows.filter(place__lt=first.place + BATCH_ROWS).delete()
        yield
    # The outputs of its run hold the same rows. They go with the last of that run's loads.
    if load.run_id and not _keeps_a_load(table, load.run_id):
        if Handling.objects.filter(run=load.run_id).needing_attention().exists():
            return  # Other mail in that run is still owed its steps.
        empty_run(load.run_id, lambda: expiring(table))
    with expiring(table):
        Load.objects.filter(pk=load.pk).update(name="", file=None, email=None)


def _keeps_a_load(table: DataObject, run: int) -> bool:
    return table.loads.filter(run=run).exclude(state=Load.State.EXPIRED).exists()


ROW_EXPIRY = Expiry(_count, _delete, _count_current)
