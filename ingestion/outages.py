"""Backs off from a mail server that keeps failing."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from core.text import fingerprint
from ingestion.models import Outage
from vaults.errors import SignInNeeded, Unreachable
from vaults.models import Connection

# In seconds, after each failure in a row. The last repeats.
WAITS = [0, 30, 60, 120, 300]


def _login_of(connection: Connection) -> str:
    return fingerprint(connection.config, connection.sealed_secret)


def is_current(outage: Outage) -> bool:
    """New settings deserve a try at once."""
    return outage.login == _login_of(outage.connection)


def outage_of(connection: Connection) -> Outage | None:
    outage = Outage.objects.filter(connection=connection).select_related("connection").first()
    return outage if outage and is_current(outage) else None


def backing_off(connection: Connection) -> Outage | None:
    outage = outage_of(connection)
    return outage if outage and outage.retry_at > timezone.now() else None


def end_outage(connection: Connection) -> None:
    outage = Outage.objects.filter(connection=connection.pk or 0)
    if outage.exists():  # Asking takes no write lock.
        outage.delete()


@contextmanager
def outage_recorded(connection: Connection) -> Iterator[None]:
    try:
        yield
    except (Unreachable, SignInNeeded) as fault:
        _count(connection, fault)
        raise


@transaction.atomic
def _count(connection: Connection, fault: Unreachable | SignInNeeded) -> None:
    if not Connection.objects.select_for_update(no_key=True).filter(pk=connection.pk).first():
        return
    earlier, now = outage_of(connection), timezone.now()
    failures = earlier.failures if earlier else 0
    details = {
        "login": _login_of(connection),
        "failures": failures + 1,
        "error": str(fault),
        "refused": isinstance(fault, SignInNeeded),
        "failed_at": now,
        "retry_at": now + timedelta(seconds=WAITS[min(failures, len(WAITS) - 1)]),
    }
    Outage.objects.update_or_create(connection=connection, defaults=details)
