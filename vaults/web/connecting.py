"""Choosing a connector, and the form that connects, edits and reconnects any of them."""

from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.debug import sensitive_post_parameters

from core.errors import InvalidInput, SparkError
from core.web.access import for_editors
from core.web.leaving import leave_for
from core.web.site import posted, user_of
from vaults import connections, sign_in
from vaults.connectors.base import CONNECTORS, Connector, config_of
from vaults.models import Connection, ConnectorApp
from vaults.web.connection import connection_or_404, show_findings
from vaults.web.forms import NewConnectionForm, SettingsAndSecret


@for_editors
def choose(request: HttpRequest) -> HttpResponse:
    groups: dict[str, list[Connector]] = {}
    for connector in CONNECTORS.values():
        groups.setdefault(connector.group, []).append(connector)
    active = set(ConnectorApp.objects.values_list("name", flat=True))
    return render(request, "vaults/choose.html", {"groups": groups.items(), "active": active})


@for_editors
@sensitive_post_parameters()
def connect(request: HttpRequest, kind: str) -> HttpResponse:
    if kind not in CONNECTORS:
        raise Http404
    connector = CONNECTORS[kind]
    place = NewConnectionForm(user_of(request), posted(request), initial=request.GET.dict())
    form = _form(request, connector, None)
    if place.is_bound and (config := form.settings.validated()) and place.is_valid():
        name, vault = place.cleaned_data["name"], place.cleaned_data["vault"]
        try:
            draft = connections.new_draft(name, kind, vault, config.model_dump())
            if response := _sign_in(request, draft, form):
                return response
        except SparkError as error:
            if error.field == "name":
                place.add_error("name", str(error))
            else:
                form.show_error(error)
    return _page(request, connector, form, place=place)


@for_editors
@sensitive_post_parameters()
def edit(request: HttpRequest, pk: int) -> HttpResponse:
    stored = connection_or_404(request, pk)
    if stored.kind not in CONNECTORS:
        raise SparkError(f"The connector of {stored.name!r} is no longer installed.")
    connector = CONNECTORS[stored.kind]
    form = _form(request, connector, stored)
    if request.method == "POST" and (config := form.settings.validated()):
        try:
            draft = connections.draft(stored.name, stored.kind, stored.vault, config.model_dump())
            if response := _sign_in(request, draft, form):
                return response
        except SparkError as error:
            form.show_error(error)
    return _page(request, connector, form, connection=stored)


def _form(
    request: HttpRequest, connector: Connector, stored: Connection | None
) -> SettingsAndSecret:
    values, has_secret = (stored.config, bool(stored.sealed_secret)) if stored else ({}, False)
    form = SettingsAndSecret(
        connector.config, connector.secret, posted(request), values=values, has_secret=has_secret
    )
    for name, choice in connector.config.terminal_only.items():
        if values.get(name) != choice:
            field: Any = form.settings.fields[name]
            field.choices = [each for each in field.choices if each[0] != choice]
    return form


def _sign_in(
    request: HttpRequest, draft: Connection, form: SettingsAndSecret
) -> HttpResponse | None:
    """None if the secret that was typed has faults, which are then on the form."""
    config, app = config_of(draft), CONNECTORS[draft.kind].app
    if not draft.sealed_secret or "sign_in_again" in request.POST:
        if app and config.signs_in_by_browser:
            return leave_for(request, sign_in.begin(draft, user_of(request))[0], app.label)
        for name, choice in config.terminal_only.items():
            if getattr(config, name) == choice:
                raise InvalidInput("That way cannot sign in from here. Choose another.", field=name)
    if not config.signs_in_by_browser:
        if not form.secret_is_fine(stored=bool(draft.sealed_secret)):
            return None
        connections.give_secret(draft, form.secret.given())
    headline = "Saved and tested" if draft.pk else "Connected"
    return show_findings(request, draft, headline, connections.keep_if_it_works(draft))


def _page(
    request: HttpRequest, connector: Connector, form: SettingsAndSecret, **more: Any
) -> HttpResponse:
    app = connector.app
    inactive = app and not ConnectorApp.objects.filter(name=app.name).exists()
    context = {"connector": connector, "form": form, "inactive": inactive}
    return render(request, "vaults/connect.html", context | more)
