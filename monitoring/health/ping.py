"""The outside ping, whose absence tells another system that SPARK is down."""

from django.db import transaction
from django.utils import timezone

from core import audit, http
from core.errors import SparkError
from monitoring.models import HealthCheck

LIMITS = http.Limits(max_bytes=http.MB, seconds=10)


def ping_host() -> str:
    """All that is ever shown of the address, since its path is usually a secret."""
    address = HealthCheck.current().secret_to_replace.get("address")
    return http.vetted_host(address, LIMITS) if address else ""


@transaction.atomic
def set_ping_address(address: str) -> None:
    """An empty one turns the ping off."""
    host = http.vetted_host(address, LIMITS) if address else "(none)"
    check = HealthCheck.current()
    check.sealed_secret, check.pinged_at, check.ping_error = "", None, ""
    if address:
        check.secret = {"address": address}
    check.save(update_fields=["sealed_secret", "pinged_at", "ping_error"])
    audit.record("Changed the outside ping", host)


def ping() -> None:
    try:
        if address := HealthCheck.current().secret.get("address"):
            http.fetch(address, LIMITS)
            HealthCheck.objects.update(pinged_at=timezone.now(), ping_error="")
    except SparkError as error:
        HealthCheck.objects.update(ping_error=str(error))
