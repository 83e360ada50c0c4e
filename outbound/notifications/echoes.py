"""Mail that a notification may itself have caused. Telling of it could go on without end."""

from django.db.models import Q

from core.models import Event
from ingestion.models import Automation, SavedEmail
from workflows.models import Run

ECHOES = (Automation.OWN, Automation.BOUNCE, Automation.AUTO_REPLY)


def is_echo(event: Event) -> bool:
    email = event.payload.get("email")
    return bool(email) and SavedEmail.objects.filter(pk=email, automation__in=ECHOES).exists()


def had_only_echoes(run_id: int) -> bool:
    """Of the mail that started the run, and the mail that it saved."""
    run = Run.objects.filter(pk=run_id).select_related("event").first()
    started_by = run.event.payload.get("email", 0) if run and run.event else 0
    emails = SavedEmail.objects.filter(Q(run=run_id) | Q(pk=started_by))
    return emails.exists() and not emails.exclude(automation__in=ECHOES).exists()
