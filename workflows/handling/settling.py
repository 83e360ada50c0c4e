"""What becomes of a run's emails and files when it ends."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from django.db.models import Q

from common.iterables import batched
from common.text import fingerprint
from core import prepared
from files.models import File
from records.models import SavedEmail
from workflows.handling.claims import Cause, State
from workflows.models import (
    THROUGH,
    Carries,
    Handling,
    HandlingQuerySet,
    Run,
    SetAside,
    Status,
    StepRun,
    moved_to,
)
from workflows.registry import ACTIONS
from workflows.table import Table

NOT_TAKEN = "No step took it, as today's version did not reach a step that saves its mail."
REASONS_KEPT = 3


class Claims:
    """A run's claims, to be found by what a row names."""

    def __init__(self, handlings: Sequence[Handling]) -> None:
        self.all = handlings
        self._by_email, self._by_file = defaultdict(list), defaultdict(list)
        for each in handlings:
            self._by_email[each.email_id].append(each)
            for pk in each.files:
                self._by_file[pk].append(each)

    def behind(self, email: int | None, files: list[int]) -> list[Handling]:
        if email:  # Several saves may each have taken some of its files.
            own = self._by_email.get(email, [])
            return [each for each in own if set(each.files) & set(files)] or own
        return [each for pk in files for each in self._by_file.get(pk, [])]


_DONE: dict[str, Any] = {"state": State.DONE, "cause": "", "reason": "", "failed_files": []}


def _running(run: int) -> HandlingQuerySet:
    return Handling.objects.filter(run=run, state=State.RUNNING)


def _not_taken_or_undone(run: int) -> HandlingQuerySet:
    return _running(run).filter(Q(started=False) | Q(cause=Cause.UNDONE))


def settle(run: Run, cause: str = Cause.FAILED, *, keeps_waiting: bool = False) -> None:
    """Call it in the transaction that ends the run.

    With `keeps_waiting`, what waits for a person is not stranded by another's failure.
    """
    if run.reprocessing and run.reprocessing.leaves_handlings:
        return
    if run.status in THROUGH and not prepared.exists(_not_taken_or_undone, run.pk):
        prepared.update(_running, run.pk, **moved_to(**_DONE))
        return
    running = _running(run.pk)
    stopped = not run.went_through
    why = run.error or "The run was cancelled."
    running.filter(started=False).move(
        State.ATTENTION, cause=cause, reason=why if stopped else NOT_TAKEN
    )
    running.filter(cause=Cause.UNDONE).move(State.ATTENTION)
    if run.status == Status.FAILED and run.trigger != "manual":
        _pass_on_from_failed_saves(run)
    if run.status not in THROUGH:
        items = Claims(list(running))
        stranded = set(_stranded(run, items)) if stopped else set()
        stranded -= _wholly_waiting(run, items) if stranded and keeps_waiting else set()
        set_aside = _set_aside(run, items)
        # A retry had only the files that were left, and the email's others are still done.
        for ids in batched((each.pk for each in stranded - set_aside.keys()), 900):
            rows = Handling.objects.filter(pk__in=ids)
            rows.move(State.ATTENTION, cause=cause, reason=why)
        for each, faults in set_aside.items():
            files = dict.fromkeys(pk for fault in faults for pk in fault.files)
            # The run's error is about the files that went on, unless it repeats such a reason.
            went_on = bool(files and set(each.files_left) - files.keys())
            stopped_too = went_on and not any(f.step.status == Status.FAILED for f in faults)
            reasons = [fault.reason for fault in faults] + [why] * (
                each in stranded and stopped_too
            )
            only_files = each not in stranded and all(fault.files for fault in faults)
            Handling.objects.filter(pk=each.pk).move(
                State.ATTENTION,
                cause=cause,
                reason=" ".join(list(dict.fromkeys(reasons))[:REASONS_KEPT]),
                failed_files=list(files) if only_files else each.failed_files,
            )
    running.move(**_DONE)


