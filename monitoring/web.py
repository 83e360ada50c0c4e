"""The pages for expected deliveries, health, reconciliation and evidence."""

from collections import Counter
from datetime import date
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import URLPattern, path
from django.utils import timezone
from django.views.decorators.http import require_GET, require_POST, require_safe
from pydantic import Field

from common.errors import SparkError
from common.schema import Schema
from core.web.access import for_admins, for_editors, for_viewers
from core.web.controls import Choice
from core.web.forms import SchemaForm
from core.web.middleware import back
from core.web.requests import Page, actor_of, posted
from ingestion.explorer.messages import mailboxes_of
from ingestion.sender_checks.review import held_emails
from monitoring.evidence.pack import pack_response
from monitoring.evidence.scope import Wanted
from monitoring.expectations import editing
from monitoring.expectations.board import (
    TROUBLES,
    DeliveryStatus,
    WaivedDay,
    Waiver,
    WhichDay,
    most_urgent_first,
)
from monitoring.expectations.settings import ExpectationSettings
from monitoring.expectations.sorting import SETTLED
from monitoring.health import check
from monitoring.health.alarms import alarms_for
from monitoring.models import DeliveryState, Expectation, HealthCheck, Holiday, Reconciliation
from monitoring.reconciliation.action import headline
from monitoring.reconciliation.starting import failures_for, reconciling_runs, start_reconciling
from records.models import SavedEmail
from tables.checks.results import results_by_email, summary_of
from tables.models import CheckResult
from workflows.api.base import validated
from workflows.models import UNFINISHED, Run, Workflow

HELD_SHOWN = 10
TONES = {
    DeliveryState.ARRIVED: "good",
    DeliveryState.MISSING: "bad",
    DeliveryState.INCOMPLETE: "bad",
    DeliveryState.LATE: "warn",
    DeliveryState.ATTENTION: "warn",
    DeliveryState.CANNOT_TELL: "warn",
}
NOTHING_TO_WAIVE = {DeliveryState.ARRIVED, DeliveryState.WAIVED, DeliveryState.NOT_DUE}


@for_viewers
def today(request: HttpRequest) -> HttpResponse:
    actor, day = actor_of(request), validated(WhichDay, {"day": request.GET.get("day") or None}).day
    standings = most_urgent_first(actor, day)
    counts = Counter(each.state for each in standings)
    held = held_emails(actor)
    checks = results_by_email([each.email.pk for each in standings if each.email], actor)
    context = {
        "day": day,
        "rows": [_row(each, checks[each.email.pk if each.email else None]) for each in standings],
        "counts": [
            (state, f"{n} {state.label.lower()}", _tone(state)) for state, n in counts.items()
        ],
        "troubled": sum(counts[state] for state in TROUBLES),
        "waiting": counts[DeliveryState.WAITING],
        "came": counts[DeliveryState.ARRIVED] + counts[DeliveryState.LATE],
        "held": held[:HELD_SHOWN],
        "held_count": held.count(),
    }
    return render(request, "monitoring/today.html", context)


def _tone(state: DeliveryState) -> str:
    return TONES.get(state, "idle")


def _row(standing: DeliveryStatus, results: list[CheckResult]) -> dict[str, Any]:
    remark = standing.reason.partition(". ")[2]  # The times say what comes before it.
    return {
        "standing": standing,
        "results": results,
        "checks": summary_of(results),
        "tone": _tone(standing.state),
        "zone": standing.zone,
        "strip": [(mark, _tone(mark.state)) for mark in standing.history],
        "reason": remark if standing.state in SETTLED else standing.reason,
        "can_waive": standing.state not in NOTHING_TO_WAIVE,
    }


WHEN = ["due_time", "time_zone", "repeat", "weekday", "business_day", "calendar"]
CHECKS = ["workflow", "require_verified_sender"]


class OwnHoliday(Schema):
    day: date = Field(title="Day")
    name: str = Field("", max_length=200, title="Name")


def _expectation(request: HttpRequest, pk: int) -> Expectation:
    return get_object_or_404(Expectation.objects.visible_to(actor_of(request)), pk=pk)


