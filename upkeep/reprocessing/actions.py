"""The runs that lead a reprocess and its undo. Each goes on after a crash from where it was."""

import time
from datetime import timedelta
from typing import Any

from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from common.errors import SparkError
from common.iterables import batched
from common.schema import Schema
from common.text import counted
from ingestion.saving.later_files import files_for
from outbound.databases.reprocessing import undo_write
from records.models import DataObject
from tables.data_objects import refuse_if_held
from tables.loading.loads import bring_back, withdraw
from tables.models import Load
from tables.storage.compaction import compact_later
from tables.storage.state import refresh
from upkeep.reprocessing import claims
from upkeep.reprocessing.choice import Choice
from upkeep.reprocessing.finding import UNSAVED, Finder, written_for
from workflows.definitions.validation import TRIGGER
from workflows.engine.ending import end
from workflows.engine.runner import execute
from workflows.engine.step import Step
from workflows.models import (
    UNFINISHED,
    Reprocess,
    ReprocessItem,
    Review,
    Run,
    Sending,
    Status,
    Workflow,
)
from workflows.registry import TRIGGERS, Action, Start
from workflows.runs.control import locked_run
from workflows.runs.starting import start_workflow

LONG_WORK_ITEMS = 200
# After so long it lets other runs have the worker.
TURN_SECONDS = 20
LOOK_AGAIN = timedelta(seconds=1)
EDITED = "The workflow has been changed or deleted since this began. Reprocess the rest anew."


def _reprocess(settings: Schema, step: Step) -> None:
    reprocess = step.run.reprocess
    if reprocess.undo_id:
        raise SparkError(f"{reprocess} has been undone, so it cannot go on.")
    if not step.record.result:
        _choose(reprocess, step)
    items = reprocess.items.order_by("pk")
    total, began = items.count(), time.monotonic()
    if total > LONG_WORK_ITEMS:
        step.make_way()
    due = items.filter(Q(run=None) | Q(run__status__in=UNFINISHED), left_out=False)
    ids = list(due.values_list("pk", flat=True))
    for done, pk in enumerate(ids, total - len(ids)):
        step.progress(done, total)
        if time.monotonic() - began > TURN_SECONDS:
            step.put_off(timezone.now())
        item = items.get(pk=pk)
        if run := item.run or _start(item, step):
            _see_through(run, step)
    step.progress(total, total)
    _finish(reprocess, step)


def _workflow_of(reprocess: Reprocess) -> Workflow:
    workflow = Workflow.objects.filter(pk=reprocess.workflow_id or 0).first()
    if not workflow or workflow.version.pk != reprocess.version_id:
        raise SparkError(EDITED)
    return workflow


def _choose(reprocess: Reprocess, step: Step) -> None:
    items = Finder(reprocess, _workflow_of(reprocess), step).items()
    vaults = {each.email.vault_id for each in items if each.email}
    vaults.update(pk for each in items if each.file for pk in each.file.vault_ids)
    with step.transaction():
        step.run.vaults.add(*vaults)
        for some in batched(items, 500):
            ReprocessItem.objects.bulk_create(some)
        step.report({"items": len(items)})


def _start(item: ReprocessItem, step: Step) -> Run | None:
    reprocess = item.reprocess
    if item.note == UNSAVED and not step.dry_run:
        _save_lacking_files(item, _workflow_of(reprocess), step)
    with step.transaction():
        workflow = _workflow_of(reprocess)
        had = claims.decide(item, workflow, Choice.model_validate(reprocess.choice).names_items)
        item.takes_over &= not step.dry_run
        if not item.left_out:
            item.run = _run_for(item, workflow, step)
            item.as_of = _when_it_ran(item)
            if item.takes_over:
                claims.take_over(item, had, item.run)
        item.save()
    return item.run


def _save_lacking_files(item: ReprocessItem, workflow: Workflow, step: Step) -> None:
    for claim, handling in zip(item.claims, item.handlings, strict=True):
        written = written_for(handling.step, workflow.version.parsed)
        files = files_for(written, handling, step.run, quiet=True)
        claim["files"] = claim["files"] if files is None else files
    item.note = ""


def _when_it_ran(item: ReprocessItem) -> Any:
    if not (earlier := item.earlier) or item.is_new:
        return item.arrived
    first = earlier.original or earlier
    return first.reprocessing.as_of if first.reprocessing else first.started_at or item.arrived


def _run_for(item: ReprocessItem, workflow: Workflow, step: Step) -> Run:
    start_for = TRIGGERS[workflow.trigger_type].start_for
    handed = next((each for each in item.handlings if each.step == TRIGGER), None)
    start = start_for(handed) if handed and start_for else Start()
    if item.earlier:
        start.variables.update(_given_in(item.earlier, workflow) | start.variables)
    run = start_workflow(
        workflow,
        start=start,
        dry_run=step.dry_run,
        zone=item.earlier.zone if item.earlier else "",
        actor=step.run.actor,
        wakes=False,
        reprocessing=item,
        sending="" if item.reprocess.send else Sending.NOTHING,
        did_work=not step.dry_run,
    )
    run.vaults.add(*([item.email.vault_id] if item.email else []))
    return run


