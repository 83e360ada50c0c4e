from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from core.web.access import for_editors
from core.web.paging import Page
from core.web.site import user_of
from ingestion.exploring.access import mailboxes_of
from monitoring.models import Reconciliation
from monitoring.reconciliation.action import headline
from monitoring.reconciliation.starting import failures_for, reconciling_runs, start_reconciling
from workflows.models import UNFINISHED, Run

TONES = {"unaccounted": "bad", "failed": "bad", "moved": "warn", "held": "warn"}


@for_editors
def report_list(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    page: Page[Reconciliation] = Page(
        request, Reconciliation.objects.visible_to(user).defer("messages")
    )
    running = reconciling_runs().filter(status__in=UNFINISHED)
    context = {
        "page": page,
        "reports": [(each, headline(each)) for each in page],
        "mailboxes": mailboxes_of(user),
        "failures": failures_for(user),
        "running": Run.objects.visible_to(user).filter(pk__in=running),
    }
    return render(request, "monitoring/reconciliations.html", context)


@for_editors
@require_POST
def start(request: HttpRequest) -> HttpResponse:
    start_reconciling(user_of(request), request.POST.get("mailbox", ""))
    messages.success(request, "Reconciling has started. Its report will be listed here.")
    return redirect("reconciliation-list")


@for_editors
def report_detail(request: HttpRequest, pk: int) -> HttpResponse:
    report = get_object_or_404(Reconciliation.objects.visible_to(user_of(request)), pk=pk)
    listed = [each | {"tone": TONES.get(each["standing"], "idle")} for each in report.messages]
    context = {
        "report": report,
        "headline": headline(report),
        "reasons": [
            each | {"tone": TONES.get(each["standing"], "idle")} for each in report.reasons
        ],
        "page": Page(request, listed),
        "unlisted": report.in_mailbox - report.saved + report.moved - len(listed),
    }
    return render(request, "monitoring/reconciliation.html", context)
