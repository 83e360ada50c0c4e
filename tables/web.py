"""The Data pages, and the top bar's search."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path
from django.views.decorators.http import require_POST, require_safe

from common.text import counted
from core.search.words import LONGEST_SEARCH
from core.web.access import for_editors, for_viewers
from core.web.requests import Page, actor_of
from core.web.responses import as_export
from files.search import FileQuery, find_files, for_listing
from records.models import DataObject
from records.web import file_rows
from tables.checks.results import results_of, summary_of
from tables.data_objects import export
from tables.filters import (
    Query,
    as_it_stood,
    count_records,
    filter_form,
    find_records,
    query_from,
    search_records,
)
from tables.kinds import KINDS, as_seen_by
from tables.loading.loads import find_loads, undo
from tables.models import Load, SavedView

DAY = forms.DateInput({"type": "date"})


def query_in(request: HttpRequest) -> Query:
    return query_from(request.GET)


def listing(request: HttpRequest, source: DataObject) -> dict[str, Any]:
    """The context of `tables/records.html`."""
    kind, query = KINDS[source.kind], query_in(request)
    records = find_records(source, query, actor_of(request))
    return {
        "source": source,
        "columns": records.columns,
        "kind": kind,
        "query": query,
        "as_of": query.filters.get("_as_of"),
        "sort": query.sort or kind.default_sort,
        "filters": filter_form(
            as_it_stood(source, query.filters, actor_of(request)), query.filters
        ),
        "page": Page(request, records),
        "views": source.views.all(),
    }


def visible_object(request: HttpRequest, pk: int) -> DataObject:
    sources = DataObject.objects.visible_to(actor_of(request))
    return as_seen_by(get_object_or_404(sources.select_related("vault"), pk=pk), actor_of(request))


@for_viewers
@require_safe
def data_list(request: HttpRequest) -> HttpResponse:
    visible = DataObject.objects.visible_to(actor_of(request)).select_related("vault")
    sources = sorted(visible, key=lambda each: (not each.group, each.group, each.name.casefold()))
    counts = count_records(sources, actor_of(request))
    views = list(SavedView.objects.visible_to(actor_of(request)))
    rows = [
        {
            "source": source,
            "views": [each for each in views if each.table_id == source.pk],
            "icon": KINDS[source.kind].icon,
            "size": counted(counts.get(source.pk, 0), KINDS[source.kind].noun),
        }
        for source in sources
    ]
    return render(request, "tables/list.html", {"rows": rows})


@for_viewers
@require_safe
def data_detail(request: HttpRequest, pk: int) -> HttpResponse:
    return render(request, "tables/records.html", listing(request, visible_object(request, pk)))


@for_viewers
@require_safe
def data_export(request: HttpRequest, pk: int) -> StreamingHttpResponse:
    source, form = visible_object(request, pk), request.GET.get("format", "csv")
    pieces = export(source, form, actor_of(request), query_in(request))
    return as_export(pieces, f"{source.name}.{form}")


class LoadFilterForm(forms.Form):
    sender = forms.CharField(label="Sender", required=False, max_length=LONGEST_SEARCH)
    since = forms.DateField(label="Arrived from", required=False, widget=DAY)
    until = forms.DateField(label="Arrived to", required=False, widget=DAY)


@for_viewers
@require_safe
def load_list(request: HttpRequest, pk: int) -> HttpResponse:
    actor = actor_of(request)
    source = visible_object(request, pk)
    form = LoadFilterForm(request.GET, label_suffix="")
    loads = (
        find_loads(source, actor, **form.cleaned_data) if form.is_valid() else Load.objects.none()
    )
    page: Page[Any] = Page(request, loads.select_related("run").defer("run__definition"))
    for load in page:
        load.checks = summary_of(results_of(load))
    context = {"source": source, "page": page, "filters": form}
    context["may_undo"] = actor.can_edit and not source.legal_hold
    return render(request, "tables/loads.html", context)


@for_editors
@require_POST
def load_undo(request: HttpRequest, pk: int) -> HttpResponse:
    load = get_object_or_404(Load.objects.visible_to(actor_of(request)), pk=pk)
    undo(load, actor_of(request))
    messages.success(request, f"Undid the load of {load}.")
    return redirect("load-list", load.object_id)


RECORDS_SHOWN = 10
FILES_SHOWN = 10


@for_viewers
@require_safe
def search(request: HttpRequest) -> HttpResponse:
    actor, text = actor_of(request), request.GET.get("q", "").strip()
    context: dict[str, Any] = {"text": text}
    if text:
        pages: list[tuple[Any, Any, Page]] = [
            (kind, records.source, Page(request, records, RECORDS_SHOWN))
            for kind, records in search_records(actor, text)
        ]
        files = list(for_listing(find_files(actor, FileQuery(text)))[: FILES_SHOWN + 1])
        context |= {
            "found": [each for each in pages if each[-1]],
            "rows": file_rows(files[:FILES_SHOWN], actor),
            "more_files": len(files) > FILES_SHOWN,
        }
    return render(request, "tables/search.html", context)


urlpatterns = [
    path("data/", data_list, name="data-list"),
    path("data/<id:pk>/", data_detail, name="data-detail"),
    path("data/<id:pk>/export/", data_export, name="data-export"),
    path("data/<id:pk>/loads/", load_list, name="load-list"),
    path("loads/<id:pk>/undo/", load_undo, name="load-undo"),
    path("search/", search, name="search"),
]
