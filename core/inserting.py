"""`bulk_create` for the rows that every email makes. Django's own costs more than the database."""

from collections.abc import Iterable, Sequence
from functools import cache
from operator import attrgetter
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections, models, transaction
from django.db.models import Model
from django.db.models.constants import OnConflict

from common.iterables import batched

_Columns = list[tuple[Any, type | None]]
# These fields hand a value of this type to the database as it is.
_PLAIN: dict[type, type] = {
    models.CharField: str,
    models.TextField: str,
    models.BooleanField: bool,
    models.BigAutoField: int,
    models.BigIntegerField: int,
    models.IntegerField: int,
    models.PositiveBigIntegerField: int,
    models.PositiveIntegerField: int,
    models.PositiveSmallIntegerField: int,
}


@cache
def _columns(model: type[Model]) -> _Columns:
    fields: list[Any] = [f for f in model._meta.concrete_fields if f is not model._meta.auto_field]
    return [(f, _PLAIN.get(type(f.target_field if f.is_relation else f))) for f in fields]


def insert(
    given: Iterable[Model],
    *,
    ignore_conflicts: bool = False,
    unique_fields: Sequence[str] = (),
    update_fields: Sequence[str] = (),
) -> None:
    """New rows of one model. They get their ids unless they may conflict.

    The only expression that they may hold is a `Value`, which goes to the database as it is.
    """
    if not (rows := list(given)):
        return
    connection, meta = connections[DEFAULT_DB_ALIAS], rows[0]._meta
    columns = _columns(type(rows[0]))
    ops, fields = connection.ops, [field for field, _ in columns]
    way = OnConflict.IGNORE if ignore_conflicts else OnConflict.UPDATE if update_fields else None
    updated, unique = (
        [field.column for field in fields if field.name in names]
        for names in (update_fields, unique_fields)
    )
    names = ", ".join(ops.quote_name(field.column) for field in fields)
    head = f"{ops.insert_statement(way)} {ops.quote_name(meta.db_table)} ({names}) VALUES"
    tail = ops.on_conflict_suffix_sql(fields, way, updated, unique) or ""
    numbered = not way and meta.auto_field
    if numbered:
        tail += f" RETURNING {ops.quote_name(str(meta.pk.column))}"
    marks = f"({', '.join(['%s'] * len(fields))})"
    with transaction.atomic(savepoint=False), connection.cursor() as cursor:
        for some in batched(rows, ops.bulk_batch_size(fields, rows)):
            statement = f"{head} {', '.join([marks] * len(some))} {tail}"
            cursor.execute(statement, _values(some, columns))
            for row, (pk,) in zip(some, cursor.fetchall(), strict=True) if numbered else ():
                row.pk = pk
    for row in rows:
        row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS


def _values(rows: list[Any], columns: _Columns) -> list[Any]:
    connection = connections[DEFAULT_DB_ALIAS]
    read, values = attrgetter(*(field.attname for field, _ in columns)), []
    for row in rows:
        row._prepare_related_fields_for_save("insert")
        values += [
            value
            if type(value) is plain
            else value.value
            if type(value) is models.Value
            else field.get_db_prep_save(field.pre_save(row, True), connection)
            for value, (field, plain) in zip(read(row), columns, strict=True)
        ]
    return values
