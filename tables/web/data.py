from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404, render
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_safe

from core.text import counted
from core.web.access import for_viewers
from core.web.site import user_of
from files.mime import safe_name
from records.models import DataObject
from tables.export import export
from tables.kinds import KINDS
from tables.records import count_records
from tables.web.listing import listing, query_in


def visible_object(request: HttpRequest, pk: int) -> DataObject:
    sources = DataObject.objects.visible_to(user_of(request))
    return get_object_or_404(sources.select_related("vault"), pk=pk)


@for_viewers
@require_safe
def data_list(request: HttpRequest) -> HttpResponse:
    visible = DataObject.objects.visible_to(user_of(request)).select_related("vault")
    sources = sorted(visible, key=lambda each: (not each.group, each.group, each.name.casefold()))
    counts = count_records(sources)
    rows = [
        {
            "source": source,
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
    pieces = export(source, form, query_in(request, source))
    disposition = content_disposition_header(True, safe_name(f"{source.name}.{form}"))
    return StreamingHttpResponse(
        pieces, "application/octet-stream", headers={"Content-Disposition": disposition}
    )
