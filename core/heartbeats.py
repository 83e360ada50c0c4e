from datetime import timedelta

from django.utils import timezone

from core.models import Heartbeat

EVERY = timedelta(seconds=5)
SILENT_AFTER = timedelta(seconds=20)


def beat(*roles: str) -> None:
    beats = [Heartbeat(role=role, seen_at=timezone.now()) for role in roles]
    Heartbeat.objects.bulk_create(
        beats, update_conflicts=True, unique_fields=["role"], update_fields=["seen_at"]
    )


def alive() -> set[str]:
    recent = Heartbeat.objects.filter(seen_at__gt=timezone.now() - SILENT_AFTER)
    return set(recent.values_list("role", flat=True))


def forget() -> None:
    """Make every process show anew that it is alive."""
    Heartbeat.objects.all().delete()
