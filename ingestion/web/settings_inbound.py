"""The mail services that post to the Mailbox."""

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from core.errors import SparkError
from core.web.access import for_admins
from core.web.site import posted
from ingestion.mailbox.inbound import endpoints
from ingestion.mailbox.inbound.base import Service
from ingestion.mailbox.inbound.proof import PostPassword
from ingestion.mailbox.inbound.services import SERVICES
from ingestion.models import InboundEndpoint
from vaults.web.forms import SettingsAndSecret


def _service_or_404(name: str) -> Service:
    if name not in SERVICES:
        raise Http404
    return SERVICES[name]


@for_admins
@never_cache
@sensitive_post_parameters()
def set_up(request: HttpRequest, name: str) -> HttpResponse:
    service, row = _service_or_404(name), InboundEndpoint.objects.filter(pk=name).first()
    form = SettingsAndSecret(
        service.settings,
        service.secret,
        posted(request),
        values=row.config if row else {},
        has_secret=bool(row),
        skip_secrets=PostPassword.model_fields,  # SPARK makes it.
    )
    url = endpoints.url_of(service)
    context = {"service": service, "makes_password": service.secret is PostPassword, "url": url}
    renew = "renew" in request.POST and service.secret is PostPassword
    config = request.method == "POST" and form.settings.validated()
    if config and form.secret_is_fine(stored=bool(row)):
        try:
            given = endpoints.set_up(service, config.model_dump(), form.secret.given(), renew=renew)
        except SparkError as error:
            form.show_error(error)
        else:
            done = {"url": given, "holds_password": given != url}
            return render(request, "ingestion/settings_inbound_done.html", context | done)
    return render(request, "ingestion/settings_inbound.html", context | {"form": form, "row": row})


@for_admins
@require_POST
def turn_off(request: HttpRequest, name: str) -> HttpResponse:
    service = _service_or_404(name)
    endpoints.turn_off(service)
    messages.success(request, f"Posts from {service.label} are now refused.")
    return redirect("settings-mailbox")
