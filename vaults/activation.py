"""Activating a connector with the installation's own OAuth app."""

from collections.abc import Mapping
from typing import Any

from django.db import transaction

from core import audit
from vaults.connectors.base import CONNECTORS, App
from vaults.errors import ConnectionFault
from vaults.models import Connection, ConnectionState, ConnectorApp


def active_app(app: App) -> ConnectorApp:
    if row := ConnectorApp.objects.filter(name=app.name).first():
        return row
    raise ConnectionFault(
        f"The {app.label} connector is not activated. An admin can do that under "
        "Settings › Connectors."
    )


@transaction.atomic
def activate(app: App, config: Mapping[str, Any], secret: Mapping[str, Any]) -> None:
    """With no secret given, the stored one stays, if it is still for the same app and endpoints."""
    settings = app.config.model_validate(dict(config))
    row = ConnectorApp.objects.filter(name=app.name).first() or ConnectorApp(name=app.name)
    if row.config and not settings.same_account(app.config.model_validate(row.config)):
        row.sealed_secret = ""
        _sign_everyone_out(app, "The connector's app or endpoints changed. Sign in again.")
    if any(secret.values()) or not row.sealed_secret:
        row.secret = app.secret.model_validate(dict(secret)).model_dump()
    row.config = settings.model_dump(mode="json")
    action = "Activated a connector" if row._state.adding else "Changed a connector"
    row.save()
    audit.record(action, app.label)


@transaction.atomic
def deactivate(app: App) -> None:
    ConnectorApp.objects.filter(name=app.name).delete()
    _sign_everyone_out(app, "The connector was deactivated. Once it is active, sign in again.")
    audit.record("Deactivated a connector", app.label)


def _sign_everyone_out(app: App, why: str) -> None:
    # Or people's tokens would go to whichever endpoint an admin names next.
    kinds = [connector.name for connector in CONNECTORS.values() if connector.app == app]
    Connection.objects.filter(kind__in=kinds).update(
        sealed_secret="", state=ConnectionState.NEEDS_SIGN_IN, last_error=why
    )
