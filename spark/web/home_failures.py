"""Failed emails, and acting on them."""

from typing import Any

from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from core.errors import SparkError
from core.models import User
from core.web.access import for_editors
from core.web.site import user_of
from ingestion.attention import RETRIED_A_REQUEST, AttentionList
from ingestion.exploring import saving
from ingestion.models import Outcome
from ingestion.web.handled import to_runs
from workflows.web.runs import number_in


def _open_failures(user: User) -> QuerySet[Outcome]:
    return AttentionList(user).unsaved.order_by("-pk")


def failed_emails(user: User, most: int) -> dict[str, Any]:
    failures = _open_failures(user)
    shown = list(failures[:most])
    return (
        {"shown": shown, "count": failures.count(), "at_once": RETRIED_A_REQUEST} if shown else {}
    )


def _chosen(request: HttpRequest) -> Outcome:
    return get_object_or_404(
        _open_failures(user_of(request)), pk=number_in(request.POST.get("email", "")) or 0
    )


@for_editors
@require_POST
def retry(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    chosen = (
        [_chosen(request)] if "email" in request.POST else _open_failures(user)[:RETRIED_A_REQUEST]
    )
    runs = saving.retry(user, chosen)
    if not runs:
        raise SparkError("No email is listed as failed any more.")
    return to_runs(runs)


@for_editors
@require_POST
def dismiss(request: HttpRequest) -> HttpResponse:
    saving.dismiss_failure(_chosen(request))
    messages.success(request, "Dismissed. You can still retry it from the Explorer.")
    return redirect("home")
