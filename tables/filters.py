"""Sorting, filtering and searching the records of any kind of data object.

REST, MCP, the Data page and exports share one grammar. A filter is `COLUMN__TEST`, such as
`subject__contains`, or one of the kind's own, which wins over a column of the same name.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator

from common.errors import InvalidInput, listed
from core.accounts.actor import Actor
from records.models import DataObject
from tables.kinds import KINDS, ColumnTest, Kind, Records, Selection, by_kind
from workflows.table import Column

_Text = partial(forms.CharField, max_length=1000)
_Boolean = partial(forms.ChoiceField, choices=[("true", "true"), ("false", "false")])
_Number = partial(forms.DecimalField, max_digits=60)
_Day = partial(forms.DateField, widget=forms.DateInput({"type": "date"}))
Moment = partial(
    forms.DateTimeField,
    input_formats=[],  # ISO 8601 only.
    # The first and last days of the calendar do not exist in every time zone.
    validators=[
        MinValueValidator(datetime(1, 1, 3, tzinfo=UTC)),
        MaxValueValidator(datetime(9999, 12, 29, tzinfo=UTC)),
    ],
)
RANGE = ("exact", "gt", "gte", "lt", "lte")
TEXT = dict.fromkeys(("exact", "iexact", "contains", "icontains", "startswith"), _Text)
# For each type of column, its tests and the field that checks each one's value.
TESTS: dict[str, Mapping[str, Callable[..., forms.Field]]] = {
    "text": TEXT,
    "list": TEXT,
    "boolean": {"exact": _Boolean, "icontains": _Text},
    "number": dict.fromkeys(RANGE, _Number),
    "date": dict.fromkeys(RANGE, _Day),
    "datetime": dict.fromkeys(RANGE, Moment)
    | dict.fromkeys(("date", "date__gte", "date__lte"), _Day),
}
# The tests that a table's page has controls for, with their labels.
CONTROLS = {"icontains": "{}", "gte": "{} from", "lte": "{} to"}
NOT_FILTERS = {"q", "archived", "sort", "page", "format"}  # In a page's address.
DAY_CONTROLS = {"date__gte": "{} from", "date__lte": "{} to"}


@dataclass(frozen=True)
class Query:
    """What a person or a program asks for, as text that is yet to be checked."""

    search: str = ""
    filters: Mapping[str, str] = field(default_factory=dict)
    archived: bool | None = False  # None is both those and the current ones.
    sort: str = ""

    @property
    def narrows(self) -> bool:
        return bool(self.search or self.filters)


def query_from(address: Mapping[str, Any]) -> Query:
    """Any other parameter is a filter, so that one which does not apply is refused."""
    asked = {name: address[name].strip() for name in address}
    return Query(
        search=asked.get("q", ""),
        filters={name: value for name, value in asked.items() if value and name not in NOT_FILTERS},
        archived={"1": True, "all": None}.get(asked.get("archived", ""), False),
        sort=asked.get("sort", ""),
    )


def find_records(source: DataObject, query: Query, actor: Actor) -> Records:
    """Days in filters are those of the time zone that is active."""
    source = as_it_stood(source, query.filters, actor)
    kind, given = KINDS[source.kind], _checked(source, query.filters)
    own = {name: given.pop(name) for name in kind.filters() if name in given}
    known = _column_filters(source)
    tests = tuple(ColumnTest(*known[name], wanted) for name, wanted in given.items())
    return kind.find(source, Selection(query.search, own, query.archived, tests, query.sort), actor)


def as_it_stood(source: DataObject, filters: Mapping[str, str], actor: Actor) -> DataObject:
    """At an earlier moment, a table may have had other columns, or other types. Not to save."""
    kind = KINDS[source.kind]
    if not (filters.get("_as_of") and "_as_of" in kind.filters()):
        return source
    moment = Selection(filters=_checked(source, {"_as_of": filters["_as_of"]}))
    columns = [*source.columns, *kind.find(source, moment, actor).columns]
    earlier = copy(source)
    earlier.columns = list({each["name"]: each for each in columns}.values())
    return earlier


def search_records(actor: Actor, search: str) -> Iterator[tuple[Kind, Records]]:
    """The matches in all the data objects that the actor may see."""
    for kind, sources in by_kind(list(DataObject.objects.visible_to(actor).order_by("pk"))):
        yield from ((kind, records) for records in kind.search(sources, search, actor))


def count_records(sources: Sequence[DataObject], actor: Actor) -> dict[int, int]:
    """How many current records each has, by its id."""
    return {pk: n for kind, own in by_kind(sources) for pk, n in kind.counts(own, actor).items()}


def _column_filters(source: DataObject) -> dict[str, tuple[Column, str]]:
    """By name, each one's column and test. A column's name alone means `exact`."""
    return {column["name"]: (column, "exact") for column in source.columns} | {
        f"{column['name']}__{test}": (column, test)
        for column in source.columns
        for test in TESTS[column["type"]]
    }


def filter_names(source: DataObject) -> set[str]:
    return {*KINDS[source.kind].filters(), *_column_filters(source)}


def filter_form(source: DataObject, given: Mapping[str, str]) -> forms.Form:
    """The page's controls, and one for each other filter that is given."""
    kind, form = KINDS[source.kind], forms.Form(given, auto_id="filter-%s", label_suffix="")
    for name, (column, test) in _column_filters(source).items():
        controls = DAY_CONTROLS if column["type"] == "datetime" else CONTROLS
        offered = kind.column_controls and test in controls
        if offered or name in given:
            label = controls[test].format(column["name"]) if offered else name
            form.fields[name] = TESTS[column["type"]][test](label=label, required=False)
    form.fields.update(kind.filters())
    return form


def _checked(source: DataObject, given: Mapping[str, str]) -> dict[str, object]:
    if not given:
        return {}
    form = filter_form(source, given)
    for name in given.keys() - form.fields.keys():
        raise InvalidInput(
            f"There is no filter {name!r}. Use {listed(KINDS[source.kind].filters())}, or a "
            "column and a test, as in COLUMN__icontains for text or COLUMN__gte for a number or "
            f"date. Columns: {listed(column['name'] for column in source.columns)}.",
            field=name,
        )
    for name, errors in form.errors.items():
        raise InvalidInput(f"{form[name].label}: {errors[0]}", field=name)
    return {name: value for name, value in form.cleaned_data.items() if value not in (None, "")}
