"""What makes SQLite and PostgreSQL behave alike."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from django.core.exceptions import ValidationError
from django.db import connection, migrations, models
from django.db.models import F, Func, OrderBy, Q, QuerySet, TextField

from common.errors import InvalidInput, listed


class OrderedJSONField(models.JSONField):
    """Kept as text, because PostgreSQL's jsonb puts keys in an order of its own."""

    def db_type(self, connection: Any) -> str:
        return "text"

    def get_db_prep_value(self, value: Any, connection: Any, prepared: bool = False) -> str:
        return json.dumps(value, cls=self.encoder)


def first_fault(error: ValidationError) -> InvalidInput:
    """Of those that a Django model's `full_clean` found."""
    field, messages = next(iter(error.message_dict.items()))
    return InvalidInput(" ".join(messages), field=field)


Rows = TypeVar("Rows", bound=QuerySet)
Orders = Mapping[str, Sequence[F | Func]]


class Alphabetical(Func):
    """The start of a text in lower case: short enough for an index, however long the text."""

    # The numbers are not parameters, or SQLite would not recognise its index.
    template = "LOWER(SUBSTR(%(expressions)s, 1, 80))"
    output_field = TextField()


def in_order(rows: Rows, orders: Orders, sort: str) -> Rows:
    """`sort` names one of the orders, with a minus in front to reverse it."""
    keys = orders.get(sort.removeprefix("-"))
    if keys is None:
        raise InvalidInput(f"There is no sorting by {sort!r}. Use: {listed(orders)}.", field="sort")
    return rows.order_by(*(key.desc() if sort.startswith("-") else key.asc() for key in keys))


def passing(field: str, test: str, wanted: Any) -> Q:
    """As `field__test`. SQLite's LIKE always ignores the case of ASCII, and of no other letter."""
    usual = Q((f"{field}__{test}", wanted))
    if connection.vendor != "sqlite" or test not in _AS_PATTERNS:
        return usual
    pattern = _AS_PATTERNS[test].format(re.escape(wanted))
    if test.startswith("i"):
        return usual if wanted.isascii() else Q((f"{field}__iregex", pattern))
    return usual & Q((f"{field}__regex", pattern))  # LIKE spares most rows the slower test.


_AS_PATTERNS = {"contains": "{}", "icontains": "{}", "startswith": r"\A{}", "iexact": r"\A{}\Z"}


def changing_rows(change: Callable[[Any], None]) -> migrations.RunPython:
    """A migration's operation that hands `change` the models as they are at that point."""

    def run(apps: Any, editor: Any) -> None:
        change(apps)
        if editor.connection.vendor == "postgresql":  # It alters no table with checks pending.
            editor.connection.check_constraints()

    return migrations.RunPython(run)


def page_after(
    rows: QuerySet, place: Sequence[Any] | None, limit: int
) -> tuple[list[Any], list[Any] | None]:
    """In their own order, which ends in a unique key. With the last's place, if more follow."""
    orders = [_order(each) for each in rows.query.order_by or ["-pk"]]
    keys = {f"sort_key_{nth}": order.expression for nth, order in enumerate(orders)}
    rows = rows.annotate(**keys).order_by(*orders)
    found = list((rows.filter(_after(list(keys), orders, place)) if place else rows)[: limit + 1])
    last = [getattr(found[limit - 1], key) for key in keys] if len(found) > limit else None
    return found[:limit], last


def _order(given: Any) -> OrderBy:
    if isinstance(given, str):
        return OrderBy(F(given.removeprefix("-")), descending=given.startswith("-"))
    return given


def _after(keys: Sequence[str], orders: Sequence[OrderBy], place: Sequence[Any]) -> Q:
    later = Q(pk__in=[])
    for key, order, value in reversed(list(zip(keys, orders, place, strict=True))):
        empty = Q((f"{key}__isnull", True))
        empties_last = order.descending != connection.features.nulls_order_largest
        if value is None:
            later = empty & later if empties_last else ~empty | later
            continue
        beyond = "lt" if order.descending else "gt"
        later = Q((f"{key}__{beyond}e", value)) & (Q((f"{key}__{beyond}", value)) | later)
        if empties_last:
            later |= empty
    return later
