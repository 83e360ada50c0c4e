"""Queries whose SQL is written once. Django takes several times as long to write one as to run it.

Each takes a function that builds the query, and then that function's arguments:

    first(lambda pk: Run.objects.filter(pk=pk), run_id)

The function is given stand-ins for ids, texts and times, and must hand them to the query as they
are. It gets a choice, a flag, a class or an empty value itself, with a statement for each.
Only what every email or run asks is worth writing this way.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from enum import Enum
from itertools import count
from typing import Any, TypeVar, TypeVarTuple

from django.core.exceptions import EmptyResultSet
from django.db import DEFAULT_DB_ALIAS, connections, transaction
from django.db.models import Model, QuerySet
from django.db.models.expressions import RawSQL
from django.db.models.sql import UpdateQuery

Row = TypeVar("Row")
Values = TypeVarTuple("Values")

# Each length of a list has a statement of its own, so a long one is asked the usual way.
LONGEST_LIST = 8
_STAND_INS: dict[type, Callable[[int], object]] = {
    int: lambda nth: 2_000_000_000 + 1000 * nth,
    str: lambda nth: f"Stand-in {nth}",
    datetime: lambda nth: datetime(1900, 1, 1, 1, 1, 1, tzinfo=UTC) + timedelta(days=nth),
}
_FIRST, _ANY = "first", "any"


def fetch(build: Callable[[*Values], QuerySet[Any, Row]], *values: *Values) -> list[Row]:
    return _fetch(build, values, None)


def first(build: Callable[[*Values], QuerySet[Any, Row]], *values: *Values) -> Row | None:
    return next(iter(_fetch(build, values, _FIRST)), None)


def exists(build: Callable[[*Values], QuerySet[Any, Any]], *values: *Values) -> bool:
    return bool(_fetch(build, values, _ANY))


def subquery(build: Callable[[*Values], QuerySet[Any, Any]], *values: *Values) -> Any:
    """For an `__in` of another query. It has one column, and refers to nothing outside itself."""
    if (statement := _statement(build, values, None)) and statement.sql:
        return RawSQL(statement.sql, statement.bound(values))
    return build(*values)


def update(build: Callable[[*Values], QuerySet[Any, Any]], *values: *Values, **fields: Any) -> int:
    """Gives these fields of the query's rows these plain values, and counts the rows."""
    if statement := _statement(build, values, tuple(fields)):
        return statement.update(values, fields) if statement.sql else 0
    return build(*values).update(**fields)


def save(row: Model, *names: str) -> None:
    """Like `row.save(update_fields=names)`."""
    fields = {name: row.serializable_value(name) for name in names}
    if not update(lambda model, pk: model._base_manager.filter(pk=pk), type(row), row.pk, **fields):
        row.save(update_fields=names)  # For its error.


def refresh(row: Model, *names: str) -> None:
    """Like `row.refresh_from_db(fields=names)`, for fields that are no relations."""
    stored = first(lambda model, pk: model._base_manager.filter(pk=pk), type(row), row.pk)
    if stored is None:
        raise row.DoesNotExist  # type: ignore[attr-defined]
    for name in names:
        setattr(row, name, getattr(stored, name))


def _fetch(build: Callable[..., QuerySet], values: Sequence[Any], wanted: str | None) -> list[Any]:
    if statement := _statement(build, values, wanted):
        return statement.run(values) if wanted == _ANY else statement.fetch(values)
    return list(_cut(build(*values), wanted))


def _cut(rows: QuerySet, wanted: object) -> QuerySet:
    if wanted == _FIRST:
        return (rows if rows.ordered else rows.order_by("pk"))[:1]
    return rows.order_by().values_list("pk")[:1] if wanted == _ANY else rows


def _varies(value: object) -> bool:
    return type(value) in _STAND_INS and bool(value)


def _shape(value: object) -> Hashable:
    if isinstance(value, list | tuple):
        return tuple(map(_shape, value))
    return type(value), None if _varies(value) else value


def _stand_in(value: Any, numbers: Iterator[int]) -> Any:
    if isinstance(value, list | tuple):
        return [_stand_in(each, numbers) for each in value]
    if _varies(value):
        return _STAND_INS[type(value)](next(numbers))
    if value and not isinstance(value, Enum | bool | type):
        raise TypeError(f"A prepared query cannot take a {type(value).__name__}.")
    return value


