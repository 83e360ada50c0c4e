"""Making, changing and waiving expectations, and the workspace's own holidays."""

from datetime import date
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST
from pydantic import Field

from core.errors import SparkError
from core.schema import Schema
from core.web.access import for_editors
from core.web.forms import SchemaForm
from core.web.middleware import back
from core.web.site import posted, user_of
from ingestion.exploring.access import mailboxes_of
from monitoring.expectations import editing
from monitoring.expectations.settings import ExpectationSettings
from monitoring.models import Expectation, Holiday
from monitoring.today import Waiver
from records.models import SavedEmail
from workflows.api.inputs import validated
from workflows.models import Workflow

WHEN = ["due_time", "time_zone", "repeat", "weekday", "business_day", "calendar"]
CHECKS = ["workflow", "require_verified_sender"]


class OwnHoliday(Schema):
    day: date = Field(title="Day")
    name: str = Field("", max_length=200, title="Name")


def _expectation(request: HttpRequest, pk: int) -> Expectation:
    return get_object_or_404(Expectation.objects.visible_to(user_of(request)), pk=pk)


def _form(request: HttpRequest, expectation: Expectation | None) -> SchemaForm:
    values = expectation.settings.model_dump(exclude_defaults=True) if expectation else {}
    form = SchemaForm(ExpectationSettings, posted(request), values=values)
    mailboxes = [each.name for each in mailboxes_of(user_of(request))]
    workflows = Workflow.objects.order_by("name").values_list("name", flat=True)
    choices: dict[str, Any] = {
        "mailbox": [(name, name) for name in mailboxes],
        "workflow": [("", "None"), *((name, name) for name in workflows)],
    }
    for name, offered in choices.items():
        form.fields[name].widget = forms.Select(choices=offered)
    return form


@for_editors
def edit(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    expectation = None if pk is None else _expectation(request, pk)
    form = _form(request, expectation)
    if form.is_bound and (settings := form.validated()):
        try:
            saved = editing.save_expectation(settings, user_of(request), expectation)
        except SparkError as error:
            form.show_error(error)
        else:
            messages.success(request, f"Saved {saved}.")
            return redirect("today")
    sections = {
        "What should arrive": [
            each for each in form.usual_fields() if each.name not in WHEN + CHECKS
        ],
        "When it is due": [form[name] for name in WHEN],
        "Before it counts": [form[name] for name in CHECKS],
    }
    context = {"form": form, "sections": sections, "expectation": expectation}
    return render(request, "monitoring/expectation.html", context)


@for_editors
@require_POST
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    expectation = _expectation(request, pk)
    editing.delete_expectation(expectation, user_of(request))
    messages.success(request, f"Deleted {expectation}.")
    return redirect("today")


@for_editors
@require_POST
def waive(request: HttpRequest, pk: int) -> HttpResponse:
    expectation = _expectation(request, pk)
    waiver = validated(Waiver, {name: request.POST.get(name) for name in Waiver.model_fields})
    editing.waive(expectation, waiver.day, waiver.note, user_of(request))
    messages.success(request, f"Waived {expectation} on {waiver.day}.")
    return back(request)


@for_editors
@require_POST
def expect_email(request: HttpRequest, pk: int) -> HttpResponse:
    user = user_of(request)
    email = get_object_or_404(SavedEmail.objects.visible_to(user), pk=pk)
    made = editing.save_expectation(editing.settings_from_email(email), user)
    due = f"each business day by {made.settings.due_time}"
    messages.success(request, f"Mail like this is now expected {due}. You can change that here.")
    return redirect("expectation-edit", made.pk)


@for_editors
def holidays(request: HttpRequest) -> HttpResponse:
    form = SchemaForm(OwnHoliday, posted(request))
    form.fields["day"].widget = forms.DateInput({"type": "date"})
    if form.is_bound and (holiday := form.validated()):
        editing.add_holiday(holiday.day, holiday.name, user_of(request))
        return redirect("settings-holidays")
    context = {"form": form, "holidays": Holiday.objects.order_by("-day")}
    return render(request, "monitoring/holidays.html", context)


@for_editors
@require_POST
def remove_holiday(request: HttpRequest, pk: int) -> HttpResponse:
    editing.remove_holiday(get_object_or_404(Holiday, pk=pk).day, user_of(request))
    return redirect("settings-holidays")
