"""Starting runs for items: retrying them, sending one by hand, and starting those that wait."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from django.db import InterfaceError, OperationalError, transaction
from django.db.models import Q

from common.errors import SparkError
from common.iterables import batched
from common.text import counted
from core import prepared
from core.accounts import audit
from core.accounts.actor import Actor
from core.background import wake_triggers
from files.models import File
from records.models import SavedEmail
from vaults.models import Vault
from workflows.access import require_to_run
from workflows.definitions.schema import Definition, each_step
from workflows.definitions.validation import TRIGGER
from workflows.definitions.versions import definition_of
from workflows.handling.claims import REASONS, Cause, Claimant, State, take_over
from workflows.handling.effects import repeat_warning
from workflows.handling.restores import hold_if_in_doubt
from workflows.handling.sources import source_for, sources_of
from workflows.handling.totals import companions, give_back_files, is_retried_whole
from workflows.models import (
    TRIGGER_PATH,
    UNFINISHED,
    Handling,
    HandlingQuerySet,
    Run,
    Sending,
    Workflow,
    WorkflowState,
    moved_to,
)
from workflows.registry import ACTIONS, TRIGGERS, Item, Start
from workflows.runs.starting import following, note_redone, start_workflow
from workflows.table import Table

logger = logging.getLogger(__name__)

ITEMS_A_RUN = 1000
# Few, since their runs are made in one transaction, which holds SQLite's only write lock.
RUNS_AT_ONCE = 20
CLOSED = "Its workflow was last saved by someone who may not see it. Save it, and retry."
NOT_STARTED = "Its run could not be started. SPARK's log has the details."


def start_runs(
    items: Sequence[Handling], actor: Actor, *, sending: str = "", read_on: bool = False
) -> list[Run]:
    """Today's version, for items of one workflow and one earlier run, which the caller has locked.

    With `read_on`, the saves also look for new mail. For a total, that run's other items come too.
    """
    workflow, earlier = items[0].workflow, items[0].run
    if not workflow:
        raise SparkError("Its workflow has been deleted. Dismiss it.")
    definition = definition_of(workflow)
    as_retry = any(each.started for each in items) or bool(earlier and earlier.original_id)
    whole = bool(earlier and as_retry and is_retried_whole(earlier, items, definition))
    if earlier and whole:
        items = list(dict.fromkeys([*items, *locked(companions(earlier, definition, actor))]))
        give_back_files(items, earlier)
    sources, source_of = sources_of(definition), dict[Handling, str]()
    for each in items:
        if (key := source_for(each, sources)) is None:
            raise SparkError(
                f"{workflow} no longer has a trigger or a step that takes mail. "
                "Put one back, or dismiss this."
            )
        source_of |= dict.fromkeys(_as_taken(each, definition) if key == TRIGGER else [each], key)
    alone = [[each] for each, key in source_of.items() if key == TRIGGER]
    together = [each for each, key in source_of.items() if key != TRIGGER]
    if earlier and earlier.sending == Sending.NOTHING:
        sending = sending or earlier.sending
    runs: list[Run] = []
    apart = {} if read_on else _kept_apart(list(source_of), earlier, whole)
    by_vault = defaultdict(list)
    for each in together:
        by_vault[apart.get(each)].append(each)
    most = len(items) if whole else ITEMS_A_RUN
    for group in [*alone, *(g for own in by_vault.values() for g in batched(own, most))]:
        start = _start_for(group[0], workflow) if source_of[group[0]] == TRIGGER else None
        # New mail must not come into a run that sends nothing.
        reads_on = sending != Sending.NOTHING and (start or read_on or "" in source_of.values())
        run = start_workflow(
            workflow,
            trigger=_trigger_for(group[0], workflow, bool(start)),
            start=start or start_of(earlier),
            zone=earlier.zone if earlier else "",
            actor=actor,
            sending=sending,
            only_items=not reads_on,
            **following(earlier, as_retry=as_retry),
        )
        for key in {source_of[each] for each in group}:
            _give([each.pk for each in group if source_of[each] == key], key, run)
        for before in {each.run for each in group if each.run}:
            wholly = group[0].state != State.WAITING or group[0].cause == Cause.FAILED
            note_redone(before, run, wholly=wholly, as_closed=not apart)
        runs.append(run)
    return runs


def _kept_apart(items: list[Handling], earlier: Run | None, whole: bool) -> dict[Handling, Vault]:
    """Each with its vault, if one run would be left with no vault for what it makes.

    That follows a connection's move, when mail of the old vault is still to be handled. Empty
    if the retry needs more of the earlier run than these emails.
    """
    emails = {each: each.email_id for each in items if each.email_id and each.fingerprint}
    if len(emails) < len(items):
        return {}
    own = SavedEmail.objects.filter(pk__in=set(emails.values()))
    homes = dict(own.values_list("pk", "vault"))
    vaults = Vault.objects.in_bulk(set(homes.values()))
    met = {*vaults.values(), *(earlier.vaults.all() if earlier else ())}
    mixed = not whole and len({vault.is_open for vault in vaults.values()}) > 1
    if sum(not vault.is_open for vault in met) < 2 and not mixed:
        return {}
    if any(homes.keys() != {row.record} for row in start_of(earlier).rows):
        return {}
    return {each: vaults[homes[pk]] for each, pk in emails.items()}


def _as_taken(handling: Handling, definition: Definition) -> list[Handling]:
    """An email is split into its files, if the workflow's trigger now takes those one by one."""
    trigger = TRIGGERS[definition.trigger_type]
    if handling.file_id or not (trigger.items_in and handling.email):
        return [handling]
    settings = trigger.settings.model_validate(definition.trigger_settings)
    files = [i for i in trigger.items_in(settings, handling.email) if i.file in handling.files_left]
    shared = ["state", "run", "started", "email", "fingerprint", "mailbox"]
    kept = {name: getattr(handling, name) for name in shared}
    parts = [
        Handling.objects.update_or_create(
            workflow=handling.workflow,
            step=TRIGGER,
            item=each.key,
            defaults=kept | {"file_id": each.file, "files": list(each.files)},
        )[0]
        for each in files
    ]
    if parts:  # The email's own row stays, as the claim on its other files.
        Handling.objects.filter(pk=handling.pk).move(
            State.DONE, cause="", reason="", failed_files=[]
        )
    return parts or [handling]


