from django.conf import settings
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from core.errors import InvalidInput
from core.web.access import for_admins, for_editors
from core.web.site import user_of
from ingestion.mailbox import address, first_workflow
from ingestion.mailbox.inbound.services import SERVICES
from ingestion.mailbox.sample import send_sample
from ingestion.mailboxes import mail_connections
from ingestion.models import InboundEndpoint
from records.models import Mailbox
from vaults.models import Vault
from workflows.models import Workflow

CHANGES = {
    "on": (address.turn_on, "The Mailbox is on."),
    "off": (address.turn_off, "The Mailbox is off. What it has received is kept."),
    "rotate": (address.rotate, "The Mailbox has a new address. The old one is refused."),
}


def _open_mailbox(request: HttpRequest) -> Mailbox | None:
    mailbox = address.workspace_mailbox()
    return mailbox if mailbox.vault in Vault.objects.visible_to(user_of(request)) else None


@for_editors
def mailbox_page(request: HttpRequest) -> HttpResponse:
    if not (mailbox := _open_mailbox(request)):
        return render(request, "ingestion/settings_mailbox.html")
    endpoints = InboundEndpoint.objects.in_bulk()
    context = {
        "mailbox": mailbox,
        "address": address.address_of(mailbox),
        "is_local": settings.MAIL_DOMAIN.endswith("localhost"),
        "last_delivery": mailbox.deliveries.order_by("pk").last(),
        "workflow": Workflow.objects.filter(name=first_workflow.NAME).first(),
        "services": [(service, endpoints.get(name)) for name, service in SERVICES.items()],
    }
    return render(request, "ingestion/settings_mailbox.html", context)


@for_admins
@require_POST
def change(request: HttpRequest) -> HttpResponse:
    if (asked := request.POST.get("change", "")) not in CHANGES:
        raise InvalidInput("The Mailbox can be turned on or off, or given a new address.")
    act, said = CHANGES[asked]
    act()
    messages.success(request, said)
    return redirect("settings-mailbox")


@for_editors
@require_POST
def sample(request: HttpRequest) -> HttpResponse:
    if not _open_mailbox(request):
        raise PermissionDenied
    send_sample()
    messages.success(request, "A sample email is in the Mailbox, ready for a workflow to save.")
    return redirect("settings-mailbox")


@for_editors
@require_POST
def create_workflow(request: HttpRequest) -> HttpResponse:
    if not _open_mailbox(request):
        raise PermissionDenied
    return redirect("workflow-detail", first_workflow.create_workflow(user_of(request)).pk)


@for_editors
@require_POST
def create_workflow_for(request: HttpRequest, pk: int) -> HttpResponse:
    user = user_of(request)
    connection = get_object_or_404(mail_connections(user), pk=pk, vault__owner=None)
    return redirect("workflow-detail", first_workflow.create_workflow(user, connection.name).pk)
