"""Uploading and labelling."""

from typing import Any

from django import forms
from django.contrib import messages
from django.core.files.uploadedfile import UploadedFile
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from core.errors import InvalidInput, SparkError
from core.text import counted
from core.web.access import for_editors
from core.web.middleware import back
from core.web.site import user_of
from files import uploads
from files.labels import create_label, label_files, labels_named, unlabel_files
from files.models import File, Label
from vaults.models import Vault

MOST_FILES = 100  # Django refuses more in one request.


class UploadForm(forms.Form):
    vault = forms.ModelChoiceField(
        Vault.objects.none(), empty_label=None, help_text="It decides who sees the files."
    )
    labels = forms.ModelMultipleChoiceField(
        Label.objects.all(), required=False, widget=forms.CheckboxSelectMultiple
    )

    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request.POST or None, initial={"vault": Vault.default()})
        field: Any = self.fields["vault"]
        field.queryset = Vault.objects.visible_to(user_of(request)).order_by("pk")


@for_editors
def upload(request: HttpRequest) -> HttpResponse:
    form = UploadForm(request)
    if form.is_valid():
        if not (sent := request.FILES.getlist("files")):
            raise InvalidInput("Choose at least one file.")
        stored = [each for each in sent if _store(request, each, **form.cleaned_data)]
        if stored:
            messages.success(request, f"Uploaded {counted(len(stored), 'file')}.")
        return redirect("file-list" if stored else "file-upload")
    return render(request, "files/upload.html", {"form": form, "most": MOST_FILES})


def _store(request: HttpRequest, sent: UploadedFile, vault: Vault, labels: list[Label]) -> bool:
    """One refused file does not hold back the others."""
    try:
        uploads.check_size(sent.size or 0, sent.name or "")
        uploads.upload(sent.name or "", sent.read(), vault, labels)
    except SparkError as error:
        messages.error(request, str(error))
        return False
    return True


@for_editors
@require_POST
def new_label(request: HttpRequest) -> HttpResponse:
    label = create_label(request.POST.get("name", ""))
    messages.success(request, f"The label {label} is ready to use.")
    return back(request)


@for_editors
@require_POST
def change_labels(request: HttpRequest) -> HttpResponse:
    ids = [each for each in request.POST.getlist("file") if each.isdecimal() and len(each) < 19]
    files = File.objects.visible_to(user_of(request)).filter(pk__in=ids)
    if not (count := files.count()):
        raise InvalidInput("Tick at least one file first.")
    name, these = request.POST.get("label", ""), counted(count, "file")
    if "remove" in request.POST:
        (label,) = labels_named([name])
        unlabel_files(files, label)
        messages.success(request, f"Took {label} off {these}.")
    else:
        label = create_label(name)
        label_files(files, label)
        messages.success(request, f"Put {label} on {these}.")
    return back(request)
