"""Starting, finding and undoing a reprocess. Pages, commands, the API and MCP all come here."""

from datetime import date
from typing import Any

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from common.errors import InvalidInput, NotAllowed, NotFound, SparkError
from common.schema import Schema
from core.accounts import audit
from core.accounts.actor import Actor
from core.models import Scope
from files.models import File
from records.models import DataObject, SavedEmail
from tables.data_objects import refuse_if_held
from tables.loading.row_changes import lines_in, places_of
from tables.models import Load, LoadChange
from upkeep.reprocessing.actions import REPROCESS, UNDO_REPROCESS, is_loaded_again
from upkeep.reprocessing.choice import Asked, Choice
from vaults import policy
from workflows.access import loads_elsewhere, require_to_manage, require_to_run, vaults_of
from workflows.definitions.editing import check_runnable
from workflows.handling.sources import sources_of
from workflows.models import UNFINISHED, Reprocess, ReprocessItem, Run, Status, Workflow
from workflows.registry import Action
from workflows.runs.starting import start_action

RECENT_ITEMS = 10


def takes_mail(workflow: Workflow) -> bool:
    return bool(sources_of(workflow.version.parsed))


def first_recent_day(workflow: Workflow, actor: Actor) -> date | None:
    """From when its last few emails and files came. None if it has had none."""
    had = workflow.handlings.visible_to(actor).filter(started=True).order_by("-pk")
    times = [
        email or file
        for email, file in had.values_list("email__received", "file__created_at")[:RECENT_ITEMS]
    ]
    loads = Load.objects.visible_to(actor).filter(run__workflow=workflow).order_by("-pk")
    known = [*filter(None, times)] or list(loads.values_list("arrived", flat=True)[:RECENT_ITEMS])
    return timezone.localdate(min(known)) if known else None


@transaction.atomic
def start(
    workflow: Workflow,
    choice: Choice,
    actor: Actor,
    *,
    dry_run: bool = False,
    send: bool = False,
    version: int | None = None,
) -> Reprocess:
    """With `version`, only if the workflow is still at the number that was previewed."""
    # So that it cannot gain a step that sends before the version is noted.
    list(Workflow.objects.filter(pk=workflow.pk).select_for_update(no_key=True).values("pk"))
    workflow = Workflow.objects.get(pk=workflow.pk)
    _require_to_start(workflow, actor, dry_run, send)
    check_runnable(workflow)
    if not takes_mail(workflow):
        raise SparkError(
            f"{workflow.name} takes no emails or files, so there is nothing to reprocess. "
            "It needs Save Emails, Read Records, or a trigger for mail or files."
        )
    if version not in (None, workflow.version.number):
        raise SparkError(
            f"{workflow.name} has been changed since that preview. Preview it again.",
            field="version",
        )
    _require_named(choice, actor)
    if not dry_run:
        _require_alone(workflow)
    run = _lead(REPROCESS, f"Reprocess {workflow.name}", actor, dry_run)
    run.vaults.add(*vaults_of(workflow))
    if not dry_run:
        sending = ", and sending" * send
        audit.record(actor, "Reprocessed", f"{workflow} ({choice}{sending}), in run {run.pk}")
    return Reprocess.objects.create(
        run=run,
        workflow=workflow,
        version=workflow.version,
        choice=choice.model_dump(mode="json", by_alias=True),
        send=send,
    )


def start_asked(workflow: Workflow, asked: Asked, actor: Actor) -> Reprocess:
    how = asked.model_dump(include={"dry_run", "send", "version"})
    choice = Choice(**{name: getattr(asked, name) for name in Choice.model_fields})
    return start(workflow, choice, actor, **how)


def _require_to_start(workflow: Workflow, actor: Actor, dry_run: bool, send: bool) -> None:
    """To replace a load is as much as to undo one."""
    if actor.is_limited:
        raise NotAllowed("A token with limits cannot reprocess. Use a token without limits.")
    require_to_run(actor, workflow, dry_run=dry_run or not send)
    if not dry_run:
        require_to_manage(actor, workflow)
        if loads_elsewhere(workflow.version.parsed):
            actor.require(Scope.SEND)


def _require_named(choice: Choice, actor: Actor) -> None:
    for noun, ids, rows in (
        ("email", choice.emails, SavedEmail.objects.visible_to(actor)),
        ("file", choice.files, File.objects.visible_to(actor)),
    ):
        known = rows.filter(pk__in=ids, vault__owner=None).values_list("pk", flat=True)
        for pk in sorted(set(ids) - set(known)):
            raise InvalidInput(f"There is no {noun} {pk} in a shared vault.", field=f"{noun}s")


def _require_alone(workflow: Workflow | None) -> None:
    applied = Reprocess.objects.filter(workflow=workflow, run__dry_run=False)
    if applied.filter(Q(run__status__in=UNFINISHED) | Q(undo__status__in=UNFINISHED)).exists():
        raise SparkError("A reprocess of this workflow is at work. Wait for it, or cancel its run.")


def _lead(action: Action[Schema], name: str, actor: Actor, dry_run: bool = False) -> Run:
    run = start_action(
        action, Schema(), dry_run=dry_run, actor=actor, on_worker=True, did_work=not dry_run
    )
    run.name = name[:200]
    run.save(update_fields=["name"])
    return run


