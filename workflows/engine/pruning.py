from datetime import timedelta

from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from core.feed import forget_events
from core.models import Event
from core.tokens import forget_old_answers
from workflows.engine.outcomes import OUTCOMES
from workflows.handling.claims import State
from workflows.models import UNFINISHED, Handling, Run

IDLE_RUNS_KEPT = timedelta(days=7)
# A dry run's output tells of mail that was not saved.
DRY_RUNS_KEPT = timedelta(days=1)
RUNS_A_DELETE = 200


def prune() -> None:
    """Delete old runs that saved, loaded and sent nothing. What they handled stays known."""
    now = timezone.now()
    old = Q(finished_at__lt=now - IDLE_RUNS_KEPT) | Q(
        dry_run=True, finished_at__lt=now - DRY_RUNS_KEPT
    )
    owed = Handling.objects.filter(run=OuterRef("pk"), state__in=[State.ATTENTION, State.WAITING])
    idle = Run.objects.filter(old, ~Exists(owed), did_work=False).exclude(status__in=UNFINISHED)
    while ids := list(idle.values_list("pk", flat=True)[:RUNS_A_DELETE]):
        idle.filter(pk__in=ids).delete()
    told = Event.objects.filter(kind__in=OUTCOMES, announced=True)
    forget_events(told.filter(created_at__lt=now - IDLE_RUNS_KEPT))
    forget_old_answers()
