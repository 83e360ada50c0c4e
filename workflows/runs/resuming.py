"""Resuming a run, and running it again. For its emails and files, both are a retry."""

from django.db import transaction
from django.utils import timezone

from common.errors import SparkError
from core.accounts.actor import Actor
from records.models import SavedEmail
from workflows.access import require_to_resume, require_to_run
from workflows.definitions.schema import RUN_WORKFLOW, Definition
from workflows.definitions.validation import TRIGGER
from workflows.definitions.versions import definition_of
from workflows.handling.claims import Cause, State
from workflows.handling.effects import repeat_warning
from workflows.handling.retrying import locked, start_of, start_runs
from workflows.models import (
    POLL,
    TRIGGER_PATH,
    Handling,
    HandlingQuerySet,
    Review,
    Run,
    Sending,
    Status,
    Workflow,
)
from workflows.registry import ACTIONS
from workflows.runs.control import audit_run, locked_run
from workflows.runs.starting import following, note_redone, start_workflow, wake_worker


def _items_of(run: Run) -> HandlingQuerySet:
    return Handling.objects.filter(run__in=run.with_continuations())


def _had_by(run: Run) -> HandlingQuerySet:
    """Those that it handed to its steps, and that are still there."""
    had = _items_of(run).filter(started=True, state=State.DONE)
    had = had.exclude(email__in=SavedEmail.objects.held_or_rejected())
    return had.exclude(email=None, file=None)


def _latest(run: Run, *, even_if_done: bool = False) -> Run:
    """The run itself or, if it was redone, the one that has the work now."""
    asked = locked_run(run)
    while run.redone_by and not run.handlings.left_undone().exists():
        run = locked_run(run.redone_by)
    settled = run.status == Status.SUCCEEDED and not (
        even_if_done or run.handlings.left_undone().exists()
    )
    if run != asked and (settled or not run.finished):
        raise SparkError(f"Run {asked.pk} was redone by run {run.pk}, so nothing is left to do.")
    return run


@transaction.atomic
def resume(run: Run, actor: Actor) -> Run:
    """Go on from the step that failed, in the version that it started with. Gives the run.

    If the workflow has been mended up to there, a retry in today's version takes its place.
    """
    require_to_resume(actor, run)
    asked, run = run, _latest(run)
    if run.emptied:
        raise SparkError(f"Records of run {run.pk} were deleted, so it cannot go on. Run it again.")
    if run.reprocessing and run.reprocessing.reprocess.undo_id:
        raise SparkError(f"Run {run.pk} is part of a reprocess that has been undone.")
    _refuse_held_or_rejected(run)
    if run.partial and run.workflow and run.handlings.left_undone().exists():
        audit_run("Resumed a run", run, actor)
        return _redo(run, run.workflow, actor, as_retry=True)
    if not run.can_resume:
        raise SparkError(f"Run {run.pk} has no failed or cancelled step to go on from.")
    audit_run("Resumed a run", run, actor)
    if run.workflow and (run != asked or _is_outdated(run, run.workflow)):
        return _redo(run, run.workflow, actor, as_retry=True)
    run.status, run.error, run.finished_at = Status.QUEUED, "", None
    run.round, run.stalls, run.woken_at = run.round + 1, 0, timezone.now()
    run.save()
    begun = run.handlings.filter(started=True).exclude(state=State.DONE)
    (run.handlings.left_undone() | begun).move(State.RUNNING, cause="", reason="")
    wake_worker(run)
    return run


def _refuse_held_or_rejected(run: Run) -> None:
    """An email may have been held or rejected since the run had it."""
    due = run.handlings.left_undone() | run.handlings.filter(step=TRIGGER)
    if (
        email := SavedEmail.objects.held_or_rejected()
        .filter(handlings__in=due)
        .defer("body")
        .first()
    ):
        why = "is held. Release it first" if email.held else "was rejected, so it cannot go on"
        raise SparkError(f"Email {email.pk} of run {run.pk} {why}.")