def start_of(run: Run | None) -> Start:
    """What that run began with."""
    if not run:
        return Start()
    handed = Table(run.step_at(TRIGGER_PATH))
    return Start(run.variables, handed.columns, list(handed), callers=run.callers)


def _start_for(handling: Handling, workflow: Workflow) -> Start:
    start_for = TRIGGERS[workflow.trigger_type].start_for
    assert start_for
    start, earlier = start_for(handling), start_of(handling.run)
    return replace(start, variables=earlier.variables | start.variables, callers=earlier.callers)


def _trigger_for(handling: Handling, workflow: Workflow, by_trigger: bool) -> str:
    """One that only waited is no run by hand."""
    if handling.state != State.WAITING:
        return "manual"
    return workflow.trigger_type if by_trigger or not handling.run else handling.run.trigger


def _with_ids(ids: list[int]) -> HandlingQuerySet:
    return Handling.objects.filter(pk__in=ids)


def _give(ids: list[int], source: str, run: Run) -> None:
    inherited = prepared.fetch(
        lambda ids, step: _with_ids(ids).exclude(step=step).values_list("item", flat=True),
        ids,
        source,
    )
    if inherited:
        _merge_doubles(ids)
        earlier = Handling.objects.filter(workflow=run.workflow, step=source, item__in=inherited)
        earlier.exclude(pk__in=ids).delete()
        _with_ids(ids).exclude(step=source).update(step=source, turn="")
    given = {"run": run.pk, "started": source in ("", TRIGGER), "cause": "", "reason": ""}
    prepared.update(_with_ids, ids, **moved_to(State.RUNNING, **given))


def _merge_doubles(ids: list[int]) -> None:
    """One step now takes what several had, so it gets each item once, with all their files."""
    by_item = defaultdict(list)
    for each in _with_ids(ids).order_by("pk"):
        by_item[each.item].append(each)
    for first, *others in (rows for rows in by_item.values() if len(rows) > 1):
        first.files = sorted({pk for each in (first, *others) for pk in each.files})
        first.failed_files = []
        first.save(update_fields=["files", "failed_files"])
        _with_ids([each.pk for each in others]).delete()


def _in_groups(items: Sequence[Handling]) -> list[list[Handling]]:
    groups = defaultdict(list)
    for each in items:
        groups[each.workflow_id, each.run_id, each.started].append(each)
    return list(groups.values())


