"""The table kind of data object, which Save Rows fills."""

import json
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from django import forms
from django.db.models import Count, F, FloatField, QuerySet
from django.db.models.functions import Cast, Left

from core.errors import InvalidInput
from core.search.words import LONGEST_SEARCH
from core.sorting import Alphabetical, Orders
from files.describing import copy_out
from records.models import DataObject
from tables.kinds import Kind, Selection
from tables.loading.current import rows_of
from tables.models import Load, TableRow
from tables.rows.values import Cell, cells_in, places_in, values_of
from workflows.table import Row, Source


class TableKind(Kind):
    name = icon = "table"
    noun = "row"
    group = "Tables"
    columns = []
    lineage = ("_id", "_file", "_sheet", "_row", "_file_id", "_email", "_arrived", "_load")
    archived = "superseded"
    default_sort = "_id"
    arrival, commit_order = "load__arrived", "load__loaded_at"
    template = "tables/row_table.html"

    def filters(self, source: DataObject) -> dict[str, forms.Field]:
        fields = {
            name: field for column in source.columns for name, field in _filters(**column).items()
        }
        load = forms.IntegerField(label="Load", required=False, min_value=1, max_value=2**53)
        return fields | {"_load": load}

    def column_values(self, source: DataObject) -> dict[str, Cell]:
        return cells_in(source)

    def orders(self, source: DataObject) -> Orders:
        cells, in_file = cells_in(source), [F("load_id"), F("place")]
        return {"_id": in_file, "_arrived": [F("load__rank"), F("place")]} | {
            column["name"]: [_sort_key(cells[column["name"]], column["type"]), *in_file]
            for column in source.columns
        }

    def select(self, sources: Sequence[DataObject], selection: Selection) -> QuerySet:
        if len(selection.search) > LONGEST_SEARCH:
            raise InvalidInput(f"Shorten the search to {LONGEST_SEARCH} characters.")
        rows = rows_of(sources, superseded=selection.archived)
        for word in selection.search.split():
            rows = rows.filter(cells__icontains=json.dumps(word, ensure_ascii=False)[1:-1])
        for number, (name, wanted) in enumerate(selection.filters.items()):
            if name == "_load":
                rows = rows.filter(load=wanted)
                continue
            column, _, lookup = name.rpartition("__")
            rows = rows.alias(**{f"cell_{number}": cells_in(sources[0])[column]})
            rows = rows.filter(**{f"cell_{number}__{lookup}": wanted})
        return rows

    def counts(self, sources: Sequence[DataObject]) -> dict[int, int]:
        return dict(rows_of(sources).values_list("load__object").annotate(count=Count("*")))

    def for_listing(self, records: QuerySet) -> QuerySet:
        return records.prefetch_related("load__object")

    def describe(self, records: QuerySet, folder: Path | None = None) -> Iterator[dict[str, Any]]:
        @cache
        def about(pk: int) -> tuple[Load, dict[str, int], dict[str, str]]:
            load = Load.objects.select_related("object", "file").get(pk=pk)
            path = {"_path": copy_out(load.file, folder)} if folder and load.file else {}
            return load, places_in(load.object), path

        for row in records.iterator(chunk_size=2000):
            load, places, path = about(row.load_id)
            yield values_of(row, places) | _lineage(row, load) | path

    def as_rows(self, records: QuerySet) -> Iterator[Row]:
        for each in self.describe(records):
            file, email = each["_file_id"], each["_email"]
            source = Source(file, each["_file"], each["_sheet"], each["_row"] or 0)
            values = {name: value for name, value in each.items() if name not in self.lineage}
            yield Row(values, [file] if file else [], email, source)


def _lineage(row: TableRow, load: Load) -> dict[str, Any]:
    return {
        "_id": row.pk,
        "_file": load.name,
        "_sheet": row.sheet,
        "_row": row.line,
        "_file_id": load.file_id,
        "_email": row.email_id,
        "_arrived": load.arrived.isoformat().replace("+00:00", "Z"),
        "_load": load.pk,
    }


def _filters(name: str, type: str) -> dict[str, forms.Field]:
    """Named as the API's filters on columns are, and with the same meaning."""
    if type not in ("number", "date"):
        text = forms.CharField(label=name, required=False, max_length=1000)
        return {} if type == "datetime" else {f"{name}__icontains": text}
    return {
        f"{name}__{lookup}": forms.DecimalField(label=label, required=False, max_digits=60)
        if type == "number"
        else forms.DateField(label=label, required=False, widget=forms.DateInput({"type": "date"}))
        for lookup, label in (("gte", f"{name} from"), ("lte", f"{name} to"))
    }


def _sort_key(cell: Cell, type: str) -> Any:
    if type == "number":
        return Cast(cell, FloatField())  # SQLite's decimals would not survive a page's cursor.
    return Left(Cell(cell.at), 40) if type == "datetime" else Alphabetical(cell)


TABLE = TableKind()