def reprocesses_for(actor: Actor, workflow: int | None = None) -> QuerySet[Reprocess]:
    """Latest first, without previews."""
    found = Reprocess.objects.visible_to(actor).filter(run__dry_run=False)
    found = found if workflow is None else found.filter(workflow=workflow)
    return found.select_related("run__user", "undo", "workflow", "version").order_by("-pk")


def reprocess_numbered(number: int, actor: Actor) -> Reprocess:
    found = Reprocess.objects.visible_to(actor).select_related("run", "undo", "workflow", "version")
    if reprocess := found.filter(pk=number).first():
        return reprocess
    raise NotFound(f"There is no reprocess {number}. A preview is kept for a day.")


def can_undo(reprocess: Reprocess) -> bool:
    is_open = not reprocess.undo or reprocess.undo.status in (Status.FAILED, Status.CANCELLED)
    return reprocess.run.finished and not reprocess.run.dry_run and is_open


@transaction.atomic
def undo(reprocess: Reprocess, actor: Actor) -> Run:
    """Its loads leave, and those that they replaced come back. What it has sent stays sent."""
    runs = Run.objects.filter(Q(pk=reprocess.pk) | Q(reprocessing__reprocess=reprocess))
    vaults = set(runs.exclude(vaults=None).values_list("vaults", flat=True))
    policy.require(actor, Scope.MANAGE, *vaults, subject=reprocess)
    require_to_manage(actor, reprocess.workflow)
    written = LoadChange.objects.filter(item__reprocess=reprocess, in_database=True)
    if written.exclude(outcome=LoadChange.Outcome.SAME).exists():
        actor.require(Scope.SEND)
    list(Workflow.objects.filter(pk=reprocess.workflow_id or 0).select_for_update(no_key=True))
    _require_alone(reprocess.workflow)
    reprocess.refresh_from_db(from_queryset=Reprocess.objects.select_for_update(no_key=True))
    if not can_undo(reprocess):
        why = "is a preview, and changed nothing" if reprocess.run.dry_run else "is undone already"
        raise SparkError(f"{reprocess} {why}.")
    _require_latest(reprocess)
    _require_tables_to_agree(reprocess)
    _require_no_row_twice(reprocess)
    failed = Run.objects.filter(pk=reprocess.undo_id or 0)
    reprocess.undo = _lead(UNDO_REPROCESS, f"Undo reprocess {reprocess.pk}", actor)
    failed.update(redone_by=reprocess.undo)
    reprocess.undo.vaults.add(*vaults)
    reprocess.save(update_fields=["undo"])
    audit.record(actor, "Undid a reprocess", f"{reprocess} of {reprocess.workflow or 'a workflow'}")
    return reprocess.undo


def _require_latest(reprocess: Reprocess) -> None:
    own = reprocess.items.exclude(run=None)
    later = ReprocessItem.objects.filter(reprocess__in=Reprocess.objects.in_effect())
    later = later.filter(reprocess__gt=reprocess.pk).exclude(run=None)
    same = Q(email__in=own.values("email")) | Q(file__in=own.values("file"))
    alike = later.filter(same, reprocess__workflow=reprocess.workflow_id or 0)
    if item := alike.last() or later.filter(replaced__reprocess=reprocess).last():
        raise SparkError(f"{item.reprocess} has had some of the same mail since. Undo that first.")


def _require_tables_to_agree(reprocess: Reprocess) -> None:
    coming = Q(replaced_in__reprocess=reprocess, state=Load.State.UNDONE)
    touched = Load.objects.filter(coming | Q(reprocess=reprocess)).values("object")
    for table in DataObject.objects.filter(pk__in=touched).order_by("pk"):
        refuse_if_held(table)
        after = table.loads.filter(coming | Q(state=Load.State.LOADED)).exclude(reprocess=reprocess)
        keyed = after.exclude(mode="append").filter(replaces_all=False)
        if len(set(map(tuple, keyed.values_list("matched_on", flat=True)))) > 1:
            raise SparkError(
                f"{reprocess} changed the key of {table}, and later loads have the new one. "
                "Undo those loads first."
            )


def _require_no_row_twice(reprocess: Reprocess) -> None:
    """Rows that it took out may have been loaded since, by another step or workflow."""
    gone = Load.State.UNDONE, Load.State.EXPIRED
    others = Load.objects.exclude(reprocess=reprocess).exclude(state__in=gone)

    def since(table: Any, identity: Any, moment: Any) -> QuerySet[Load]:
        return others.filter(object=table, identity=identity, new_at__gt=moment)

    coming = Load.objects.filter(replaced_in__reprocess=reprocess, state=Load.State.UNDONE)
    doubted = Exists(since(OuterRef("object"), OuterRef("identity"), OuterRef("undone_at")))
    for old in coming.exclude(reprocess=reprocess).filter(doubted):
        if is_loaded_again(old, reprocess):
            continue
        for load in since(old.object, old.identity, old.undone_at):
            if places_of(lines_in(old)) & places_of(lines_in(load)):
                raise SparkError(
                    f"Load {load.pk} has rows that this would bring back, so they would count "
                    "twice. Undo that load first."
                )
