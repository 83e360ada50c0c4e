"""The Connectors page of Settings: the installation's own OAuth apps."""

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from core.web.access import for_admins
from core.web.site import posted
from vaults import activation, sign_in
from vaults.connectors.base import App, apps
from vaults.models import ConnectorApp
from vaults.web.forms import SettingsAndSecret


def _app_or_404(name: str) -> App:
    if name not in apps():
        raise Http404
    return apps()[name]


@for_admins
def connector_list(request: HttpRequest) -> HttpResponse:
    active = set(ConnectorApp.objects.values_list("name", flat=True))
    rows = [(app, app.name in active, sign_in.redirect_uri(app)) for app in apps().values()]
    return render(request, "vaults/connectors.html", {"rows": rows})


@for_admins
@sensitive_post_parameters()
def activate(request: HttpRequest, name: str) -> HttpResponse:
    app, row = _app_or_404(name), ConnectorApp.objects.filter(name=name).first()
    values = row.config if row else {}
    form = SettingsAndSecret(
        app.config, app.secret, posted(request), values=values, has_secret=bool(row)
    )
    if request.method == "POST" and (config := form.settings.validated()):
        same_app = bool(row) and config.same_account(app.config.model_validate(values))
        if row and not same_app and not form.secret.given() and any(row.secret_to_replace.values()):
            form.secret.show_problem("", "The app or its endpoints changed. Give its secret again.")
        elif form.secret_is_fine(stored=same_app):
            activation.activate(app, config.model_dump(), form.secret.given())
            messages.success(request, f"{app.label} is active. Connect an account under Vaults.")
            return redirect("settings-connectors")
    context = {"app": app, "active": row, "form": form, "redirect_uri": sign_in.redirect_uri(app)}
    return render(request, "vaults/connector.html", context)


@for_admins
@require_POST
def deactivate(request: HttpRequest, name: str) -> HttpResponse:
    app = _app_or_404(name)
    activation.deactivate(app)
    messages.success(request, f"{app.label} is no longer active.")
    return redirect("settings-connectors")
