"""A saved email's page, and held mail."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from django.contrib import messages
from django.http import FileResponse, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from common.errors import InvalidInput, SparkError
from core.accounts.actor import Actor
from core.web.access import for_editors, for_viewers
from core.web.middleware import back
from core.web.requests import Page, actor_of
from core.web.responses import as_download, sandboxed
from files.store import blobs
from formats.containers.encrypted_mail import encrypted_bodies
from formats.mime import Email, UnreadableEmail, parse, safe_name, split_message
from formats.mime.headers import header_text
from ingestion.email_html import clean_page
from ingestion.email_objects import open_original, with_files
from ingestion.sender_checks import review
from records.bodies import with_decrypted
from records.models import SavedEmail
from tables.web import listing
from workflows.handling import history
from workflows.handling.retrying import send_by_hand
from workflows.models import Run, Workflow
from workflows.web.runs import number_in

# Shows any message from its bytes.
#
# A page includes `ingestion/email_view.html` with `view=email_view(raw)` and `html_url`, the
# address of a view that returns `html_response(raw)`. It also loads `ingestion/email.css`.


LONGEST_TEXT = 200_000
MOST_HEADERS = 500
LONGEST_HEADER = 10_000


@dataclass(frozen=True)
class EmailView:
    email: Email
    text: str
    text_is_cut: bool
    is_encrypted: bool
    headers: list[tuple[str, str]]
    images_blocked: int


def email_view(raw: bytes, saved: int | None = None) -> EmailView:
    email = _parsed(raw, saved)
    fields, _ = split_message(raw)
    return EmailView(
        email=email,
        text=email.text[:LONGEST_TEXT],
        is_encrypted=any(part in email.parts for part in encrypted_bodies(email)),
        text_is_cut=len(email.text) > LONGEST_TEXT,
        headers=[
            (name.title(), header_text(value[:LONGEST_HEADER]))
            for name, value in fields[:MOST_HEADERS]
        ],
        images_blocked=clean_page(email).images_blocked if email.html else 0,
    )


def html_response(raw: bytes, saved: int | None = None) -> HttpResponse:
    """A response of its own, since a `srcdoc` frame would inherit the app's ban on styles."""
    return sandboxed(HttpResponse(clean_page(_parsed(raw, saved)).html))


def _parsed(raw: bytes, saved: int | None) -> Email:
    try:
        return with_decrypted(saved, parse(raw)) if saved else parse(raw)
    except UnreadableEmail as error:
        raise SparkError(str(error)) from None


def handled_context(
    actor: Actor, fingerprints: Collection[str], send_url: str, sendable: bool
) -> dict[str, Any]:
    handled = history.history_of(fingerprints, actor)
    offered = history.workflows_to_offer(handled) if sendable and actor.can_edit else []
    return {"handled": handled, "offered": offered, "send_url": send_url, "sendable": sendable}


def chosen_workflow(request: HttpRequest) -> Workflow:
    pk = number_in(request.POST.get("workflow", "")) or 0
    if found := Workflow.objects.filter(pk=pk).first():
        return found
    raise InvalidInput("Choose a workflow to send it to.")


def to_runs(runs: Sequence[Run]) -> HttpResponse:
    return redirect("run-detail", runs[0].pk) if len(runs) == 1 else redirect("run-list")


def _visible(request: HttpRequest, pk: int) -> SavedEmail:
    emails = SavedEmail.objects.visible_to(actor_of(request)).select_related("object", "vault")
    return get_object_or_404(with_files(emails).defer("body"), pk=pk)


@for_viewers
@require_safe
def email_detail(request: HttpRequest, pk: int) -> HttpResponse:
    email = _visible(request, pk)
    runs = Run.objects.visible_to(actor_of(request))
    context: dict[str, Any] = {
        "email": email,
        "parts": sorted(email.parts, key=lambda part: part.file is None),
        "run": runs.filter(pk=email.run_id).first() if email.run_id else None,
        "link": email.link if email.link.startswith(("https://", "http://")) else "",
        "html_url": reverse("email-html", args=[pk]),
    }
    sendable = not (email.is_held_or_rejected or email.waiting or email.vault.is_personal)
    send_url = reverse("email-send", args=[pk])
    context |= handled_context(actor_of(request), [email.fingerprint], send_url, sendable)
    try:
        context["view"] = email_view(blobs.read(email.original_id), pk)
    except SparkError as error:
        context |= {"problem": error, "text": email.body[:LONGEST_TEXT]}
    if request.headers.get("HX-Target") == "open-email":
        return render(request, "ingestion/email_pane.html", context)
    return render(request, "ingestion/email.html", listing(request, email.object) | context)


@for_viewers
@require_safe
def email_html(request: HttpRequest, pk: int) -> HttpResponse:
    return html_response(blobs.read(_visible(request, pk).original_id), pk)


@for_viewers
@require_safe
def email_original(request: HttpRequest, pk: int) -> FileResponse:
    email = _visible(request, pk)
    return as_download(open_original(email, actor_of(request)), safe_name(f"{email}.eml"))


@for_editors
@require_POST
def email_send(request: HttpRequest, pk: int) -> HttpResponse:
    email = _visible(request, pk)
    return to_runs(send_by_hand(email, chosen_workflow(request), actor_of(request)))


@for_viewers
@require_safe
def held_list(request: HttpRequest) -> HttpResponse:
    page: Page[SavedEmail] = Page(request, review.held_emails(actor_of(request)))
    return render(request, "ingestion/held.html", {"page": page})


@for_editors
@require_POST
def release(request: HttpRequest, pk: int) -> HttpResponse:
    return _decide(request, pk, review.release, "Released. Its workflows go on.")


@for_editors
@require_POST
def reject(request: HttpRequest, pk: int) -> HttpResponse:
    return _decide(request, pk, review.reject, "Rejected. No workflow will get it.")


def _decide(
    request: HttpRequest, pk: int, decision: Callable[[SavedEmail, Actor], None], done: str
) -> HttpResponse:
    actor = actor_of(request)
    decision(get_object_or_404(SavedEmail.objects.visible_to(actor), pk=pk), actor)
    messages.success(request, done)
    return back(request)