def _parameters(values: Sequence[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, list | tuple):
            yield from _parameters(value)
        elif isinstance(value, datetime):
            yield connections[DEFAULT_DB_ALIAS].ops.adapt_datetimefield_value(value)
        elif _varies(value):
            yield value


def _twin(original: Any) -> Any:
    """A shallow copy. `copy` would run a query set, and Django's own clones are slow."""
    twin = object.__new__(type(original))
    twin.__dict__ = original.__dict__.copy()
    return twin


class _Statement:
    """`wanted` is how many rows, or else the names of the fields to set."""

    def __init__(self, build: Callable[..., QuerySet], stand_ins: list[Any], wanted: Any) -> None:
        self._rows = _cut(build(*stand_ins), wanted)
        query: Any = self._rows.query
        if isinstance(wanted, tuple):
            query = query.chain(UpdateQuery)
            query.add_update_values(dict.fromkeys(wanted, RawSQL("%s", [None])))
        self._compiler: Any = query.get_compiler(DEFAULT_DB_ALIAS)
        try:
            self.sql, params = self._compiler.as_sql()
        except EmptyResultSet:  # As when it picks from an empty list: there is nothing to ask.
            self.sql, self.params = "", []
            return
        own = list(_parameters(stand_ins))
        # For each parameter, the place of the value that it stands for, or else itself.
        self.params = [(own.index(e), None) if e in own else (None, e) for e in params]
        if not isinstance(wanted, tuple):
            columns = [each[0] for each in self._compiler.select[: self._compiler.col_count]]
            self._converters = self._compiler.get_converters(columns)

    def bound(self, values: Sequence[Any]) -> list[Any]:
        own = list(_parameters(values))
        return [fixed if place is None else own[place] for place, fixed in self.params]

    def run(self, values: Sequence[Any]) -> list[tuple[Any, ...]]:
        if not self.sql:
            return []
        with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
            cursor.execute(self.sql, self.bound(values))
            return cursor.fetchall()

    def fetch(self, values: Sequence[Any]) -> list[Any]:
        """Django still makes the rows, if there are any."""
        if not (found := self.run(values)):
            return []
        compiler = _twin(self._compiler)
        compiler.connection = connections[DEFAULT_DB_ALIAS]
        if compiler.has_extra_select:
            found = [row[: compiler.col_count] for row in found]
        converted = (
            compiler.apply_converters(found, self._converters) if self._converters else found
        )
        compiler.execute_sql = lambda *_, **__: None
        compiler.results_iter = lambda *_, tuple_expected=False, **__: (
            map(tuple, converted) if tuple_expected else converted
        )
        rows = _twin(self._rows)
        rows._query = _twin(rows.query)
        rows._query.get_compiler = lambda *_, **__: compiler
        return list(rows)

    def update(self, values: Sequence[Any], fields: dict[str, Any]) -> int:
        connection, params = connections[DEFAULT_DB_ALIAS], self.bound(values)
        params[: len(fields)] = (
            self._rows.model._meta.get_field(name).get_db_prep_save(value, connection)
            for name, value in fields.items()
        )
        with transaction.mark_for_rollback_on_error(), connection.cursor() as cursor:
            cursor.execute(self.sql, params)
            return cursor.rowcount


_statements: dict[Hashable, _Statement] = {}


def _statement(build: Any, values: Sequence[Any], wanted: Hashable) -> _Statement | None:
    """None if it is to be asked the usual way."""
    if any(isinstance(each, list | tuple) and len(each) > LONGEST_LIST for each in values):
        return None
    key = build.__code__.co_filename, build.__code__, wanted, _shape(values)
    if key not in _statements:
        _statements[key] = _write(build, values, wanted)
    return _statements[key]


def _write(build: Any, values: Sequence[Any], wanted: Hashable) -> _Statement:
    """Twice, with other stand-ins, which shows whatever would be frozen into it."""
    if build.__closure__ or hasattr(build, "__self__"):
        raise TypeError(f"{build.__qualname__} uses a value that it is not given.")
    numbers = count()
    one, other = (_Statement(build, _stand_in(values, numbers), wanted) for _ in range(2))
    if (one.sql, repr(one.params)) != (other.sql, repr(other.params)):
        raise TypeError(f"{build.__qualname__} changes a value, or makes one of its own.")
    return one
