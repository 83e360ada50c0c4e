from datetime import timedelta

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from workflows.engine.wake import wake_worker
from workflows.models import Run, Status, StepRun

WAKES_A_SWEEP = 100
INTERRUPTED = "The command was stopped before it finished. Run it again to go on."


def sweep() -> None:
    """Requeue the runs that lost their worker, and call again for those that lost their message."""
    now = timezone.now()
    long_ago = now - timedelta(seconds=settings.LEASE_SECONDS)
    expired = Q(status=Status.RUNNING, lease_until__lt=now)
    unanswered = Q(status=Status.QUEUED, woken_at__lt=long_ago)
    stuck = Run.objects.filter(expired | unanswered)
    for run in stuck.order_by("woken_at")[:WAKES_A_SWEEP]:
        still_stuck = stuck.filter(pk=run.pk)
        if run.queue:
            if still_stuck.update(status=Status.QUEUED, woken_at=now):
                wake_worker(run)
        elif still_stuck.update(status=Status.FAILED, error=INTERRUPTED, finished_at=now):
            StepRun.objects.filter(run=run, status=Status.RUNNING).update(status=Status.FAILED)
