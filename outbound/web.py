"""The pages for the delivery log, senders and notifications."""

from functools import partial
from typing import Any

from django import forms
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path
from django.views.decorators.http import require_POST

from common.errors import SparkError
from common.text import counted
from core.accounts.actor import Actor
from core.events import EVENT_KINDS
from core.web.access import for_admins, for_editors, for_viewers
from core.web.forms import SchemaForm
from core.web.middleware import back
from core.web.requests import Page, actor_of, posted
from outbound.email import connections, sent
from outbound.email.delivery_log import AFTER_RESTORE
from outbound.email.sent import send_test_email
from outbound.email.transport import TransportKind
from outbound.models import Notification, NotificationQuerySet, SentEmail, SentState, Subscription
from outbound.notifications import alerts, sending
from vaults.connections import default_sender
from vaults.models import Connection
from vaults.registry import connector_of
from vaults.web.connection import connection_or_404, show_findings
from workflows.definitions.notify import usable_webhooks
from workflows.web.runs import number_in


@for_viewers
def sent_list(request: HttpRequest) -> HttpResponse:
    state, text = request.GET.get("state", ""), request.GET.get("q", "")
    state = state if state in SentState.values else ""
    run = number_in(request.GET.get("run", ""))
    context = {
        "page": Page(request, sent.sent_for(actor_of(request), state, run, text)),
        "states": SentState.choices,
        "after_restore": AFTER_RESTORE,
        "state": state,
        "run": run,
        "text": text,
        "filtered": bool(state or text or run is not None),
    }
    return render(request, "outbound/sent.html", context)


def _entry(request: HttpRequest, pk: int) -> SentEmail:
    return get_object_or_404(sent.sent_for(actor_of(request)), pk=pk)


def _decide(request: HttpRequest, pk: int, decide: sent.Decision) -> HttpResponse:
    decide = partial(sent.decide_for_run, decide) if request.POST.get("all") else decide
    messages.success(request, decide(_entry(request, pk), actor_of(request)))
    return back(request)


@for_editors
@require_POST
def mark_delivered(request: HttpRequest, pk: int) -> HttpResponse:
    return _decide(request, pk, sent.mark_delivered)


@for_editors
@require_POST
def send_again(request: HttpRequest, pk: int) -> HttpResponse:
    return _decide(request, pk, sent.send_again)


class SendingForm(SchemaForm):
    """An empty limit is the service's usual one, and 0 is none."""

    def __init__(self, connection: Connection, data: Any) -> None:
        super().__init__(connections.SendingSettings, data, values=connection.sending)
        for name, usual in connections.usual_values(connection).items():
            self.fields[name].example = str(usual)


class DefaultSenderForm(forms.Form):
    sender = forms.ModelChoiceField(
        Connection.objects.none(),
        label="Default sender",
        required=False,
        empty_label="None",
        help_text="Only a connection in a vault that is open to the whole workspace can be chosen.",
    )

    def __init__(self, data: Any) -> None:
        super().__init__(data, initial={"sender": default_sender()})
        field: Any = self.fields["sender"]
        field.queryset = connections.possible_default_senders().order_by("name")


def _sender_or_404(request: HttpRequest, pk: int) -> Connection:
    connection = connection_or_404(request, pk)
    if connection.kind not in TransportKind.kinds():
        raise Http404
    return connection


@for_editors
def sending_page(request: HttpRequest, pk: int) -> HttpResponse:
    connection = _sender_or_404(request, pk)
    form = SendingForm(connection, posted(request))
    if form.is_bound and form.validated():
        connections.set_sending(connection, form.given(), actor_of(request))
        messages.success(request, "The sending settings are saved.")
        return redirect("connection-detail", pk)
    context = {"connection": connection, "form": form}
    return render(request, "outbound/sending_settings.html", context)


@for_editors
@require_POST
def send_test(request: HttpRequest, pk: int) -> HttpResponse:
    connection = _sender_or_404(request, pk)
    try:
        sent = send_test_email(connection, request.POST.get("to", "").strip(), actor_of(request))
    except SparkError as error:
        messages.error(request, str(error))
        return redirect("connection-detail", pk)
    return show_findings(request, connection, "The test email is on its way", [sent])


