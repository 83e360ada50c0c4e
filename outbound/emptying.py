"""What the delivery log and the list of copies lose when a run's records are deleted."""

from outbound.models import Copy, SentEmail
from workflows.emptying import StillNeeded, before_emptying, wholly_emptied
from workflows.models import Run


def _keep_while_uncertain(run: Run, **signal: object) -> None:
    if SentEmail.objects.filter(run=run, kept__isnull=False).exists():
        raise StillNeeded(
            f"Run {run.pk} may have sent it on, and keeps that message. Decide about it under Sent."
        )


def _empty(run: Run, **signal: object) -> None:
    """That something went, to whom and when, stays."""
    SentEmail.objects.filter(run=run).update(subject="(deleted)", reply="")
    Copy.objects.filter(run=run).update(path="(deleted)")


def register_emptying() -> None:
    before_emptying.connect(_keep_while_uncertain)
    wholly_emptied.connect(_empty)
