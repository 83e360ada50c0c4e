"""A connection's sending settings and test email, and the workspace's default sender."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from core.errors import SparkError
from core.web.access import for_admins, for_editors
from core.web.forms import SchemaForm
from core.web.site import posted
from outbound.email import connections
from outbound.email.transports.base import TRANSPORTS
from outbound.email.trying import send_test_email
from vaults.models import Connection
from vaults.web.connection import connection_or_404, show_findings


class SendingForm(SchemaForm):
    """An empty limit is the service's usual one, and 0 is none."""

    def __init__(self, connection: Connection, data: Any) -> None:
        super().__init__(connections.SendingSettings, data, values=connection.sending)
        for name, usual in connections.usual_values(connection).items():
            self.fields[name].widget.attrs["placeholder"] = str(usual)


class DefaultSenderForm(forms.Form):
    sender = forms.ModelChoiceField(
        Connection.objects.none(),
        label="Default sender",
        required=False,
        empty_label="None",
        help_text="Only a connection in a vault that is open to the whole workspace can be chosen.",
    )

    def __init__(self, data: Any) -> None:
        super().__init__(data, initial={"sender": connections.default_sender()})
        field: Any = self.fields["sender"]
        field.queryset = connections.possible_default_senders().order_by("name")


def _sender_or_404(request: HttpRequest, pk: int) -> Connection:
    connection = connection_or_404(request, pk)
    if connection.kind not in TRANSPORTS:
        raise Http404
    return connection


@for_editors
def sending(request: HttpRequest, pk: int) -> HttpResponse:
    connection = _sender_or_404(request, pk)
    form = SendingForm(connection, posted(request))
    if form.is_bound and form.validated():
        connections.set_sending(connection, form.given())
        messages.success(request, "The sending settings are saved.")
        return redirect("connection-detail", pk)
    context = {"connection": connection, "form": form}
    return render(request, "outbound/sending_settings.html", context)


@for_editors
@require_POST
def send_test(request: HttpRequest, pk: int) -> HttpResponse:
    connection = _sender_or_404(request, pk)
    try:
        sent = send_test_email(connection, request.POST.get("to", "").strip())
    except SparkError as error:
        messages.error(request, str(error))
        return redirect("connection-detail", pk)
    return show_findings(request, connection, "The test email is on its way", [sent])


@for_admins
def default_sender(request: HttpRequest) -> HttpResponse:
    form = DefaultSenderForm(posted(request))
    if form.is_valid():
        try:
            connections.set_default_sender(form.cleaned_data["sender"])
        except SparkError as error:
            form.add_error("sender", str(error))
        else:
            messages.success(request, "The default sender is saved.")
            return redirect("settings-sending")
    context = {"form": form, "any": connections.possible_default_senders().exists()}
    return render(request, "outbound/default_sender.html", context)
