"""Copies a row many times in SQL, which is far quicker than `bulk_create`."""

from typing import Any

from django.db import connection
from django.db.models import Model

from common.iterables import batched


def repeat(row: Model, times: int, **fields: Any) -> list[int]:
    """Gives the copies' ids. A field is a value, a list to cycle through, or a function of n."""
    meta, quote = row._meta, connection.ops.quote_name
    given: list[Any] = [meta.get_field(name) for name in fields]
    kept = [f.column for f in meta.concrete_fields if f not in given and f is not meta.auto_field]
    names = ", ".join(map(quote, [*(each.column for each in given), *kept]))
    cells = [f"new.column{n + 1}" for n in range(len(given))] + [f"old.{quote(c)}" for c in kept]
    table, key, ids = quote(meta.db_table), quote(meta.pk.column), []
    columns = [_column(*each, times) for each in zip(given, fields.values(), strict=True)]
    with connection.cursor() as cursor:
        for rows in batched(zip(*columns, strict=True), 1000):
            values = ", ".join([f"({', '.join(['%s'] * len(given))})"] * len(rows))
            cursor.execute(
                f"INSERT INTO {table} ({names}) SELECT {', '.join(cells)} FROM (VALUES {values}) "
                f"AS new CROSS JOIN {table} AS old WHERE old.{key} = %s RETURNING {key}",
                [*(cell for each in rows for cell in each), row.pk],
            )
            ids += sorted(pk for (pk,) in cursor.fetchall())
    return ids


def _column(field: Any, given: Any, times: int) -> list[Any]:
    values = map(given, range(times)) if callable(given) else given
    ready = [
        each if isinstance(each, int | str) else field.get_db_prep_save(each, connection)
        for each in (values if isinstance(values, map | list) else [values])
    ]
    return [ready[n % len(ready)] for n in range(times)]