def _not_taken_by(runs: Sequence[Run], items: list[Handling]) -> list[Handling]:
    """A run that makes a total may have brought some of them along."""
    first = items[0].run
    alike = [run for run in runs if first and run.original_id == (first.original_id or first.pk)]
    taken = set(Handling.objects.filter(run__in=alike).values_list("pk", flat=True))
    return [each for each in items if each.pk not in taken]


def locked(items: HandlingQuerySet) -> list[Handling]:
    """Oldest first."""
    rows = Handling.objects.filter(pk__in=items.values("pk")).select_for_update(of=["self"])
    # Asked again under the lock, as someone else may have been quicker.
    ids = set(rows.values_list("pk", flat=True)) & set(items.values_list("pk", flat=True))
    if len(ids) <= prepared.LONGEST_LIST:
        return prepared.fetch(_in_order, [*ids])
    return [each for each in _in_order(items.values("pk")) if each.pk in ids]


def _in_order(ids: Iterable[Any]) -> HandlingQuerySet:
    rows = Handling.objects.filter(pk__in=ids).defer("email__body")
    related = rows.select_related("workflow", "run", "email", "mailbox__connection")
    return related.order_by("email__received", "email__sequence", "pk")


@transaction.atomic
def retry(items: HandlingQuerySet, actor: Actor) -> list[Run]:
    """Does what was left undone for these, in today's version, and nothing twice."""
    chosen = locked(items.visible_to(actor).needing_attention())
    free = [each for each in chosen if not (each.email and each.email.is_held_or_rejected)]
    if not free:
        raise SparkError(
            "Its email is held. Release or reject it first."
            if chosen
            else "That needs no attention any more. Someone may have dealt with it."
        )
    runs: list[Run] = []
    for asked in _in_groups(free):
        if not (group := _not_taken_by(runs, asked)):
            continue
        workflow, earlier = group[0].workflow, group[0].run
        if workflow:
            require_to_run(actor, workflow)
        if earlier and not earlier.finished:
            raise SparkError(f"Run {earlier.pk} is still at work. Retry this when it has ended.")
        unknown = earlier and group[0].started and not earlier.keeps_effects
        if earlier and unknown and (warning := repeat_warning(earlier)):
            raise SparkError(f"{warning} Resume that run, or run it again from its page.")
        runs += start_runs(group, actor)
        private = bool(earlier and earlier.vaults.exclude(owner=None).exists())
        audit.record(
            actor, "Retried", f"{counted(len(group), 'item')} of {workflow}", private=private
        )
    return runs


def redo_without_sending(items: HandlingQuerySet, actor: Actor) -> None:
    """Those that no step could take, or that steps would only send for, are left as they are."""
    free = items.exclude(email__in=SavedEmail.objects.held_or_rejected())
    for group in _in_groups(locked(free)):
        workflow = group[0].workflow
        steps = each_step(definition_of(workflow).steps if workflow else [])
        actions = [ACTIONS[step.action] for _, step in steps if step.action in ACTIONS]
        if not all(action.sends or action.brings_in for action in actions):
            with suppress(SparkError), transaction.atomic():
                start_runs(group, actor, sending=Sending.NOTHING)


@transaction.atomic
def send_by_hand(email: SavedEmail, workflow: Workflow, actor: Actor) -> list[Run]:
    """Hands an email to a workflow whatever its filters and its start, if it has not had it."""
    require_to_run(actor, workflow)
    if email.vault.is_personal:
        raise SparkError("Personal vaults are closed to workflows. Save it into a shared one.")
    if email.is_held_or_rejected or email.waiting:
        state = (
            "is held or was rejected"
            if email.is_held_or_rejected
            else "still lacks its attachments"
        )
        raise SparkError(f"That email {state}, so no workflow can have it yet.", field="email")
    take_over(email)
    had = workflow.handlings.filter(fingerprint=email.fingerprint)
    # One whose own copy is deleted, or closed to this person, is claimed anew with this copy.
    usable = had.exclude(email=None).visible_to(actor)
    had.filter(state=State.DISMISSED).exclude(pk__in=usable).delete()
    had = usable
    had.filter(state=State.DISMISSED).move(State.ATTENTION)
    if not had.needing_attention().exists():
        _claim_by_hand(email, workflow)
    had.needing_attention().filter(cause=Cause.HELD).update(email=email, files=_files_of(email))
    audit.record(actor, "Sent an email to a workflow", f"Email {email.pk} to {workflow}")
    return retry(had, actor)


