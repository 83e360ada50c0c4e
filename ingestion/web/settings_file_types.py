from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from core.web.access import for_admins
from core.web.site import posted
from core.workspace import change_workspace
from files.accepted import blocked_extensions
from files.programs import DEFAULT_BLOCKED_EXTENSIONS


class FileTypesForm(forms.Form):
    blocked = forms.RegexField(
        r"\A(?:[\s,;]++|\*?\.?[\w+-]++(?![^\s,;]))*+\Z",
        label="Types that are not saved",
        required=False,
        max_length=10_000,
        widget=forms.Textarea({"rows": 6}),
        help_text="Extensions, with spaces between them. Take one out to accept it.",
        error_messages={"invalid": "Give only the last extension of each type, such as exe or gz."},
    )


@for_admins
def file_types(request: HttpRequest) -> HttpResponse:
    blocked = blocked_extensions()
    form = FileTypesForm(posted(request), initial={"blocked": " ".join(sorted(blocked))})
    if "restore" in request.POST:
        change_workspace(blocked_extensions=" ".join(DEFAULT_BLOCKED_EXTENSIONS))
    elif form.is_valid():
        change_workspace(blocked_extensions=" ".join(form.cleaned_data["blocked"].split()))
    else:
        context = {"form": form, "is_default": blocked == set(DEFAULT_BLOCKED_EXTENSIONS)}
        return render(request, "ingestion/settings_file_types.html", context)
    messages.success(request, "The file types are saved.")
    return redirect("settings-file-types")