@for_admins
def default_sender_page(request: HttpRequest) -> HttpResponse:
    form = DefaultSenderForm(posted(request))
    if form.is_valid():
        try:
            connections.set_default_sender(form.cleaned_data["sender"], actor_of(request))
        except SparkError as error:
            form.add_error("sender", str(error))
        else:
            messages.success(request, "The default sender is saved.")
            return redirect("settings-sending")
    context = {"form": form, "any": connections.possible_default_senders().exists()}
    return render(request, "outbound/default_sender.html", context)


def _form(request: HttpRequest, actor: Actor) -> forms.Form:
    form = forms.Form(posted(request), label_suffix="")
    hooks = usable_webhooks(actor).order_by("name") if actor.can_edit else []
    ways = [
        ("", "Email to me"),
        *((each.name, f"{connector_of(each.kind).label}: {each.name}") for each in hooks),
    ]
    kinds = [(kind, each.label) for kind, each in EVENT_KINDS.items()]
    form.fields["kind"] = forms.ChoiceField(label="When", choices=kinds)
    form.fields["webhook"] = forms.ChoiceField(label="Send", choices=ways, required=False)
    return form


@for_viewers
def subscription_list(request: HttpRequest) -> HttpResponse:
    actor = actor_of(request)
    form = _form(request, actor)
    if form.is_valid():
        try:
            alerts.subscribe(actor, **form.cleaned_data)
            return redirect("subscription-list")
        except SparkError as error:
            form.add_error(error.field or None, str(error))
    found = Subscription.objects.visible_to(actor).select_related("user").order_by("pk")
    rows = [
        (each, EVENT_KINDS[each.kind].label if each.kind in EVENT_KINDS else each.kind)
        for each in found
    ]
    context = {"form": form, "subscriptions": rows, "can_email": default_sender() is not None}
    return render(request, "outbound/subscriptions.html", context)


@for_viewers
@require_POST
def subscription_end(request: HttpRequest, pk: int) -> HttpResponse:
    found = get_object_or_404(Subscription.objects.visible_to(actor_of(request)), pk=pk)
    alerts.unsubscribe(found, actor_of(request))
    return redirect("subscription-list")


def _visible(request: HttpRequest) -> NotificationQuerySet:
    return Notification.objects.visible_to(actor_of(request))


@for_viewers
def notification_list(request: HttpRequest) -> HttpResponse:
    found = _visible(request).order_by("-pk")
    undelivered = "undelivered" in request.GET
    page: Page[Notification] = Page(request, found.in_trouble() if undelivered else found)
    context = {"page": page, "undelivered": undelivered}
    return render(request, "outbound/notifications.html", context)


@for_viewers
@require_POST
def notification_retry(request: HttpRequest, pk: int) -> HttpResponse:
    sending.retry(get_object_or_404(_visible(request), pk=pk), actor_of(request))
    return redirect("notification-list")


@for_viewers
@require_POST
def notification_dismiss(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    chosen = _visible(request) if pk is None else _visible(request).filter(pk=pk)
    messages.success(
        request, f"Dismissed {counted(sending.dismiss(chosen, actor_of(request)), 'alert')}."
    )
    return redirect("notification-list")


urlpatterns = [
    path("sent/", sent_list, name="sent-list"),
    path("sent/<id:pk>/delivered/", mark_delivered, name="sent-delivered"),
    path("sent/<id:pk>/again/", send_again, name="sent-again"),
    path("settings/sending/", default_sender_page, name="settings-sending"),
    path("vaults/connections/<id:pk>/sending/", sending_page, name="connection-sending"),
    path("vaults/connections/<id:pk>/send-test/", send_test, name="connection-send-test"),
    path("settings/notifications/", subscription_list, name="subscription-list"),
    path(
        "settings/notifications/<id:pk>/end/",
        subscription_end,
        name="subscription-end",
    ),
    path(
        "settings/notifications/deliveries/",
        notification_list,
        name="notification-list",
    ),
    path(
        "settings/notifications/deliveries/dismiss/",
        notification_dismiss,
        name="notification-dismiss-all",
    ),
    path(
        "settings/notifications/deliveries/<id:pk>/dismiss/",
        notification_dismiss,
        name="notification-dismiss",
    ),
    path(
        "settings/notifications/deliveries/<id:pk>/retry/",
        notification_retry,
        name="notification-retry",
    ),
]
