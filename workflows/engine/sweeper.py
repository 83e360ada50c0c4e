"""Makes up for dead workers and lost messages, and prunes idle runs."""

from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Count, Exists, OuterRef, Q, QuerySet, Sum
from django.utils import timezone

from core import prepared
from core.accounts.tokens import forget_old_answers
from core.background import calls_waiting
from core.events import forget_events
from core.models import Event
from workflows.engine.ending import OUTCOMES, end, tell_actions
from workflows.handling.claims import State
from workflows.models import UNFINISHED, Handling, Run, Status
from workflows.runs.starting import wake_worker

RUNS_A_SWEEP = 100
# Stalls with no progress between them. Its neighbours' fault may be the cause, until it is alone.
SUSPECT_AFTER = 2
DEATH_ALONE_COUNTS = 6
GIVE_UP_AFTER = 12
INTERRUPTED = "The command was stopped before it finished. Run it again to go on."
KEEPS_DYING = (
    "This run kept killing its worker without making progress, perhaps for lack of memory. "
    "SPARK's log may say why. Resume it once that is mended."
)


def _waiting(now: datetime) -> Q:
    return Q(status=Status.QUEUED, retry_at=None) & ~Q(lease_until__gt=now)


def _unanswered(now: datetime, long_ago: datetime) -> Q:
    return _waiting(now) & Q(woken_at__lt=long_ago)


def _stuck(now: datetime, long_ago: datetime, behind: list[str]) -> QuerySet[Run]:
    expired = Q(status=Status.RUNNING, lease_until__lt=now)
    unanswered = _unanswered(now, long_ago) & ~Q(queue__in=behind)
    retry_due = Q(status=Status.QUEUED, retry_at__lte=now)
    under_way = Run.objects.filter(status__in=[Status.QUEUED, Status.RUNNING])
    return under_way.filter(expired | unanswered | retry_due).order_by("woken_at")


def sweep() -> None:
    now = timezone.now()
    long_ago = now - timedelta(seconds=settings.LEASE_SECONDS)
    if not prepared.exists(_stuck, now, long_ago, list[str]()):
        return
    stuck = _stuck(now, long_ago, _only_behind(_waiting(now), _unanswered(now, long_ago)))
    if not stuck.exists():
        return
    with transaction.atomic():
        for run in stuck.select_for_update(skip_locked=True, no_key=True)[:RUNS_A_SWEEP]:
            _requeue(run, stalls=int(run.status == Status.RUNNING))


def _only_behind(waiting: Q, unanswered: Q) -> list[str]:
    """The queues that hold a message for each waiting run. More would only lengthen them."""
    late = Run.objects.filter(unanswered).exclude(queue="").values_list("queue", flat=True)
    return [
        queue
        for queue in late.distinct()
        if Run.objects.filter(waiting, queue=queue).count() <= calls_waiting(queue)
    ]


@transaction.atomic
def died_alone(run_id: int, attempt: int) -> None:
    lost = Run.objects.filter(pk=run_id, status=Status.RUNNING, attempt=attempt)
    if run := lost.select_for_update(no_key=True).first():
        _requeue(run, DEATH_ALONE_COUNTS)


def _requeue(run: Run, stalls: int) -> None:
    if stalls:
        mark = _progress_of(run)
        run.stalls = stalls + (run.stalls if mark == run.progress_mark else 0)
        run.progress_mark = mark
    if not run.queue:
        end(run, Status.FAILED, INTERRUPTED)
    elif run.stalls >= GIVE_UP_AFTER:
        end(run, Status.FAILED, KEEPS_DYING)
    else:
        run.status, run.woken_at = Status.QUEUED, timezone.now()
        run.retry_at = run.lease_until = None
        changed = ["status", "woken_at", "retry_at", "lease_until", "stalls", "progress_mark"]
        run.save(update_fields=changed)
        tell_actions(run)
        wake_worker(run)


def _progress_of(run: Run) -> str:
    totals = run.steps.aggregate(steps=Count("pk"), rows=Sum("row_count"), done=Sum("done"))
    return "{steps} {rows} {done}".format(**totals)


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
