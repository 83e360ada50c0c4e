"""What follows from a decision: a run that goes on from the step, or the end of the matter."""

from copy import copy
from datetime import datetime

from django.db import transaction
from django.db.models import Exists, OuterRef, Q
from django.db.models.functions import Coalesce
from django.utils import timezone

from core import prepared
from records.models import SavedEmail
from workflows.handling.claims import State
from workflows.handling.retrying import start_of
from workflows.models import CONTINUED, UNFINISHED, Review, ReviewQuerySet, Run
from workflows.reviews.events import announce_reminder
from workflows.reviews.standing import restate, restate_run
from workflows.runs.starting import following, hand_over, wake_worker

UNDECIDED = (Review.State.PENDING, Review.State.WAITING)
TOO_LATE = "Nobody approved it before its deadline."
# A run that goes on has every other field of the run that waited.
_BEGINS_ANEW = (
    *("id", "event", "redone_by", "status", "error", "partial", "emptied", "attempt", "round"),
    *("stalls", "progress_mark", "retry_at", "lease_until", "woken_at", "created_at"),
    *("started_at", "finished_at"),
)


def _due_by(time: datetime) -> ReviewQuerySet:
    due = ~Q(state__in=UNDECIDED) | Q(deadline__lte=time) | Q(remind_at__lte=time)
    return Review.objects.filter(due, settled=False)


def carry_on() -> None:
    """At each tick. It also makes up for a process that died after a decision."""
    if not prepared.exists(_due_by, now := timezone.now()):
        return
    unsettled = Review.objects.filter(settled=False)
    unsettled.waiting().filter(deadline__lte=now).close(Review.State.EXPIRED, TOO_LATE)
    _remind(unsettled.waiting().filter(remind_at__lte=now))
    for pk in list(_ready().order_by("rank", "pk").values_list("pk", flat=True)):
        settle(pk)


@transaction.atomic
def _remind(due: ReviewQuerySet) -> None:
    for step, run, every in set(due.values_list("step", "run", "remind_every")):
        if every and due.filter(step=step).update(remind_at=timezone.now() + every):
            announce_reminder(step, run)


def _ready() -> ReviewQuerySet:
    """The passes of a run take turns, so that each sees what the others have done."""
    first = OuterRef("first_pass")
    busy = Run.objects.filter(Q(pk=first) | Q(original=first), status__in=UNFINISHED)
    decided = Review.objects.filter(settled=False).exclude(state__in=UNDECIDED)
    free = decided.exclude(state__in=CONTINUED, email__in=SavedEmail.objects.held_or_rejected())
    return free.alias(first_pass=Coalesce("run__original", "run")).filter(~Exists(busy))


@transaction.atomic
def settle(pk: int) -> None:
    """Does nothing if it is not decided, is settled, or must wait for another run."""
    if not (run := Run.objects.filter(reviews=pk).first()):
        return
    first = Run.objects.select_for_update(no_key=True).filter(pk=run.original_id or run.pk)
    list(first.values("pk"))
    list(Review.objects.select_for_update(no_key=True).filter(pk=pk).values("pk"))
    if not (review := _ready().filter(pk=pk).first()):
        return
    review.settled = True
    if review.state in CONTINUED:
        review.continued_in = _go_on(run)
        review.handlings.all().in_review().move(
            State.RUNNING, run=review.continued_in, cause="", reason=""
        )
    review.save(update_fields=["settled", "continued_in"])
    restate(review.handlings.all())
    restate_run(run)
    if review.state in (Review.State.REJECTED, Review.State.WITHDRAWN):
        _revive_replaced(review)


def _go_on(waited: Run) -> Run:
    run, blank = copy(waited), Run()
    vars(run).pop("decision", None)
    for name in _BEGINS_ANEW:
        setattr(run, name, getattr(blank, name))
    for name, value in following(waited, as_retry=True).items():
        setattr(run, name, value)
    run.only_items = True
    run.save(force_insert=True)
    run.vaults.add(*waited.vaults.all())
    hand_over(run, start_of(waited))
    wake_worker(run)
    return run


def _revive_replaced(review: Review) -> None:
    """The file that took their place will not go on after all."""
    if review.taken_over:
        return
    for each in review.replaces.filter(state=Review.State.OBSOLETE).exclude(run__emptied=True):
        each.state, each.settled, each.note, each.replaced_by = "waiting", False, "", None
        each.caution = f"{review.name} had taken its place, and was then {review.state}."
        each.save()
        restate(each.handlings.all())
        restate_run(each.run)
