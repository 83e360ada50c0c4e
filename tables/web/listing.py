"""A data object's records as an address asks for them."""

from typing import Any

from django.http import HttpRequest

from core.web.paging import Page
from records.models import DataObject
from tables.kinds import KINDS
from tables.records import Query, filter_form, find_records


def query_in(request: HttpRequest, source: DataObject) -> Query:
    asked = {name: request.GET.get(name, "").strip() for name in request.GET}
    names = KINDS[source.kind].filters(source)
    return Query(
        search=asked.get("q", ""),
        filters={name: asked[name] for name in names if asked.get(name)},
        archived=asked.get("archived") == "1",
        sort=asked.get("sort", ""),
    )


def listing(request: HttpRequest, source: DataObject) -> dict[str, Any]:
    """The context of `tables/records.html`."""
    kind, query = KINDS[source.kind], query_in(request, source)
    return {
        "source": source,
        "kind": kind,
        "query": query,
        "sort": query.sort or kind.default_sort,
        "filters": filter_form(source, query.filters),
        "page": Page(request, kind.for_listing(find_records(source, query))),
    }
