"""A result of several files must not lack one that has failed, or that a retry has left behind."""

import re
from collections.abc import Collection

from django.db.models import Max, Q

from common.errors import SparkError
from tables.combining.shares import is_stored
from workflows.engine.step import Step
from workflows.handling import effects
from workflows.handling.totals import TOGETHER, due_in_total, rejected_files
from workflows.models import Carries, Handling, Run, SetAside, Status, StepRun
from workflows.registry import ACTIONS
from workflows.table import Table, ids_in

_ONLY_SOME = (
    "It takes all the records together, and a retry has only those that failed. "
    "Dismiss them, and run the workflow again."
)


def has_emails(step: Step) -> bool:
    """Whether its input is the run's emails or files themselves, and not rows read from them."""
    first = next(step.origins(), None)
    return step.input.carries == Carries.ITEMS and bool(first and not first.source)


def stands_as_it_was(step: Step) -> bool:
    """For a step that may take its input's files together. It raises if one of them is missing.

    True if the step has nothing to do, since it has passed on its result of an earlier pass.
    """
    mixes_files = ACTIONS[step.definition.action].mixes_files
    if not (mixes_files and len(step.input)):
        return False
    stored = is_stored(step)
    if not mixes_files(step.definition.settings, stored or has_emails(step)):
        return False
    _require_none_failed(step, stored)
    _require_every_item(step)
    if not _has_only_some_records(step):
        return False
    if not (whole := step.earlier_passes.filter(status=Status.SUCCEEDED).first()):
        raise SparkError(_ONLY_SOME)
    step.pass_on(Table(whole))
    step.log(f"This is its result of run {whole.run_id}, which had all the records.")
    return True


def require_all_records(step: Step) -> None:
    """Its input stems from Read Records."""
    _require_none_failed(step, stored=True)
    if _has_only_some_records(step):
        raise SparkError(_ONLY_SOME)


def _since_it_began(run: Run) -> list[Run]:
    runs = [run]
    while decided := runs[-1].decision:  # It goes on from a run that waited.
        runs.append(decided.run)
    return runs


def _readers() -> list[str]:
    return [name for name, action in ACTIONS.items() if action.looks_up]


def _require_none_failed(step: Step, stored: bool) -> None:
    runs, record = _since_it_began(step.run), step.record
    earlier = StepRun.objects.filter(run__in=runs, pk__lt=record.pk, turn=record.turn)
    failed = SetAside.objects.filter(step__in=earlier, waits=False).order_by("pk")
    if not failed.exists():
        return
    if stored:  # What failed before that table was read is no part of it.
        read = earlier.filter(action__in=_readers(), passes_on=None)
        failed = failed.filter(step__gte=read.aggregate(last=Max("pk", default=0))["last"])
    # An email is still there if only a step beside this one has failed on it.
    present = {row.record for row in step.rows() if row.is_email} if has_emails(step) else ()
    if first := next((each for each in failed if each.record not in present), None):
        raise SparkError(
            f"It takes all the files together, and would lack {first.title}, which has failed. "
            "Mend or dismiss that, and retry the others."
        )


def require_whole_side(side: Step) -> None:
    """`side` has the earlier step's table as its input. Each row is matched with all of that."""
    _require_every_item(side)
    if first := _lacking_in(side):
        raise SparkError(
            f"The step that it matches with would lack {first.title}, which has failed. "
            "Mend or dismiss that, and retry the others."
        )
    if _has_only_some_records(side, side.input.made_by):
        raise SparkError(_ONLY_SOME)


def _lacking_in(side: Step) -> SetAside | None:
    """What failed on the way to that table, in this run or in one that it was taken over from."""
    run, paths = side.run, side.input.made_by
    failed = SetAside.objects.filter(step__run__in=run.passes, waits=False)
    if not (paths and failed.exists()):
        return None
    inside = Q(path__regex=rf"^({'|'.join(map(re.escape, paths))})\.(?!on_)")
    on_the_way = run.steps.filter(Q(path__in=paths) | inside)
    runs = {each.pk for each in _since_it_began(run)}
    places: set[tuple[int | None, str, str]] = set()
    for key, turn, taken_from in on_the_way.values_list("key", "turn", "passes_on__run"):
        places.update((each, key, turn) for each in {*runs, taken_from})
    emails, files = ids_in(list(side.origins()))
    for each in failed.select_related("step").order_by("pk"):
        # A step that sends passes on what it has failed on.
        is_there = files.issuperset(each.files) if each.files else each.record in emails
        if (each.step.run_id, each.step.key, each.step.turn) in places and not is_there:
            return each
    return None


def _require_every_item(step: Step) -> None:
    """Its input is taken as one table. From now on, a retry of any item brings them all."""
    run = step.run
    if step.input.carries != Carries.ITEMS or run.reprocessing_id or step.dry_run:
        return
    effects.record(step, dict.fromkeys(effects.parts_in(step), TOGETHER))
    if not run.original_id:
        return
    alike = due_in_total(run).filter(step__in=run.handlings.values("step"))
    # The mail of two limited vaults never meets in one run.
    own_vault = Q(email=None) | Q(email__vault__in=run.vaults.all())
    behind = alike.filter(own_vault).exclude(run__in=_since_it_began(run))
    if first := behind.order_by("pk").first() or _with_only_some_files(run):
        what = f"email {first.email_id}" if first.email_id else f"file {first.file_id}"
        raise SparkError(
            f"It takes all the files together, and would lack {what}, which this retry has left "
            "behind. Release or dismiss that if it is held, and retry again to take them all."
        )


def _with_only_some_files(run: Run) -> Handling | None:
    """An email comes with just its failed files if the settings did not show the total."""
    partly = run.handlings.filter(state=Handling.State.RUNNING).exclude(failed_files=[]).first()
    return partly if partly and not (run.decision or rejected_files(run)) else None


def _has_only_some_records(step: Step, among: Collection[str] = ()) -> bool:
    """In a retry, Read Records hands over just those that failed. `among` are steps' paths."""
    run = step.run
    if not (run.only_items and run.original_id and step.input.carries == Carries.ITEMS):
        return False
    at_first = StepRun.objects.filter(run=run.original_id)
    return any(
        at_first.filter(key=each.key, turn=each.turn, row_count__gt=each.row_count).exists()
        for each in run.steps.filter(action__in=_readers(), carries=Carries.ITEMS)
        if not among or each.path in among
    )
