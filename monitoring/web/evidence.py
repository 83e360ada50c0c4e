from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_GET, require_safe

from core.web.access import for_viewers
from core.web.forms import SchemaForm
from core.web.site import user_of
from monitoring.evidence.response import pack_response
from monitoring.evidence.scope import Wanted


@for_viewers
@require_safe
def evidence(request: HttpRequest) -> HttpResponse:
    today = timezone.localdate()
    this_month = {"received_from": today.replace(day=1), "received_to": today}
    values = {name: str(day) for name, day in this_month.items()}
    return _page(request, SchemaForm(Wanted, values=values))


@for_viewers
@require_GET
def evidence_download(request: HttpRequest) -> HttpResponseBase:
    form = SchemaForm(Wanted, request.GET)
    wanted = form.validated()
    return pack_response(user_of(request), wanted) if wanted else _page(request, form)


def _page(request: HttpRequest, form: SchemaForm) -> HttpResponse:
    context = {"form": form, "zone": timezone.get_current_timezone_name()}
    return render(request, "monitoring/evidence.html", context)