def _given_in(earlier: Run, workflow: Workflow) -> dict[str, Any]:
    """Its variables, but for those that have another type or default today."""
    before = {each.name: (each.type, each.default) for each in earlier.parsed.variables}
    return {
        each.name: earlier.variables[each.name]
        for each in workflow.version.parsed.variables
        if each.name in earlier.variables and not earlier.emptied
        if before.get(each.name) == (each.type, each.default)
    }


def _see_through(run: Run, step: Step) -> None:
    """One after the other, so that each file's checks see those before it."""
    execute(run.pk)
    run.refresh_from_db()
    if not run.finished and run.retry_at and run.retry_at <= timezone.now():
        execute(run.pk)  # It had only moved to the queue for long runs.
        run.refresh_from_db()
    with step.transaction():
        step.run.vaults.add(*run.vaults.all())
    if not run.finished:
        step.put_off(timezone.now() + LOOK_AGAIN)


def _finish(reprocess: Reprocess, step: Step) -> None:
    runs = Run.objects.filter(reprocessing__reprocess=reprocess)
    with step.transaction():
        step.run.vaults.add(*set(runs.exclude(vaults=None).values_list("vaults", flat=True)))
        _compact(reprocess)
    step.log(f"{counted(runs.count(), 'item')} went through today's version.")
    failed = runs.filter(status__in=[Status.FAILED, Status.CANCELLED], follows=None, redone_by=None)
    if (count := failed.count()) and not step.dry_run:
        failures = f"{count:,} of them did not go through. The page of the reprocess says why."
        step.report(step.record.result, failures=failures)


def _compact(reprocess: Reprocess) -> None:
    touched = Load.objects.filter(Q(reprocess=reprocess) | Q(replaced_in__reprocess=reprocess))
    for table in DataObject.objects.filter(pk__in=touched.values("object")):
        compact_later(table)


def _undo(settings: Schema, step: Step) -> None:
    reprocess = step.run.undoes.get()
    items = reprocess.items.exclude(run=None).order_by("-pk")
    ids = list(items.values_list("pk", flat=True))
    if len(ids) > LONG_WORK_ITEMS:
        step.make_way()
    for done, pk in list(enumerate(ids, 1))[step.record.done :]:
        item = items.get(pk=pk)
        with step.transaction():
            _stop_runs_of(item)
            _put_back_loads(item)
            claims.give_back(item)
        for change in item.changes.filter(in_database=True).order_by("-pk"):
            undo_write(change, step)
        step.progress(done, len(ids))
    with step.transaction():
        _compact(reprocess)
    step.log(f"{reprocess} is undone.")


def _stop_runs_of(item: ReprocessItem) -> None:
    for run in item.runs.filter(status__in=UNFINISHED):
        if not locked_run(run).finished:
            end(run, Status.CANCELLED)
    waiting = Review.objects.filter(run__reprocessing=item, settled=False)
    waiting.close(Review.State.WITHDRAWN, f"{item.reprocess} was undone.", settled=True)
    Review.handlings.through.objects.filter(review__run__reprocessing=item).delete()
    item.runs.filter(status=Status.WAITING).update(status=Status.CANCELLED)


def _put_back_loads(item: ReprocessItem) -> None:
    made = Load.objects.in_force().filter(run__reprocessing=item)
    replaced = item.replaced.filter(state=Load.State.UNDONE).exclude(run__reprocessing=item)
    ids = {*made.values_list("object", flat=True), *replaced.values_list("object", flat=True)}
    for table in DataObject.objects.filter(pk__in=ids).order_by("pk"):
        refuse_if_held(table)
        for load in made.filter(object=table):
            withdraw(load, quiet=True)
        for old in replaced.filter(object=table).order_by("pk"):
            if not is_loaded_again(old, item.reprocess):
                bring_back(old)
        refresh(table)


def is_loaded_again(old: Load, reprocess: Reprocess) -> bool:
    """By an earlier attempt at this undo, or by a run since the reprocess."""
    since = Load.objects.filter(object=old.object_id, identity=old.identity, pk__gt=old.pk)
    return any(
        each.rank == old.rank or (old.slot in ("", each.slot) and each.slot)
        for each in since.exclude(reprocess=reprocess)
        if each.state == Load.State.LOADED
    )


def _link(run: Run) -> tuple[str, str, str] | None:
    if run.of_workflow:
        reprocess = run.reprocessing.reprocess if run.reprocessing else None
    else:
        reprocess = Reprocess.objects.filter(Q(run=run) | Q(undo=run)).first()
    if not reprocess:
        return None
    return "Part of", str(reprocess), reverse("reprocess-detail", args=[reprocess.pk])


REPROCESS = Action(
    name="reprocess",
    label="Reprocess",
    group="Data",
    description="Puts stored mail through today's version of a workflow.",
    settings=Schema,
    perform=_reprocess,
    # It may. So a restore stops it, and going on with it takes the send scope.
    sends=True,
    link=_link,
    in_workflows=False,
)
UNDO_REPROCESS = Action(
    name="undo_reprocess",
    label="Undo Reprocess",
    group="Data",
    description="Brings back the loads that a reprocess has replaced.",
    settings=Schema,
    perform=_undo,
    in_workflows=False,
)