def _files_of(email: SavedEmail) -> list[int]:
    return [pk for pk in email.attachments.values_list("file", flat=True) if pk]


def _claim_by_hand(email: SavedEmail, workflow: Workflow) -> None:
    definition = definition_of(workflow)
    stand_in = Handling(step="by hand", fingerprint=email.fingerprint, mailbox=email.mailbox)
    if not (key := source_for(stand_in, sources_of(definition))):
        raise SparkError(
            f"{workflow} has no trigger or step that takes mail. Choose another workflow.",
            field="workflow",
        )
    items = [Item(email.fingerprint, _files_of(email), email)]
    trigger = TRIGGERS[definition.trigger_type]
    if key == TRIGGER and trigger.items_in:
        items = trigger.items_in(
            trigger.settings.model_validate(definition.trigger_settings), email
        )
    claimant = Claimant(workflow, definition, key, email.mailbox)
    if not (claimed := claimant.claim(items, None)):
        raise SparkError(
            f"{workflow} has had that email already, or has it now."
            if items
            else f"That email has no file that {workflow} takes.",
            field="email",
        )
    workflow.handlings.filter(step=key, item__in=claimed).move(State.ATTENTION)


def retry_unlocked(email: SavedEmail, file: File) -> None:
    """A password or a key has opened the file, so each workflow that failed on it tries again."""
    around = [file.pk]
    while file.parent:
        around.append((file := file.parent).pk)
    failed = email.handlings.filter(state=State.ATTENTION, cause=Cause.FAILED)
    due = [
        each.pk
        for each in failed.exclude(workflow=None).select_related("run")
        # Of an older run, it is not known what it sent.
        if each.run and each.run.keeps_effects and set(around) & set(each.files_left)
    ]
    # The cause stays, which tells the new run that it redoes the failed one.
    if failed.filter(pk__in=due).move(State.WAITING, reason=""):
        wake_triggers()


def _ready() -> HandlingQuerySet:
    return (
        Handling.objects.filter(state=State.WAITING, workflow__isnull=False)
        .exclude(Q(workflow__state=WorkflowState.PAUSED) | Q(run__status__in=UNFINISHED))
        .order_by("pk")
    )


def start_waiting() -> None:
    """What Email Received has claimed, held mail that was let go, and what a key has opened."""
    while first := prepared.first(_ready):
        ready = _ready()
        most = RUNS_AT_ONCE if first.step == TRIGGER else ITEMS_A_RUN
        alike = ready.filter(step=first.step, run=first.run_id)
        with transaction.atomic():
            ids = list(alike.values_list("pk", flat=True)[:most])
            for group in _in_groups(locked(ready.filter(pk__in=ids))):
                _start_unattended(group)


def _start_unattended(items: list[Handling]) -> None:
    workflow, earlier = items[0].workflow, items[0].run
    assert workflow
    actor = earlier.actor if earlier and earlier.trigger == "manual" else workflow.version.actor
    rows = Handling.objects.filter(pk__in=[each.pk for each in items])
    rows.exclude(pk__in=rows.visible_to(actor)).move(
        State.ATTENTION, cause=Cause.FAILED, reason=CLOSED
    )
    # A hold may have come since, as from another workflow.
    held_back = rows.filter(email__in=SavedEmail.objects.held_or_rejected())
    held_back.filter(email__held=True).move(
        State.ATTENTION, cause=Cause.HELD, reason=REASONS[Cause.HELD]
    )
    held_back.filter(email__held=False).move(State.DISMISSED, cause=Cause.HELD)
    try:
        with transaction.atomic():
            if due := locked(rows.filter(state=State.WAITING)):
                for run in start_runs(due, actor):
                    hold_if_in_doubt(run)
    except (OperationalError, InterfaceError):
        raise
    except Exception as error:  # One workflow must not hold up every other's items.
        if not isinstance(error, SparkError):
            logger.exception("Workflow %s could not be started.", workflow.pk)
        why = str(error) if isinstance(error, SparkError) else NOT_STARTED
        rows.filter(state=State.WAITING).move(State.ATTENTION, cause=Cause.FAILED, reason=why)
