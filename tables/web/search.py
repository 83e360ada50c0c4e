"""The top bar's search: records of every kind, and files."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from core.web.access import for_viewers
from core.web.paging import Page
from core.web.site import user_of
from files.search import FileQuery, find_files, for_listing
from files.web.pages import file_rows
from tables.records import search_records

RECORDS_SHOWN = 10
FILES_SHOWN = 10


@for_viewers
@require_safe
def search(request: HttpRequest) -> HttpResponse:
    user, text = user_of(request), request.GET.get("q", "").strip()
    context: dict[str, Any] = {"text": text}
    if text:
        pages: list[tuple[Any, Page]] = [
            (kind, Page(request, kind.for_listing(records), RECORDS_SHOWN))
            for kind, records in search_records(user, text)
        ]
        files = list(for_listing(find_files(user, FileQuery(text)))[: FILES_SHOWN + 1])
        context |= {
            "found": [(kind, page) for kind, page in pages if page],
            "rows": file_rows(files[:FILES_SHOWN], user),
            "more_files": len(files) > FILES_SHOWN,
        }
    return render(request, "tables/search.html", context)
