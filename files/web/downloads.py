"""A file's bytes: to download, or as a preview."""

from base64 import b64encode
from typing import Any

from django.http import FileResponse, Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_safe

from core.errors import SparkError
from core.web.access import for_viewers
from core.web.paging import page_number
from core.web.site import user_of
from core.web.untrusted import as_download, sandboxed
from files import blobs
from files.downloads import open_download
from files.models import File
from files.previews import pdf_page, preview_of


def visible_file(request: HttpRequest, pk: int) -> File:
    files = File.objects.visible_to(user_of(request))
    return get_object_or_404(files.select_related("blob", "vault", "parent"), pk=pk)


@for_viewers
@require_safe
def download(request: HttpRequest, pk: int) -> FileResponse:
    file = visible_file(request, pk)
    return as_download(open_download(file), file.name)


@for_viewers
@require_safe
def image(request: HttpRequest, pk: int) -> FileResponse:
    file = visible_file(request, pk)
    if not (kind := preview_of(file).image_type):
        raise Http404
    content = blobs.open_blob(file.blob_id)
    return sandboxed(FileResponse(content, content_type=kind, filename=file.name))


@for_viewers
@require_safe
def page_of_pdf(request: HttpRequest, pk: int) -> HttpResponse:
    file = visible_file(request, pk)
    context: dict[str, Any] = {"file": file}
    try:
        page = pdf_page(file, page_number(request))
        context |= {"page": page, "png": b64encode(page.png).decode()}
    except SparkError as error:
        context["problem"] = error
    return render(request, "files/pdf_page.html", context)
