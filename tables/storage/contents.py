"""Which rows a table has, or had at some moment. Nothing marks a row: that follows from loads."""

import json
import re
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime
from functools import cache
from itertools import chain

from django.db.models import Q, QuerySet, TextField
from django.db.models.functions import Cast

from common.iterables import batched
from core import prepared
from files.store.blobs import BytesMissing
from files.store.local_copies import path_of
from records.models import DataObject
from tables.models import Load, LoadChunk, LoadQuerySet, Snapshot, TableState
from tables.storage.columns import Layout, StoredColumn, layout_of
from tables.storage.segments import Rule, Segment, StoredLoad, of_chunks, of_file, parquet, union
from tables.storage.session import Columns, Session
from tables.storage.state import state_of, summarise
from tables.storage.writing import unpacked

Piece = StoredLoad | Snapshot
# Beyond this, the files of loads that await compaction are treated as one.
MOST_FILES_APART = 20
_DAY = re.compile(r"\d{4}-\d\d-\d\d")


def _cell_order(table: DataObject) -> list[str]:
    order = prepared.first(
        lambda pk: DataObject.objects.filter(pk=pk).values_list("cell_order", flat=True), table.pk
    )
    if order is None:
        raise DataObject.DoesNotExist
    return order


class Contents:
    """What is loaded or undone after it was made does not change its current rows."""

    def __init__(self, table: DataObject, at: datetime | None = None) -> None:
        self.table = table
        while True:
            self.state = state = state_of(table)
            self.cell_order = _cell_order(table)  # Now it has each of the state's columns.
            self.loads = self._in_force(at)
            if at:
                self.state = summarise(TableState(), self.loads)
            self.pieces = self._pieces()
            if state_of(table).removals == state.removals:
                break
        self.layout = self.layout_of(map(StoredColumn.of, self.state.columns))
        key = [self.cell_order.index(name) for name in self.state.key]
        self.rule = Rule({cell: self.layout[cell] for cell in key}, self.state.floor)

    def _in_force(self, at: datetime | None) -> LoadQuerySet:
        loads = Load.objects.filter(object=self.table.pk, serial__lte=self.state.serial)
        if at is None:
            return loads.in_force()
        undone_since = Q(state=Load.State.UNDONE, undone_at__gt=at)
        return loads.filter(Q(state=Load.State.LOADED) | undone_since, loaded_at__lte=at)

    def _pieces(self) -> list[Piece]:
        """Between them they hold every current row. In the order in which they were loaded."""
        # The state of an earlier moment has no serial, and so no snapshot.
        snapshots = prepared.fetch(
            lambda pk, last: Snapshot.objects.filter(table=pk, last__lte=last).order_by("first"),
            self.table.pk,
            self.state.serial,
        )
        loads = self.loads.filter(rank__gte=self.state.floor) if self.state.floor else self.loads
        pieces: list[Piece] = []
        after = 0
        for snapshot in snapshots:
            if snapshot.first > after + 1:
                pieces += self.stored(loads.filter(serial__gt=after, serial__lt=snapshot.first))
            pieces.append(snapshot)
            after = snapshot.last
        return [*pieces, *self.stored(loads.filter(serial__gt=after))]

    def layout_of(self, columns: Iterable[StoredColumn]) -> Layout:
        return layout_of(columns, self.cell_order)

    def stored(self, loads: QuerySet[Load]) -> list[StoredLoad]:
        layout = cache(lambda text: self.layout_of(map(StoredColumn.of, json.loads(text))))
        fields = "pk", "serial", "first_id", "rank", "mode", "replaces_all", "claim", "row_count"
        found = loads.values_list(*fields, Cast("columns", TextField()), "blob")
        stored = (
            StoredLoad(pk, serial, first, rank, claim_of(*claim), rows, layout(text), blob)
            for pk, serial, first, rank, *claim, rows, text, blob in found
        )
        return sorted(stored, key=lambda each: each.serial)

    def segments(self, sql: Session, pieces: Iterable[Piece]) -> list[Segment]:
        segments, files, chunked = [], [], []
        for piece in chain.from_iterable(map(self._readable, pieces)):
            if isinstance(piece, Snapshot):
                segments.append(self._of_snapshot(piece))
            elif piece.blob:
                files.append(of_file(piece, path_of(piece.blob)))
            else:
                chunked.append(piece)
        segments += [self._joined(files)] if len(files) > MOST_FILES_APART else files
        return segments + ([of_chunks(sql, chunked, _chunks_of(chunked))] if chunked else [])

    def _readable(self, piece: Piece) -> Sequence[Piece]:
        """A snapshot may have been merged into another meanwhile, or be lost."""
        if isinstance(piece, Snapshot):
            try:
                path_of(piece.blob_id)
            except BytesMissing:
                return self.stored(self.loads.filter(serial__range=(piece.first, piece.last)))
        return [piece]

    def _of_snapshot(self, snapshot: Snapshot) -> Segment:
        layout = self.layout_of(map(StoredColumn.of, snapshot.columns))
        sql, ranks = parquet(path_of(snapshot.blob_id)), (snapshot.least_rank, snapshot.top_claim)
        return Segment(sql, layout, True, snapshot.row_count, *ranks, is_settled=True)

    def _joined(self, files: list[Segment]) -> Segment:
        least, top = min(each.least_rank for each in files), max(each.top_claim for each in files)
        rows = sum(each.row_count for each in files)
        return Segment(union(files, self.layout), self.layout, True, rows, least, top)

    def history(self, sql: Session, layout: Layout, loads: QuerySet[Load]) -> str:
        """SQL for all the rows of these loads, current or not."""
        segments = self.segments(sql, self.stored(loads))
        return self.rule.shown(union(segments, self.rule.key | layout))

    def holding(self, sql: Session, layout: Layout, loads: Collection[int], current: bool) -> str:
        """SQL for rows among which are those of these loads: the current ones, or all."""
        if not current:
            return self.history(sql, layout, Load.objects.filter(pk__in=loads))
        near = (each for each in self.pieces if isinstance(each, Snapshot) or each.id in loads)
        return union(self.segments(sql, near), layout)

    @property
    def supersedes_any(self) -> bool:
        """Whether its pieces may hold rows that are not current."""
        ranks = [p.least_rank if isinstance(p, Snapshot) else p.rank for p in self.pieces]
        has_rivals = bool(self.rule.key) and len(ranks) > 1
        return has_rivals or any(rank < self.rule.floor for rank in ranks)

    def superseded(self, sql: Session, rows: str) -> str:
        """Those of a `history` that are. The latest claim on a key is always a current row's."""
        return self.rule.superseded(rows, self.segments(sql, self.pieces))

    def with_claimants(self, sql: Session, rows: str, least_rank: str = "") -> str:
        """Adds `by_rank` and `by_load` to a `history`: the first load to claim each row's key."""
        rule = self.rule
        if not rule.key:
            return f"SELECT *, NULL AS by_rank, NULL AS by_load FROM ({rows})"
        later = self.loads.exclude(mode="append").filter(replaces_all=False, claim__gt=least_rank)
        claims = rule.claims(self.segments(sql, self.stored(later)))
        first = (
            f"SELECT {rule.claimed_keys}, claimed, min(by_rank) AS by_rank, "
            f"arg_min(by_load, by_rank) AS by_load "
            f"FROM ({claims}) SEMI JOIN own ON {rule.same_key} GROUP BY ALL"
        )
        return (
            f"WITH own AS ({rows}) SELECT own.*, by_rank, by_load FROM own "
            f"ASOF LEFT JOIN ({first}) ON {rule.same_key} AND rank < claimed"
        )


