"""What superseded a row, and how the later file differs."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from django.db.models import Q

from tables.loading.current import later_claims, later_replacements
from tables.models import Load, TableRow
from tables.rows.values import places_in, values_of

# Without a key, a row's counterpart is looked for among this many rows to either side.
NEARBY = 250


@dataclass(frozen=True)
class Difference:
    by: Load
    # The later value of each column that changed. None if no counterpart was found.
    changes: dict[str, Any] | None
    # Every row that could be the counterpart was looked at.
    certain: bool = True


def difference_of(row: TableRow) -> Difference | None:
    """None for a row that is current."""
    rank = row.load.rank
    claim = later_claims(row.match, rank).select_related("load").order_by("claim").first()
    whole = later_replacements(row.load.object_id, rank).order_by("rank").first()
    if whole and not (claim and claim.load.rank < whole.rank):
        return _among(row, whole, _near(row.place))
    if not claim:
        return None
    if claim.load.mode == "upsert":
        return Difference(claim.load, _changes(row, [claim])[0])
    return _among(row, claim.load, (_near(row.place) | _near(claim.place)) & Q(match=row.match))


def _near(place: int) -> Q:
    return Q(place__range=(place - NEARBY, place + NEARBY))


def _among(row: TableRow, later: Load, where: Q) -> Difference:
    """The counterpart differs only in numbers, or else in a single cell."""
    columns = row.load.object.columns
    numbers = {column["name"] for column in columns if column["type"] == "number"}
    found = _changes(row, list(later.rows.filter(where).order_by("place")))
    alike = [changes for changes in found if changes.keys() <= numbers] or [
        changes for changes in found if len(changes) == 1 < len(columns) - 1
    ]
    certain = max(later.row_count, row.place) <= NEARBY
    return Difference(later, min(alike, key=len, default=None), certain)


def _changes(row: TableRow, others: list[TableRow]) -> list[dict[str, Any]]:
    table = row.load.object
    places, types = places_in(table), {each["name"]: each["type"] for each in table.columns}
    old = values_of(row, places)
    return [
        {
            name: value
            for name, value in values_of(other, places).items()
            if value != old[name] and not _same_number(value, old[name], types[name])
        }
        for other in others
    ]


def _same_number(one: Any, other: Any, type: str) -> bool:
    return type == "number" and None not in (one, other) and Decimal(one) == Decimal(other)
