"""The page comes at once. Each part that needs the mail server is a request of its own."""

from typing import Any
from urllib.parse import urlencode

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render

from core.errors import SparkError
from core.web.access import for_editors
from core.web.forms import SchemaForm
from core.web.site import user_of
from ingestion.exploring.access import NoSuchMailbox, explorable, folders_of, mailboxes_of
from ingestion.exploring.searching import search
from ingestion.saving.filters import MailFilter
from ingestion.sources.base import SOURCES
from records.models import Mailbox

IN_THE_TOOLBAR = "subject_contains"
# What they mean to a save is not what they mean to a search.
HELP = {
    "file_name": "An attachment has such a name, with * and ? as wildcards.",
    "file_type": "An attachment has this extension, such as pdf or xlsx.",
    "received_in_the_last_n_days": "Each day is 24 hours, counted back from now.",
}


def mailbox_of(request: HttpRequest) -> Mailbox:
    try:
        return explorable(user_of(request), request.GET.get("mailbox", ""))
    except NoSuchMailbox:
        raise Http404 from None


def where(request: HttpRequest, mailbox: Mailbox) -> dict[str, Any]:
    place = {"mailbox": mailbox.name, "folder": request.GET.get("folder", "")}
    return {"mailbox": mailbox, "folder": place["folder"], "place": urlencode(place)}


def _filter_form(request: HttpRequest) -> SchemaForm:
    form = SchemaForm(MailFilter, request.GET)
    for name, text in HELP.items():
        form.fields[name].help_text = text
    return form


@for_editors
def explorer(request: HttpRequest) -> HttpResponse:
    mailboxes = mailboxes_of(user_of(request))
    if not (mailboxes or request.GET.get("mailbox")):
        return render(request, "ingestion/explorer/page.html")
    mailbox = mailbox_of(request) if request.GET.get("mailbox") else mailboxes[0]
    form = _filter_form(request)
    valid, given = form.validated() is not None, form.given()
    context = where(request, mailbox) | {
        "mailboxes": mailboxes,
        "has_folders": SOURCES[mailbox.kind].has_folders,
        "form": form,
        "other_fields": [field for field in form if field.name != IN_THE_TOOLBAR],
        "filters": urlencode(given),
        "other_filters": len(given.keys() - {IN_THE_TOOLBAR}),
        "valid": valid,
        "message_id": request.GET.get("message", ""),
    }
    return render(request, "ingestion/explorer/page.html", context)


@for_editors
def folders(request: HttpRequest) -> HttpResponse:
    mailbox = mailbox_of(request)
    try:
        found = folders_of(user_of(request), mailbox.name)
    except SparkError:  # The list of messages meets the same fault, and tells of it.
        return HttpResponse(status=204)
    context = where(request, mailbox) | {"folders": found}
    return render(request, "ingestion/explorer/folders.html", context)


@for_editors
def message_list(request: HttpRequest) -> HttpResponse:
    mailbox, form, after = mailbox_of(request), _filter_form(request), request.GET.get("after", "")
    context = where(request, mailbox) | {"filters": urlencode(form.given()), "after": after}
    try:
        if (mail_filter := form.validated()) is None:
            raise SparkError("A filter is not valid. Correct it under Filters.")
        context["found"] = search(
            user_of(request), mailbox.name, context["folder"], mail_filter, after=after
        )
    except SparkError as error:
        context["problem"] = error
    return render(request, "ingestion/explorer/messages.html", context)