class Successors:
    """Tells which load first superseded a row, from what `with_claimants` gave it."""

    def __init__(self, contents: Contents) -> None:
        wholes = contents.loads.filter(replaces_all=True).values_list("claim", "rank", "pk")
        self._wholes = sorted(wholes)

    def of(self, rank: str, by_rank: str | None, by_load: int | None) -> int | None:
        at = bisect_right(self._wholes, rank, key=lambda each: each[0])
        if at < len(self._wholes) and not (by_rank and by_rank < self._wholes[at][1]):
            return self._wholes[at][2]
        return by_load


def claim_of(mode: str, replaces_all: bool, claim: str) -> str | None:
    """What a load's rows claim their keys with."""
    return None if mode == "append" or replaces_all else claim


def sole_dates(load: Load) -> dict[str, date]:
    """By stored column, the dates that all of a short load's first rows share."""
    is_dated = any(column["type"] == "date" for column in load.columns)
    chunk = load.chunks.order_by("start").first() if is_dated else None
    found = {}
    for name, cells in unpacked(chunk.names, chunk.packed).items() if chunk else ():
        first = cells.first
        if isinstance(first, str) and _DAY.fullmatch(first) and len(set(cells.values)) == 1:
            with suppress(ValueError):
                found[name] = date.fromisoformat(first)
    return found


def _chunks_of(loads: Sequence[StoredLoad]) -> Iterator[tuple[StoredLoad, int, Columns]]:
    for some in batched(sorted(loads, key=lambda each: each.id), 500):
        by_id = {each.id: each for each in some}
        chunks = LoadChunk.objects.filter(load__in=by_id).order_by("load", "start")
        found = chunks.values_list("load", "start", "names", "packed")
        for load, start, names, data in found.iterator(50):
            yield by_id[load], start, unpacked(names, data)
