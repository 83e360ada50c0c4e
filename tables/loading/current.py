"""Which rows are current. Nothing marks a row, so publishing or undoing a load changes one line."""

from collections.abc import Sequence
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet

from records.models import DataObject
from tables.models import Load, TableRow


def later_claims(match: Any, rank: Any) -> QuerySet[TableRow]:
    return TableRow.objects.filter(match=match, claim__gt=rank, load__state=Load.State.LOADED)


def later_replacements(table: Any, rank: Any) -> QuerySet[Load]:
    return Load.objects.in_force().filter(object=table, replaces_all=True, claim__gt=rank)


def rows_of(tables: Sequence[DataObject], superseded: bool = False) -> QuerySet[TableRow]:
    loads = Load.objects.in_force().filter(object__in=tables)
    replaced = Exists(later_replacements(OuterRef("object"), OuterRef("rank")))
    claimed = Exists(later_claims(OuterRef("match"), OuterRef("load__rank")))
    if superseded:
        return TableRow.objects.filter(Q(load__in=loads.filter(replaced)) | claimed, load__in=loads)
    return TableRow.objects.filter(~claimed, load__in=loads.filter(~replaced))
