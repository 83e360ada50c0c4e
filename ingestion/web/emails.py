"""A saved email, beside the list that it was opened from."""

from typing import Any

from django.http import FileResponse, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from core.errors import SparkError
from core.web.access import for_editors, for_viewers
from core.web.site import user_of
from core.web.untrusted import as_download
from files import blobs
from files.mime import safe_name
from ingestion.email_objects import open_original, with_files
from ingestion.web.email_view import LONGEST_TEXT, email_view, html_response
from ingestion.web.handled import chosen_workflow, handled_context, to_runs
from records.models import SavedEmail
from tables.web.listing import listing
from workflows.handling import history
from workflows.models import Run


def _visible(request: HttpRequest, pk: int) -> SavedEmail:
    emails = SavedEmail.objects.visible_to(user_of(request)).select_related("object__vault")
    return get_object_or_404(with_files(emails).defer("body"), pk=pk)


@for_viewers
@require_safe
def email_detail(request: HttpRequest, pk: int) -> HttpResponse:
    email = _visible(request, pk)
    runs = Run.objects.visible_to(user_of(request))
    context: dict[str, Any] = {
        "email": email,
        "parts": sorted(email.attachments.all(), key=lambda part: part.file is None),
        "run": runs.filter(pk=email.run_id).first() if email.run_id else None,
        "link": email.link if email.link.startswith(("https://", "http://")) else "",
        "html_url": reverse("email-html", args=[pk]),
    }
    sendable = not (email.is_withheld or email.waiting or email.object.vault.is_personal)
    send_url = reverse("email-send", args=[pk])
    context |= handled_context(user_of(request), [email.fingerprint], send_url, sendable)
    try:
        context["view"] = email_view(blobs.read(email.original_id))
    except SparkError as error:
        context |= {"problem": error, "text": email.body[:LONGEST_TEXT]}
    if request.headers.get("HX-Target") == "open-email":
        return render(request, "ingestion/email_pane.html", context)
    return render(request, "ingestion/email.html", listing(request, email.object) | context)


@for_viewers
@require_safe
def email_html(request: HttpRequest, pk: int) -> HttpResponse:
    return html_response(blobs.read(_visible(request, pk).original_id))


@for_viewers
@require_safe
def email_original(request: HttpRequest, pk: int) -> FileResponse:
    email = _visible(request, pk)
    return as_download(open_original(email), safe_name(f"{email}.eml"))


@for_editors
@require_POST
def email_send(request: HttpRequest, pk: int) -> HttpResponse:
    email = _visible(request, pk)
    return to_runs(history.send_to(email, chosen_workflow(request), user_of(request)))
