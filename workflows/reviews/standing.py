"""How emails, files and runs stand, given their reviews. Each is worked out anew from those."""

from collections.abc import Iterable, Sequence
from itertools import dropwhile, islice

from django.db.models import Q
from django.utils import timezone

from common.iterables import batched
from core import prepared
from core.background import wake_triggers
from files.models import File
from files.search import type_of
from workflows.definitions.schema import READERS, each_step
from workflows.handling.claims import State
from workflows.handling.settling import Claims
from workflows.models import (
    IN_REVIEW,
    STOPPED,
    THROUGH,
    UNFINISHED,
    Handling,
    Review,
    Run,
    Status,
)
from workflows.reviews.events import announce_waiting
from workflows.table import Row, Table

RUN_AGAIN = "It was run again, in run {}."
LEFT_UNREAD = (
    "{} is {}, so the later steps that read the files beside it have not run. "
    "Retry runs them without it."
)
UNDECIDED = "The rows that it waited with were deleted or run again. Retry it to go on."
BYSTANDER = "It waited to be added up with a file that was rejected. Retry goes on without that."


def open_reviews(run: Run, had: Sequence[Handling], *, cut_short: bool) -> None:
    """Call it as the run ends, once the items that it `had` are settled.

    The reviews of a run that was cut short stay unseen, until it is resumed.
    """
    if not prepared.exists(lambda pk: Review.objects.filter(workflow=pk), run.workflow_id or 0):
        return
    if not run.decision:
        _withdraw_earlier(run, had)
    claims, new = Claims(had), run.reviews.filter(settled=False, handlings=None)
    for review in new.prefetch_related("items") if not cut_short else ():
        behind = [claims.behind(each.record, each.files) for each in review.items.all()]
        review.handlings.add(*([each for some in behind for each in some] or had))
    if not cut_short and _open(run):
        announce_waiting(run)
    restate(had)
    wake_triggers()  # A decision may have waited for this run to end.


def _open(run: Run) -> int:
    pending, now = run.reviews.filter(state=Review.State.PENDING), timezone.now()
    for every in set(pending.exclude(remind_every=None).values_list("remind_every", flat=True)):
        assert every
        pending.filter(remind_every=every).update(remind_at=now + every)
    return pending.update(state=Review.State.WAITING)


def _withdraw_earlier(run: Run, had: Sequence[Handling]) -> None:
    """A retry has judged them anew. A decision that it met on the way has had its effect."""
    earlier = Review.objects.filter(run__in=run.passes).exclude(run=run)
    links = Review.handlings.through.objects.exclude(review__run=run)
    taken = [] if run.only_items else list(earlier.filter(handlings=None).values_list("pk"))
    for some in batched(had, 900):
        taken += links.filter(handling__in=some).values_list("review")
        links.filter(handling__in=some).delete()
    for ids in batched((pk for (pk,) in taken), 900):
        unsettled = Review.objects.filter(pk__in=ids, settled=False)
        undecided = unsettled.filter(state__in=[Review.State.PENDING, Review.State.WAITING])
        undecided.close(Review.State.WITHDRAWN, RUN_AGAIN.format(run.pk))
        beside = list(Handling.objects.filter(reviews__in=unsettled))
        unsettled.update(settled=True, taken_over=True, continued_in=run)
        restate(beside)


def restate(items: Iterable[Handling]) -> None:
    """Makes each wait for its open reviews. One that also failed stays failed."""
    for some in batched(items, 900):
        linked = Handling.objects.filter(pk__in=[each.pk for each in some], reviews__isnull=False)
        at_rest = linked.exclude(state__in=[State.RUNNING, State.WAITING])
        for item in at_rest.distinct().prefetch_related("reviews__items"):
            _restate(item, list(item.reviews.all()))


