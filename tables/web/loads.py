from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe

from core.web.access import for_editors, for_viewers
from core.web.paging import Page
from core.web.site import user_of
from tables.loading.loads import undo
from tables.models import Load
from tables.web.data import visible_object


@for_viewers
@require_safe
def load_list(request: HttpRequest, pk: int) -> HttpResponse:
    user = user_of(request)
    source = visible_object(request, pk)
    page: Page[Load] = Page(request, source.loads.visible_to(user).order_by("-rank"))
    context = {"source": source, "page": page, "may_undo": user.can_edit and not source.legal_hold}
    return render(request, "tables/loads.html", context)


@for_editors
@require_POST
def load_undo(request: HttpRequest, pk: int) -> HttpResponse:
    load = get_object_or_404(Load.objects.visible_to(user_of(request)), pk=pk)
    undo(load)
    messages.success(request, f"Undid the load of {load}.")
    return redirect("load-list", load.object_id)
