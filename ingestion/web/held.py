"""Held mail, and its release or rejection."""

from collections.abc import Callable

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_POST, require_safe

from core.web.access import for_editors, for_viewers
from core.web.middleware import back
from core.web.paging import Page
from core.web.site import user_of
from ingestion.verifying import deciding
from records.models import SavedEmail


@for_viewers
@require_safe
def held_list(request: HttpRequest) -> HttpResponse:
    page: Page[SavedEmail] = Page(request, deciding.held_emails(user_of(request)))
    return render(request, "ingestion/held.html", {"page": page})


@for_editors
@require_POST
def release(request: HttpRequest, pk: int) -> HttpResponse:
    return _decide(request, pk, deciding.release, "Released. Its workflows go on.")


@for_editors
@require_POST
def reject(request: HttpRequest, pk: int) -> HttpResponse:
    return _decide(request, pk, deciding.reject, "Rejected. No workflow will get it.")


def _decide(
    request: HttpRequest, pk: int, decision: Callable[[SavedEmail], None], done: str
) -> HttpResponse:
    decision(get_object_or_404(SavedEmail.objects.visible_to(user_of(request)), pk=pk))
    messages.success(request, done)
    return back(request)
