"""Keeps a table's summary of its loads in force, so that a new load costs no look at the others.

Call what changes it with the table locked.
"""

import json
from collections.abc import Collection
from typing import Any

from django.db.models import F, Max, QuerySet, TextField
from django.db.models.functions import Cast

from core import prepared
from records.models import DataObject
from tables.models import Load, RowCounter, TableState
from tables.storage.columns import StoredColumn, merged


def state_of(table: DataObject) -> TableState:
    found = prepared.first(lambda pk: TableState.objects.filter(table=pk), table.pk)
    return found or TableState(table_id=table.pk)


def columns_in(loads: QuerySet[Load]) -> list[StoredColumn]:
    texts = loads.order_by("pk").values_list(Cast("columns", TextField()), flat=True)
    return merged(map(json.loads, dict.fromkeys(texts.iterator())))


def columns_without(table: DataObject, closed: Collection[int]) -> list[Any]:
    """Its columns, had nothing been loaded from these vaults."""
    if not (closed and table.pk and table.loads.filter(vaults__in=closed).exists()):
        return table.columns
    return [each.described for each in columns_in(table.loads.in_force().outside(closed))]


def summarise(state: Any, loads: QuerySet[Load]) -> Any:
    """Works it out anew, and does not save it."""
    superseding = loads.exclude(mode="append")
    keyed = superseding.filter(replaces_all=False).order_by("-serial")
    keys = keyed.values_list("matched_on", flat=True)
    state.columns, state.key = [each.data for each in columns_in(loads)], keys.first() or []
    state.floor = loads.filter(replaces_all=True).aggregate(top=Max("claim"))["top"] or ""
    state.top_claim = superseding.aggregate(top=Max("claim"))["top"] or ""
    return state


def _counter() -> QuerySet[RowCounter]:
    return RowCounter.objects.select_for_update(no_key=True)


def take_row_ids(count: int) -> int:
    """The first of so many, which no row of any table has had."""
    counter = prepared.first(_counter) or _counter().get_or_create(pk=1, defaults={"last": 0})[0]
    counter.last += count
    prepared.save(counter, "last")
    return counter.last - count + 1


def note_added(state: TableState, load: Load) -> None:
    state.serial = load.serial
    state.columns = [each.data for each in merged([state.columns, load.columns])]
    if load.mode != "append":
        state.top_claim = max(state.top_claim, load.claim)
        if load.replaces_all:
            state.floor = max(state.floor, load.claim)
        else:
            if state.key not in ([], load.matched_on):  # Only a reprocess can change it.
                state.removals += 1
                load.object.snapshots.all().delete()
            state.key = load.matched_on
    _save(state, load.object)


def note_removed(load: Load) -> None:
    """Follow it with `refresh`, at once if the load was undone."""
    TableState.objects.filter(table=load.object_id).update(removals=F("removals") + 1)
    snapshots = load.object.snapshots.all()
    if not load.replaces_all:  # Or else any of them may lack rows because of it.
        snapshots = snapshots.filter(first__lte=load.serial, last__gte=load.serial)
    snapshots.delete()


def refresh(table: DataObject) -> None:
    state = state_of(table)
    key = state.key
    if summarise(state, table.loads.in_force()).key != key and key:
        table.snapshots.all().delete()
    _save(state, table)


def _save(state: TableState, table: DataObject) -> None:
    state.save()
    table.columns = [StoredColumn.of(each).described for each in state.columns]
    prepared.save(table, "columns")
