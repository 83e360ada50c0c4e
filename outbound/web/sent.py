from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_POST

from core.web.access import for_editors, for_viewers
from core.web.middleware import back
from core.web.paging import Page
from core.web.site import user_of
from outbound.email import sent
from outbound.models import SentEmail, SentState
from workflows.web.runs import number_in


@for_viewers
def sent_list(request: HttpRequest) -> HttpResponse:
    state, text = request.GET.get("state", ""), request.GET.get("q", "")
    state = state if state in SentState.values else ""
    run = number_in(request.GET.get("run", ""))
    context = {
        "page": Page(request, sent.sent_for(user_of(request), state, run, text)),
        "states": SentState.choices,
        "state": state,
        "run": run,
        "text": text,
        "filtered": bool(state or text or run is not None),
    }
    return render(request, "outbound/sent.html", context)


def _entry(request: HttpRequest, pk: int) -> SentEmail:
    return get_object_or_404(sent.sent_for(user_of(request)), pk=pk)


@for_editors
@require_POST
def mark_delivered(request: HttpRequest, pk: int) -> HttpResponse:
    messages.success(request, sent.mark_delivered(_entry(request, pk), user_of(request)))
    return back(request)


@for_editors
@require_POST
def send_again(request: HttpRequest, pk: int) -> HttpResponse:
    messages.success(request, sent.send_again(_entry(request, pk), user_of(request)))
    return back(request)