def _is_outdated(run: Run, workflow: Workflow) -> bool:
    """Whether going on as it was would fail again, or work on what no longer holds."""
    dismissed = run.handlings.filter(state=State.DISMISSED, started=True).exclude(step=TRIGGER)
    if dismissed.filter(email__rejected=True).exists():
        return True
    if not run.keeps_effects or run.dry_run:
        return False
    # Its tables hold them all, and a person has dismissed only some.
    if dismissed.exists() and run.handlings.left_undone().exists():
        return True
    retried = Run.objects.filter(follows=run, original__isnull=False)
    if run.decision and run.decision.state == Review.State.EXPIRED:
        return True
    if retried.exists() or run.handlings.filter(cause=Cause.UNDONE).exists():
        return True
    for step in run.steps.filter(status=Status.SUCCEEDED, action__in=ACTIONS):
        if (is_stale := ACTIONS[step.action].is_stale) and is_stale(step):
            return True
    failed = run.steps.filter(status=Status.FAILED, ignored=False)
    pinned = [("", run.parsed, workflow)]
    for step in failed.filter(action=RUN_WORKFLOW).exclude(result={}):
        inner = Workflow.objects.filter(pk=step.result["workflow"])
        old = Definition.model_validate(step.result["definition"])
        pinned += [(f"{step.path}.workflow.", old, each) for each in inner]
    paths = list(failed.values_list("path", flat=True))
    for under, old, now in pinned:
        places = [path.removeprefix(under) for path in paths if path.startswith(under)]
        reached = min((int(place.partition(".")[0]) for place in places), default=0)
        before, after = (each.as_data().get("steps", []) for each in (old, definition_of(now)))
        if before[:reached] != after[:reached]:
            return True
    return False


def can_run_again(run: Run) -> bool:
    if run.emptied and run.steps.filter(path=TRIGGER_PATH).exists():
        return False
    if run.reprocessing_id and not run.handlings.left_undone().exists():
        return False
    return run.finished and run.workflow_id is not None and run.trigger != POLL


def would_repeat(run: Run) -> str:
    """What running it again would do twice. A retry of what it left does nothing twice."""
    is_owed = run.status == Status.WAITING or run.handlings.left_undone().exists()
    if run.keeps_effects and is_owed:
        return ""
    return " ".join(filter(None, map(repeat_warning, run.with_continuations())))


class WouldRepeat(SparkError):
    pass


@transaction.atomic
def run_again(run: Run, actor: Actor, *, send_again: bool = False) -> Run:
    """A new run of today's version, on this one's input and on what it left needing attention."""
    run = _latest(run, even_if_done=send_again)
    if not (can_run_again(run) and run.workflow):
        raise SparkError(
            "Only a finished run of a workflow that still exists can be run again, "
            "and none whose email or file was deleted, or that a reprocess has finished."
        )
    _refuse_held_or_rejected(run)
    if not send_again and (warning := would_repeat(run)):
        raise WouldRepeat(f"{warning} To go ahead, set send_again.", field="send_again")
    audit_run("Ran a workflow again", run, actor)
    as_retry = not send_again and run.status != Status.SUCCEEDED
    return _redo(run, run.workflow, actor, as_retry=as_retry, send_again=send_again)


def _redo(
    run: Run, workflow: Workflow, actor: Actor, *, as_retry: bool, send_again: bool = False
) -> Run:
    require_to_run(actor, workflow, run.dry_run)
    due = run.handlings.left_undone()
    due |= _items_of(run).in_review() if run.status == Status.WAITING else due
    if left := locked(due | _had_by(run) if send_again else due):
        read_on = not (run.went_through or run.only_items)
        sending = Sending.AGAIN if send_again else ""
        return start_runs(left, actor, sending=sending, read_on=read_on)[0]
    if run.reprocessing_id:
        raise SparkError(f"Run {run.pk} is part of a reprocess. Reprocess its email or file again.")
    earlier = None if run.dry_run or run.status == Status.SUCCEEDED else run
    again = start_workflow(
        workflow,
        start=start_of(run),
        dry_run=run.dry_run,
        zone=run.zone,
        actor=actor,
        **following(earlier, as_retry=as_retry),
    )
    # What its trigger handed over goes along, so that it needs attention if this run fails.
    handed = _items_of(run).filter(step=TRIGGER, state__in=[State.DONE, State.DISMISSED])
    handed.move(State.RUNNING, run=again, cause="", reason="", failed_files=[])
    note_redone(run, again)
    return again
