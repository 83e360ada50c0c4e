from collections.abc import Mapping, Sequence
from typing import TypeVar

from django.db.models import F, Func, QuerySet, TextField

from core.errors import InvalidInput, listed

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
