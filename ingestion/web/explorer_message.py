"""One live message beside the list, and saving or retrying it."""

from typing import Any
from urllib.parse import urlencode

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from core.errors import SparkError
from core.web.access import for_editors
from core.web.middleware import toast
from core.web.site import user_of
from ingestion.exploring import saving, sending
from ingestion.exploring.opening import NoSuchMessage, Opened, open_message
from ingestion.models import Fate, Outcome
from ingestion.saving.save import Origin
from ingestion.sources.base import SOURCES
from ingestion.web.email_view import email_view, html_response
from ingestion.web.explorer import mailbox_of, where
from ingestion.web.handled import chosen_workflow, handled_context, to_runs
from records.models import Mailbox
from workflows.models import Run
from workflows.web.runs import number_in


def _context(request: HttpRequest) -> dict[str, Any]:
    context, id = where(request, mailbox_of(request)), request.GET.get("message", "")
    return context | {"id": id, "query": f"{context['place']}&{urlencode({'message': id})}"}


def _open(request: HttpRequest, context: dict[str, Any]) -> Opened:
    return open_message(user_of(request), context["mailbox"].name, context["folder"], context["id"])


def _targets(mailbox: Mailbox, opened: Opened) -> list[str]:
    """Where it could be saved. Where it has failed, Retry takes the place of Save."""
    own = Origin(mailbox, SOURCES[mailbox.kind]).own_name
    taken = {each.ledger.object.name for each in opened.outcomes if each.fate != Fate.LEFT_OUT}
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
            user_of(request),
            sending.fingerprints_of(opened, view.email),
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
    context, user = _context(request), user_of(request)
    if ledger := request.POST.get("retry", ""):
        runs = saving.retry(user, _failed_in(ledger, context))
    else:
        target = request.POST.get("data_object", "")
        name, folder = context["mailbox"].name, context["folder"]
        runs = [saving.save_chosen(user, name, folder, [context["id"]], target)]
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
    return to_runs(sending.send_message(user_of(request), *place, chosen_workflow(request)))


def _failed_in(ledger: str, context: dict[str, Any]) -> list[Outcome]:
    failed = Outcome.objects.filter(
        ledger=number_in(ledger) or 0,
        ledger__folder__mailbox=context["mailbox"],
        provider_id=context["id"],
        fate=Fate.FAILED,
    )
    return list(failed)


@for_editors
def progress(request: HttpRequest, pk: int) -> HttpResponse:
    run = get_object_or_404(Run.objects.visible_to(user_of(request)), pk=pk)
    response = render(request, "ingestion/explorer/saving.html", _context(request) | {"run": run})
    if not run.finished:
        return response
    headline = run.steps.values_list("result__headline", flat=True).first()
    if run.error or not headline:
        return toast(response, run.error or "The run was cancelled.", "danger")
    return toast(response, headline, "info")