def _pass_on_from_failed_saves(run: Run) -> None:
    """No step has had what a save brought in before its server went away, so nobody need decide."""
    failed = run.steps.filter(status=Status.FAILED, ignored=False, row_count__gt=0)
    for save in failed.filter(action__in=[n for n, each in ACTIONS.items() if each.brings_in]):
        items = run.handlings.filter(state=State.RUNNING, step=save.key, turn=save.turn)
        if save.path != str(len(run.parsed.steps)) or run.parsed.steps[-1].on_success:
            items.move(State.WAITING)


def _stranded(run: Run, items: Claims) -> Sequence[Handling]:
    """Of a run that stopped, those that have not been through all their steps."""
    steps = run.parsed.steps
    last = max((n for n, step in enumerate(steps, 1) if not step.execute_if_error), default=0)
    final = run.steps.filter(path=last).first()
    if not (items.all and final) or steps[last - 1].on_success:
        return items.all
    if "failed_rows" not in final.result or final.carries != Carries.ITEMS:
        return [each for each in items.all if each.step != final.key]
    return _in_turns(final, items, after=final.done)


def _in_turns(loop: StepRun, items: Claims, after: float = math.inf) -> Sequence[Handling]:
    """Those of a loop's failed turns and of any `after` that number, with what they saved."""
    failed, turns, left = set(loop.result["failed_rows"]), set(), []
    for number, row in enumerate(Table(loop), 1):
        if number in failed or number > after:
            turns.add(str(number))
            for item in row.items:
                if not (behind := items.behind(item.record, item.all_files)):
                    return items.all
                left += behind
    inside = loop.run.steps.filter(path__startswith=f"{loop.path}.", row_count__gt=0)
    saves = {
        (key, turn)
        for path, key, turn in inside.values_list("path", "key", "turn")
        if path.removeprefix(f"{loop.path}.").partition(".")[0] in turns
    }
    return left + [each for each in items.all if (each.step, each.turn) in saves]


def _wholly_waiting(run: Run, items: Claims) -> set[Handling]:
    waiting = defaultdict[Handling, set[int]](set)
    for each in SetAside.objects.filter(step__run=run, waits=True):
        for item in items.behind(each.record, each.files):
            waiting[item].update(each.files or item.files_left)
    found = {item for item, files in waiting.items() if files >= set(item.files_left)}
    # One row of a file may wait while another has failed.
    loops = run.steps.filter(result__has_key="failed_rows", status=Status.FAILED, ignored=False)
    for loop in loops.filter(carries=Carries.ITEMS) if found else ():
        found.difference_update(_in_turns(loop, items))
    return found


def _set_aside(run: Run, items: Claims) -> dict[Handling, list[SetAside]]:
    found = defaultdict(list)
    looked_up = _looked_up(run) if run.partial else {}
    for fault in SetAside.objects.filter(step__run=run, waits=False).select_related("step"):
        behind: Sequence[Handling] = items.behind(fault.record, fault.files)
        lookup = looked_up.get((fault.record, None if fault.record else [*fault.files, 0][0]))
        if not (behind or lookup):
            behind, fault.files = items.all, [] if items.all else fault.files
        for each in behind or [_unclaimed(run, fault, lookup)]:
            found[each].append(fault)
    return found


def _looked_up(run: Run) -> dict[tuple[int | None, int | None], StepRun]:
    """By email, or else by file, the step that read it from the records."""
    actions = [name for name, action in ACTIONS.items() if action.looks_up]
    return {
        (row.record, file): step
        for step in run.steps.filter(action__in=actions)
        for row in Table(step)
        for file in ([None] if row.record else row.all_files)
    }


def _unclaimed(run: Run, fault: SetAside, lookup: StepRun | None) -> Handling:
    """For what no save or trigger brought in, such as a file that a step names."""
    email = SavedEmail.objects.filter(pk=fault.record or 0).only("fingerprint").first()
    file = None if email else File.objects.filter(pk__in=fault.files).first()
    item = email.fingerprint if email else file.identity if file else fingerprint(fault.title)
    return Handling.objects.update_or_create(
        workflow=run.workflow,
        step=lookup.key if lookup else "",
        item=item,
        defaults={
            "state": State.RUNNING,
            "run": run,
            "turn": lookup.turn if lookup else "",
            "started": True,
            "email": email,
            "file": file,
            "files": fault.files if file else [],
            "name": "" if email or file else fault.title,
        },
    )[0]