def _restate(item: Handling, reviews: list[Review]) -> None:
    row = Handling.objects.filter(pk=item.pk)
    unsettled = [each for each in reviews if not each.settled]
    stopped = [each for each in reviews if each.state in STOPPED and each.settled]
    # An item that was itself run again no longer has such a review.
    lapsed = [e for e in reviews if e.taken_over or e.state == Review.State.WITHDRAWN]
    if item.state == State.ATTENTION and item.cause not in IN_REVIEW:
        if item.failed_files and (unsettled or stopped):
            left = [pk for pk in item.failed_files if pk not in _files_of(stopped)]
            files = list(dict.fromkeys([*left, *_files_of(unsettled)]))
            row.update(failed_files=files or item.failed_files)
    elif unsettled:
        why = {"cause": unsettled[0].cause, "reason": unsettled[0].reason}
        row.move(State.ATTENTION, failed_files=_files_of(unsettled), **why)
    elif lapsed and item.state != State.DISMISSED:
        files = _files_of(lapsed) if all(each.file_id for each in lapsed) else []
        row.move(State.ATTENTION, cause=Handling.Cause.FAILED, reason=UNDECIDED, failed_files=files)
    elif stopped and item.state != State.DISMISSED and (unread := _left_unread(item, stopped)):
        reason = LEFT_UNREAD.format(stopped[0].name, stopped[0].state)
        row.move(State.ATTENTION, cause=Handling.Cause.FAILED, reason=reason, failed_files=unread)
    elif stopped and item.state != State.DISMISSED and (sound := _bystanders(item, stopped[0])):
        files = list(dict.fromkeys(pk for each in sound for pk in each.files))
        row.move(State.ATTENTION, cause=Handling.Cause.FAILED, reason=BYSTANDER, failed_files=files)
    elif stopped:
        why = {"cause": stopped[0].cause, "reason": outcome_of(stopped[0])}
        row.move(State.DISMISSED, failed_files=_files_of(stopped), **why)
    elif item.state == State.ATTENTION:
        row.move(State.DONE, cause="", reason="", failed_files=[])


def _left_unread(item: Handling, stopped: Sequence[Review]) -> list[int]:
    """Its other files, if a later step that reads them was waiting for the whole email."""
    if not ((gone := _files_of(stopped)) and any(map(_is_read_later, stopped))):
        return []
    inside = File.objects.inside(item.files)
    found = {*item.files, *inside} - {*gone, *inside.values()}
    names = File.objects.filter(pk__in=found).order_by("pk").values_list("pk", "name")
    return [pk for pk, name in names if type_of(name) != "image"]


def _bystanders(item: Handling, review: Review) -> list[Row]:
    """A row of each of its files that had no fault, and waited only to keep a total whole."""
    if review.file_id or review.email_id or not review.findings:
        return []
    faulty, claims = {row.identity for row in Table(review.findings)}, Claims([item])
    rows = (row for _, row in Table(review.rows).first_rows() if row.identity not in faulty)
    return [row for row in rows if claims.behind(row.record, row.files)]


def _is_read_later(review: Review) -> bool:
    steps = dropwhile(lambda e: e[0] != review.step.path, each_step(review.run.parsed.steps))
    return any(step.input and step.action in READERS for _, step in islice(steps, 1, None))


def _files_of(reviews: Sequence[Review]) -> list[int]:
    """Empty if any of them is about a whole email."""
    files = [item.files for each in reviews for item in each.items.all()]
    return list(dict.fromkeys(pk for some in files for pk in some)) if all(files) else []


def outcome_of(review: Review) -> str:
    """In words, for one that no longer waits."""
    if not review.decided_by:
        return review.note
    return f"{review.decided_by} {review.verb} it{': ' if review.note else '.'}{review.note}"


def follow_outcome(run: Run) -> None:
    """Each run that waited for this one takes on its outcome."""
    for earlier in prepared.fetch(
        lambda pk: Run.objects.filter(reviews__continued_in=pk).distinct(), run.pk
    ):
        restate_run(earlier)


def restate_run(run: Run) -> None:
    """One that failed by itself stays failed."""
    reviews = list(run.reviews.select_related("continued_in"))
    later = [each.continued_in for each in reviews if each.continued_in]
    failed = [each for each in later if not (each.status in THROUGH or each.status in UNFINISHED)]
    lost = [each for each in reviews if not each.continued_in and each.state != "obsolete"]
    now: dict[str, object] = {"error": "", "partial": False, "redone_by": None}
    if not all(each.settled for each in reviews) or any(map(_is_open, later)):
        now["status"] = Status.WAITING
    elif failed:
        error = f"Run {failed[0].pk}, which went on from this one, did not succeed."
        now = {"status": Status.FAILED, "error": error, "partial": True, "redone_by": failed[0]}
    elif lost or any(each.status == Status.REJECTED for each in later):
        now["status"] = Status.REJECTED
    else:
        now["status"] = Status.SUCCEEDED
    only_waited = Q(status__in=THROUGH) | Q(redone_by__in=later, error__startswith="Run ")
    if Run.objects.filter(only_waited, pk=run.pk).exclude(status=now["status"]).update(**now):
        follow_outcome(run)


def _is_open(run: Run) -> bool:
    return run.status in (*UNFINISHED, Status.WAITING)
