from typing import Any

from django import forms
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from core.db import passing
from core.models import AuditEntry, User
from core.web.access import for_admins
from core.web.requests import Page

SUBMITS = {"data-submit-on-change": True}


def _actions() -> list[tuple[str, str]]:
    actions = AuditEntry.objects.order_by("action").values_list("action", flat=True).distinct()
    return [("", "Any action"), *((action, action) for action in actions)]


class AuditFilter(forms.Form):
    q = forms.CharField(label="Search", required=False, max_length=200)
    user = forms.ModelChoiceField(
        User.objects.order_by("username"),
        label="Who",
        required=False,
        empty_label="Anyone",
        widget=forms.Select(SUBMITS),
    )
    action = forms.ChoiceField(
        label="Action", choices=_actions, required=False, widget=forms.Select(SUBMITS)
    )
    since = forms.DateField(label="From", required=False, widget=forms.DateInput({"type": "date"}))
    until = forms.DateField(label="To", required=False, widget=forms.DateInput({"type": "date"}))


def _matching(given: dict[str, Any]) -> QuerySet[AuditEntry]:
    lookups = {
        "user": "user",
        "action": "action",
        "since": "at__date__gte",
        "until": "at__date__lte",
    }
    entries = AuditEntry.objects.filter(
        **{lookup: given[name] for name, lookup in lookups.items() if given[name]}
    )
    if text := given["q"]:
        tests = (passing(name, "icontains", text) for name in ("target", "actor", "action"))
        entries = entries.filter(Q(*tests, _connector=Q.OR))
    return entries.order_by("-pk")


@for_admins
def audit_log(request: HttpRequest) -> HttpResponse:
    form = AuditFilter(request.GET)
    entries = _matching(form.cleaned_data) if form.is_valid() else AuditEntry.objects.none()
    return render(request, "core/audit_log.html", {"form": form, "page": Page(request, entries)})
