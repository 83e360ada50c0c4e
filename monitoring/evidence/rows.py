"""The rows that were loaded from a pack's emails, and what has become of each."""

from collections.abc import Iterator
from typing import Any

from django.db.models import OuterRef, Subquery

from core.iterables import batched
from core.limits import within_limits
from monitoring.evidence.scope import Scope
from records.models import DataObject
from tables.loading.current import later_claims, later_replacements
from tables.models import Load, TableRow
from tables.rows.kind import TABLE

FATE_COLUMNS = ("_status", "_superseded_by", "_superseded_by_file", "_loaded")


def rows_from(scope: Scope, table: DataObject) -> Iterator[dict[str, Any]]:
    # By each row's email, as one load may hold the rows of several.
    rows = TableRow.objects.filter(
        load__in=table.loads.in_force(), email__in=scope.of_period.values("pk")
    )
    described = TABLE.describe(within_limits(rows, scope.user).order_by("load", "place"))
    for batch in batched((row for row in described if scope.has_email(row["_email"])), 500):
        fates = _fates(scope, table, [row["_id"] for row in batch])
        # One that is gone by now had its load undone meanwhile.
        yield from (row | fates[row["_id"]] for row in batch if row["_id"] in fates)


def _fates(scope: Scope, table: DataObject, ids: list[int]) -> dict[int, dict[str, Any]]:
    claims = later_claims(OuterRef("match"), OuterRef("load__rank")).order_by("claim")
    wholes = later_replacements(table, OuterRef("load__rank")).order_by("rank")
    found = TableRow.objects.filter(pk__in=ids).values_list(
        "pk",
        "load__loaded_at",
        Subquery(claims.values("load__rank")[:1]),
        Subquery(wholes.values("rank")[:1]),
    )
    later = {pk: (loaded, min(filter(None, ranks), default="")) for pk, loaded, *ranks in found}
    loads = Load.objects.visible_to(scope.user).in_force().filter(object=table)
    named = loads.filter(rank__in={rank for _, rank in later.values()})
    by_rank = {rank: rest for rank, *rest in named.values_list("rank", "pk", "name")}

    def fate(loaded: Any, rank: str) -> dict[str, Any]:
        values = "superseded" if rank else "current", *by_rank.get(rank, (None, None))
        return dict(zip(FATE_COLUMNS, (*values, loaded and loaded.isoformat()), strict=True))

    return {pk: fate(*each) for pk, each in later.items()}
