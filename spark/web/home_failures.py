"""Failed emails, and acting on them."""

from typing import Any

from django.contrib import messages
from django.db.models import OuterRef, QuerySet, Subquery
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from core.errors import SparkError
from core.models import User
from core.web.access import for_editors
from core.web.site import user_of
from ingestion.exploring import saving
from ingestion.models import Listed, Outcome
from vaults.connections import RESERVED_NAME
from workflows.web.runs import number_in

RETRIED_AT_ONCE = 1000


def _open_failures(user: User) -> QuerySet[Outcome]:
    return saving.failures_for(user).filter(dismissed=False).order_by("-pk")


def failed_emails(user: User, most: int) -> dict[str, Any]:
    failures = _open_failures(user)
    listed = Listed.objects.filter(
        folder=OuterRef("ledger__folder"), provider_id=OuterRef("provider_id")
    )
    dated = failures.annotate(received=Subquery(listed.values("received")))
    shown = list(dated.select_related("ledger__folder__mailbox__connection")[:most])
    if not shown:
        return {}
    names = set(
        failures.order_by().values_list("ledger__folder__mailbox__connection__name").distinct()
    )
    passed_by = saving.workflows_passed_by()
    return {
        "shown": shown,
        "count": failures.count(),
        "at_once": RETRIED_AT_ONCE,
        "passed_by": sorted(
            {each for (name,) in names for each in passed_by.get(name or RESERVED_NAME, [])}
        ),
    }


def _chosen(request: HttpRequest) -> Outcome:
    return get_object_or_404(
        _open_failures(user_of(request)), pk=number_in(request.POST.get("email", "")) or 0
    )


@for_editors
@require_POST
def retry(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    chosen = (
        [_chosen(request)] if "email" in request.POST else _open_failures(user)[:RETRIED_AT_ONCE]
    )
    runs = saving.retry(user, chosen)
    if not runs:
        raise SparkError("No email is listed as failed any more.")
    return redirect("run-detail", runs[0].pk) if len(runs) == 1 else redirect("run-list")


@for_editors
@require_POST
def dismiss(request: HttpRequest) -> HttpResponse:
    saving.dismiss_failure(_chosen(request))
    messages.success(request, "Dismissed. You can still retry it from the Explorer.")
    return redirect("home")
