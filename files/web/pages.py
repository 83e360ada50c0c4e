from collections.abc import Iterable
from typing import Any

from django.db.models.functions import Left, Length
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from core.models import User
from core.web.access import for_viewers
from core.web.paging import Page
from core.web.site import user_of
from files.blobs import BytesMissing
from files.documents import document_type
from files.models import File, FileText, Label
from files.origins import origins_of
from files.previews import TEXT_BYTES, preview_of
from files.search import TYPES, FileQuery, find_files, for_listing, type_of
from files.web.downloads import visible_file

ICONS = {
    "pdf": "file-text",
    "spreadsheet": "file-spreadsheet",
    "document": "file-text",
    "image": "file-image",
    "archive": "file-archive",
}


def file_rows(files: Iterable[File], user: User) -> list[dict[str, Any]]:
    """What `files/table.html` shows."""
    origins = origins_of([file.pk for file in files], user)
    return [
        {
            "file": file,
            "origin": origins.get(file.pk),
            "icon": ICONS.get(type_of(file.name), "file"),
        }
        for file in files
    ]


@for_viewers
@require_safe
def file_list(request: HttpRequest) -> HttpResponse:
    user, asked = user_of(request), request.GET
    query = FileQuery(
        search=asked.get("q", "").strip(),
        label=asked.get("label", "").strip(),
        type=asked.get("type", ""),
        sort=asked.get("sort") or FileQuery.sort,
    )
    page: Page[File] = Page(request, for_listing(find_files(user, query)))
    context = {
        "page": page,
        "rows": file_rows(page, user),
        "query": query,
        "sort": query.sort,
        "narrowed": query.search or query.label or query.type or page.previous,
        "labels": Label.objects.all(),
        "types": {name: label for name, (label, _) in TYPES.items()},
    }
    return render(request, "files/list.html", context)


@for_viewers
@require_safe
def file_detail(request: HttpRequest, pk: int) -> HttpResponse:
    file = visible_file(request, pk)
    context: dict[str, Any] = {
        "file": file,
        "origin": origins_of([pk], user_of(request)).get(pk),
        "contents": file.contents.order_by("pk"),
        "own_labels": file.labels.all(),
        "labels": Label.objects.exclude(files=file),
    }
    if document_type(file) not in ("", "text"):
        shown = FileText.objects.annotate(start=Left("text", TEXT_BYTES), length=Length("text"))
        context |= {"is_document": True, "document": shown.defer("text").filter(file=file).first()}
    try:
        context["preview"] = preview_of(file)
    except BytesMissing as error:
        context["problem"] = error
    return render(request, "files/detail.html", context)