def _form(request: HttpRequest, expectation: Expectation | None) -> SchemaForm:
    values = expectation.settings.model_dump(exclude_defaults=True) if expectation else {}
    form = SchemaForm(ExpectationSettings, posted(request), values=values)
    mailboxes = [each.name for each in mailboxes_of(actor_of(request))]
    workflows = Workflow.objects.order_by("name").values_list("name", flat=True)
    for name, offered in {"mailbox": mailboxes, "workflow": list(workflows)}.items():
        none = [Choice("", "There is none yet", greyed=True)]
        form.fields[name].choices = [Choice(each, each) for each in offered] or none
    form.fields["mailbox"].value = form.fields["mailbox"].value or next(iter(mailboxes), None)
    form.fields["workflow"].example = "None"
    return form


@for_editors
def edit(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    expectation = None if pk is None else _expectation(request, pk)
    form = _form(request, expectation)
    if form.is_bound and (settings := form.validated()):
        try:
            saved = editing.save_expectation(settings, actor_of(request), expectation)
        except SparkError as error:
            form.show_error(error)
        else:
            messages.success(request, f"Saved {saved}.")
            return redirect("today")
    sections = {
        "What should arrive": [each for each in form.usual if each.name not in WHEN + CHECKS],
        "When it is due": [form.fields[name] for name in WHEN],
        "Before it counts": [form.fields[name] for name in CHECKS],
    }
    context = {"form": form, "sections": sections, "expectation": expectation}
    return render(request, "monitoring/expectation.html", context)


@for_editors
@require_POST
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    expectation = _expectation(request, pk)
    editing.delete_expectation(expectation, actor_of(request))
    messages.success(request, f"Deleted {expectation}.")
    return redirect("today")


@for_editors
@require_POST
def waive(request: HttpRequest, pk: int) -> HttpResponse:
    expectation = _expectation(request, pk)
    waiver = validated(Waiver, {name: request.POST.get(name) for name in Waiver.model_fields})
    editing.waive(expectation, waiver.day, waiver.note, actor_of(request))
    messages.success(request, f"Waived {expectation} on {waiver.day}.")
    return back(request)


@for_editors
@require_POST
def remove_waiver(request: HttpRequest, pk: int) -> HttpResponse:
    expectation = _expectation(request, pk)
    day = validated(WaivedDay, {"day": request.POST.get("day")}).day
    editing.remove_waiver(expectation, day, actor_of(request))
    messages.success(request, f"{expectation} is owed again on {day}.")
    return back(request)


@for_editors
@require_POST
def expect_email(request: HttpRequest, pk: int) -> HttpResponse:
    actor = actor_of(request)
    email = get_object_or_404(SavedEmail.objects.visible_to(actor), pk=pk)
    made = editing.save_expectation(editing.settings_from_email(email), actor)
    due = f"each business day by {made.settings.due_time}"
    messages.success(request, f"Mail like this is now expected {due}. You can change that here.")
    return redirect("expectation-edit", made.pk)


@for_editors
def holidays(request: HttpRequest) -> HttpResponse:
    form = SchemaForm(OwnHoliday, posted(request))
    form.fields["day"].attrs["type"] = "date"
    if form.is_bound and (holiday := form.validated()):
        editing.add_holiday(holiday.day, holiday.name, actor_of(request))
        return redirect("settings-holidays")
    context = {"form": form, "holidays": Holiday.objects.order_by("-day")}
    return render(request, "monitoring/holidays.html", context)


@for_editors
@require_POST
def remove_holiday(request: HttpRequest, pk: int) -> HttpResponse:
    editing.remove_holiday(get_object_or_404(Holiday, pk=pk).day, actor_of(request))
    return redirect("settings-holidays")


class PingForm(forms.Form):
    address = forms.CharField(
        label="Address to ping",
        max_length=2000,
        widget=forms.URLInput({"autocomplete": "off"}),
        help_text="Your monitoring service gives you one. It is kept secret, and not shown again.",
    )


@for_admins
def health_settings(request: HttpRequest) -> HttpResponse:
    form = PingForm(posted(request))
    if "off" in request.POST:
        check.set_ping_address("", actor_of(request))
        messages.success(request, "The outside ping is off.")
        return redirect("settings-health")
    if form.is_valid():
        try:
            check.set_ping_address(form.cleaned_data["address"], actor_of(request))
        except SparkError as error:
            form.add_error("address", str(error))
        else:
            messages.success(request, "The address is saved.")
            return redirect("settings-health")
    context = {
        "form": form,
        "alarms": alarms_for(actor_of(request)),
        "check": HealthCheck.current(),
        "host": check.ping_host(),
        "backup": {
            "folder": settings.BACKUP_FOLDER,
            "hours": settings.BACKUP_HOURS,
            "keep": settings.BACKUP_KEEP,
        },
    }
    return render(request, "monitoring/settings_health.html", context)


REPORT_TONES = {"unaccounted": "bad", "failed": "bad", "moved": "warn", "held": "warn"}


@for_editors
def report_list(request: HttpRequest) -> HttpResponse:
    actor = actor_of(request)
    page: Page[Reconciliation] = Page(
        request, Reconciliation.objects.visible_to(actor).defer("messages")
    )
    running = reconciling_runs().filter(status__in=UNFINISHED)
    context = {
        "page": page,
        "reports": [(each, headline(each)) for each in page],
        "mailboxes": mailboxes_of(actor),
        "failures": failures_for(actor),
        "running": Run.objects.visible_to(actor).filter(pk__in=running),
    }
    return render(request, "monitoring/reconciliations.html", context)


@for_editors
@require_POST
def start(request: HttpRequest) -> HttpResponse:
    start_reconciling(actor_of(request), request.POST.get("mailbox", ""))
    messages.success(request, "The audit has started. Its report will be listed here.")
    return redirect("reconciliation-list")


@for_editors
def report_detail(request: HttpRequest, pk: int) -> HttpResponse:
    report = get_object_or_404(Reconciliation.objects.visible_to(actor_of(request)), pk=pk)
    listed = [
        each | {"tone": REPORT_TONES.get(each["standing"], "idle")} for each in report.messages
    ]
    context = {
        "report": report,
        "headline": headline(report),
        "reasons": [
            each | {"tone": REPORT_TONES.get(each["standing"], "idle")} for each in report.reasons
        ],
        "page": Page(request, listed),
        "unlisted": report.in_mailbox - report.saved + report.moved - len(listed),
    }
    return render(request, "monitoring/reconciliation.html", context)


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
    return pack_response(actor_of(request), wanted) if wanted else _page(request, form)


def _page(request: HttpRequest, form: SchemaForm) -> HttpResponse:
    context = {"form": form, "zone": timezone.get_current_timezone_name()}
    return render(request, "monitoring/evidence.html", context)


urlpatterns: list[URLPattern] = [
    path("reconciliation/", report_list, name="reconciliation-list"),
    path("reconciliation/start/", start, name="reconciliation-start"),
    path("reconciliation/<id:pk>/", report_detail, name="reconciliation-detail"),
    path("today/", today, name="today"),
    path("today/expectations/new/", edit, name="expectation-new"),
    path("today/expectations/<id:pk>/", edit, name="expectation-edit"),
    path("today/expectations/<id:pk>/delete/", delete, name="expectation-delete"),
    path("today/expectations/<id:pk>/waive/", waive, name="expectation-waive"),
    path("today/expectations/<id:pk>/unwaive/", remove_waiver, name="expectation-unwaive"),
    path("today/expect/<id:pk>/", expect_email, name="email-expect"),
    path("settings/holidays/", holidays, name="settings-holidays"),
    path("settings/holidays/<id:pk>/remove/", remove_holiday, name="holiday-remove"),
    path("settings/health/", health_settings, name="settings-health"),
    path("reconciliation/evidence/", evidence, name="evidence"),
    path("reconciliation/evidence/download/", evidence_download, name="evidence-download"),
]
