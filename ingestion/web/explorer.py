"""The Explorer. The page comes at once, and each part that needs the mail server follows."""

from typing import Any
from urllib.parse import urlencode

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from common.errors import SparkError
from core.web.access import for_editors
from core.web.forms import SchemaForm
from core.web.middleware import toast
from core.web.requests import actor_of
from ingestion.explorer import saving
from ingestion.explorer.messages import (
    NoSuchMailbox,
    NoSuchMessage,
    Opened,
    explorable,
    folders_of,
    mailboxes_of,
    open_message,
)
from ingestion.explorer.search import search
from ingestion.mailboxes import source_of
from ingestion.models import Outcome, OutcomeState
from ingestion.saving.filters import MailFilter
from ingestion.saving.save import Origin
from ingestion.web.emails import (
    chosen_workflow,
    email_view,
    handled_context,
    html_response,
    to_runs,
)
from records.models import Mailbox
from workflows.models import Run
from workflows.web.runs import number_in

IN_THE_TOOLBAR = "subject_contains"
# What they mean to a save is not what they mean to a search.
HELP = {
    "file_name": "An attachment has such a name, with * and ? as wildcards.",
    "file_type": "An attachment has this extension, such as pdf or xlsx.",
    "received_in_the_last_n_days": "Each day is 24 hours, counted back from now.",
}


def mailbox_of(request: HttpRequest) -> Mailbox:
    try:
        return explorable(actor_of(request), request.GET.get("mailbox", ""))
    except NoSuchMailbox:
        raise Http404 from None


def where(request: HttpRequest, mailbox: Mailbox) -> dict[str, Any]:
    place = {"mailbox": mailbox.name, "folder": request.GET.get("folder", "")}
    return {"mailbox": mailbox, "folder": place["folder"], "place": urlencode(place)}


def _filter_form(request: HttpRequest) -> SchemaForm:
    form = SchemaForm(MailFilter, request.GET)
    for name, text in HELP.items():
        form.fields[name].help = text
    return form


def _as_query(form: SchemaForm) -> dict[str, str]:
    return {each.name: each.text for each in form if each.in_use}


@for_editors
def explorer(request: HttpRequest) -> HttpResponse:
    mailboxes = mailboxes_of(actor_of(request))
    if not (mailboxes or request.GET.get("mailbox")):
        return render(request, "ingestion/explorer/page.html")
    mailbox = mailbox_of(request) if request.GET.get("mailbox") else mailboxes[0]
    form = _filter_form(request)
    valid, given = form.validated() is not None, _as_query(form)
    context = where(request, mailbox) | {
        "mailboxes": mailboxes,
        "has_folders": source_of(mailbox).has_folders,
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
        found = folders_of(actor_of(request), mailbox.name)
    except SparkError:  # The list of messages meets the same fault, and tells of it.
        return HttpResponse(status=204)
    context = where(request, mailbox) | {"folders": found}
    return render(request, "ingestion/explorer/folders.html", context)


@for_editors
def message_list(request: HttpRequest) -> HttpResponse:
    mailbox, form, after = mailbox_of(request), _filter_form(request), request.GET.get("after", "")
    context = where(request, mailbox) | {"filters": urlencode(_as_query(form)), "after": after}
    try:
        if (mail_filter := form.validated()) is None:
            raise SparkError("A filter is not valid. Correct it under Filters.")
        context["found"] = search(
            actor_of(request), mailbox.name, context["folder"], mail_filter, after=after
        )
    except SparkError as error:
        context["problem"] = error
    return render(request, "ingestion/explorer/messages.html", context)


def _context(request: HttpRequest) -> dict[str, Any]:
    context, id = where(request, mailbox_of(request)), request.GET.get("message", "")
    return context | {"id": id, "query": f"{context['place']}&{urlencode({'message': id})}"}


def _open(request: HttpRequest, context: dict[str, Any]) -> Opened:
    return open_message(
        actor_of(request), context["mailbox"].name, context["folder"], context["id"]
    )


def _targets(mailbox: Mailbox, opened: Opened) -> list[str]:
    """Where it could be saved. Where it has failed, Retry takes the place of Save."""
    own = Origin(mailbox, source_of(mailbox)).own_name
    taken = {
        each.ledger.object.name for each in opened.outcomes if each.fate != OutcomeState.LEFT_OUT
    }
    return [name for name in dict.fromkeys([*opened.data_objects, own]) if name not in taken]


@for_editors
def message(request: HttpRequest) -> HttpResponse:
    context = _context(request)
    mailbox = context["mailbox"]
    try:
        opened = context["opened"] = _open(request, context)
        context["targets"] = _targets(mailbox, opened)
        context["html_url"] = f"{reverse('explorer-html')}?{context['query']}"
        view = context["view"] = email_view(opened.raw())
        context["parts"] = [part for part in view.email.parts if not part.shown_in_text]
        context["unsaved"] = not any(each.email_id for each in opened.outcomes)
        context |= handled_context(
            actor_of(request),
            saving.fingerprints_of(opened, view.email),
            f"{reverse('explorer-send')}?{context['query']}",
            sendable=not mailbox.vault.is_personal,
        )
    except SparkError as error:
        context["problem"] = error
    return render(request, "ingestion/explorer/message.html", context)


@for_editors
def message_html(request: HttpRequest) -> HttpResponse:
    try:
        return html_response(_open(request, _context(request)).raw())
    except NoSuchMessage:
        raise Http404 from None


@for_editors
@require_POST
def save(request: HttpRequest) -> HttpResponse:
    context, actor = _context(request), actor_of(request)
    if ledger := request.POST.get("retry", ""):
        runs = saving.retry(actor, _failed_in(ledger, context))
    else:
        target = request.POST.get("data_object", "")
        name, folder = context["mailbox"].name, context["folder"]
        runs = [saving.save_chosen(actor, name, folder, [context["id"]], target)]
    if not runs:
        raise SparkError(
            "It is no longer listed as failed. Open it again to see what became of it."
        )
    return render(request, "ingestion/explorer/saving.html", context | {"run": runs[0]})


@for_editors
@require_POST
def send(request: HttpRequest) -> HttpResponse:
    context = _context(request)
    place = context["mailbox"].name, context["folder"], context["id"]
    return to_runs(saving.send_message(actor_of(request), *place, chosen_workflow(request)))


def _failed_in(ledger: str, context: dict[str, Any]) -> list[Outcome]:
    failed = Outcome.objects.filter(
        ledger=number_in(ledger) or 0,
        ledger__folder__mailbox=context["mailbox"],
        provider_id=context["id"],
        fate=OutcomeState.FAILED,
    )
    return list(failed)


@for_editors
def progress(request: HttpRequest, pk: int) -> HttpResponse:
    run = get_object_or_404(Run.objects.visible_to(actor_of(request)), pk=pk)
    response = render(request, "ingestion/explorer/saving.html", _context(request) | {"run": run})
    if not run.finished:
        return response
    headline = run.steps.values_list("result__headline", flat=True).first()
    if run.error or not headline:
        return toast(response, run.error or "The run was cancelled.", "danger")
    return toast(response, headline, "info")
