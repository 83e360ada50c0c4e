"""Mail that a notification may itself have caused. Emailing about it could go on without end."""

from collections.abc import Iterable

from django.db.models import Q

from core.models import Event
from outbound.email.loops import ECHOES, trigger_emails
from outbound.notifications.audience import EMAIL, Recipient
from records.models import Automation, SavedEmail
from tables.models import Load
from workflows.engine.outcomes import FAILED
from workflows.models import Run

SUBJECT_MARK = "[SPARK]"
ANY_ECHO = Q(automation__in=list(ECHOES))
# Narrower: what a Send Email step sent, here or elsewhere, may be a feed that matters.
RETURNED_ALERT = ANY_ECHO & (~Q(automation=Automation.OWN) | Q(subject__contains=SUBJECT_MARK))


def without_loops(audience: Iterable[Recipient], event: Event) -> list[Recipient]:
    """Webhooks stay, since a post does not come back as mail."""
    everyone = list(audience)
    if everyone and tells_only_of(RETURNED_ALERT if event.kind == FAILED else ANY_ECHO, event):
        return [each for each in everyone if each.channel != EMAIL]
    return everyone


def tells_only_of(mail: Q, event: Event) -> bool:
    emails = SavedEmail.objects.filter(_mail_behind(event))
    return emails.exists() and not emails.exclude(mail).exists()


def _mail_behind(event: Event) -> Q:
    """Its own email, or the mail that started its run and the mail that the run saved or took."""
    facts = event.payload
    if facts.get("email"):
        return Q(pk=facts["email"])
    if facts.get("load"):
        return Q(pk__in=Load.objects.filter(pk=facts["load"]).values("email"))
    run = Run.objects.filter(pk=facts.get("run", 0)).first()
    if not run:
        return Q(pk__in=[])
    handed = run.handlings.filter(started=True).values("email")
    return Q(pk__in=trigger_emails(run)) | Q(run_id=run.pk) | Q(pk__in=handed)
