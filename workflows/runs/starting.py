"""Making runs."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from django.db import transaction
from django.utils import timezone

from common.errors import InvalidInput
from common.schema import Schema
from core import prepared
from core.accounts.actor import Actor
from core.background import wake
from core.inserting import insert
from core.models import Event, Workspace
from files.models import File
from workflows.access import require_to_run
from workflows.definitions.editing import check_runnable, note_use
from workflows.definitions.schema import Definition, StepDefinition, each_step
from workflows.definitions.validation import TRIGGER
from workflows.definitions.variables import Days, values_for
from workflows.definitions.versions import step_ids_for
from workflows.handling.claims import Claimant
from workflows.models import (
    DIRECT,
    TRIGGER_PATH,
    Carries,
    Handling,
    Queue,
    Run,
    Status,
    StepRun,
    Version,
    Workflow,
)
from workflows.registry import ACTIONS, TRIGGERS, Action, Item, Start
from workflows.table import Table

TRIAL = "trial"  # As a run's trigger: one of the dry runs that try a draft on earlier mail.


def wake_worker(run: Run) -> None:
    if run.queue:
        wake("workflows.execute", run.queue, run.pk)


def days_for(workflow: Workflow, zone: str = "", at: datetime | None = None) -> Days:
    now = at or timezone.now()
    today = now.astimezone(ZoneInfo(zone or Workspace.current().time_zone)).date()
    # In UTC, like the filters that it is meant for.
    return Days(today, (workflow.last_success_at or workflow.activated_at or now).date())


def _queue_for(steps: list[StepDefinition], dry_run: bool) -> Queue:
    if dry_run:
        return Queue.DRY_RUNS
    long = any(ACTIONS[step.action].queue == Queue.BACKFILLS for _, step in each_step(steps))
    return Queue.BACKFILLS if long else Queue.RUNS


@transaction.atomic
def start_workflow(
    workflow: Workflow,
    *,
    trigger: str = "manual",
    start: Start | None = None,
    event: Event | None = None,
    dry_run: bool = False,
    zone: str = "",
    schedules: Sequence[str] = (),
    actor: Actor,
    unsaved: Definition | None = None,
    wakes: bool = True,
    version: Version | None = None,
    **fields: Any,
) -> Run:
    """It has the access of the user who started it by hand, or else that of its last author.

    Give the latest `version` if it has been read already.
    """
    version, start = version or workflow.version, start or Start()
    definition = unsaved or version.parsed
    if fields.get("reprocessing"):
        fields["only_items"] = True
    run = Run(
        workflow=workflow,
        version=None if unsaved else version,
        name=workflow.name,
        definition=unsaved.as_data() if unsaved else version.definition,
        step_ids=step_ids_for(unsaved, workflow.pk) if unsaved else {},
        trigger=trigger,
        event=event,
        chain=event.cause.get("workflows", []) if event else [],
        callers=event.payload.get("holders", []) if event else start.callers,
        user=actor.user or version.author,
        token=actor.token,
        variables=start.variables,
        zone=zone,
        schedules=list(schedules),
        dry_run=dry_run,
        queue=_queue_for(definition.steps, dry_run),
        **fields,
    )
    insert([run])
    if not dry_run:
        note_use(workflow)
    hand_over(run, start)
    if wakes:
        wake_worker(run)
    return run


@transaction.atomic
def start_trial(definition: Definition, start: Start, actor: Actor) -> Run:
    """A dry run of a workflow that has not been made yet."""
    run = Run.objects.create(
        name=definition.name,
        definition=definition.as_data(),
        trigger=TRIAL,
        user=actor.user,
        token=actor.token,
        variables=start.variables,
        dry_run=True,
        queue=Queue.DRY_RUNS,
    )
    hand_over(run, start)
    wake_worker(run)
    return run


def close_like_its_files(run: Run, variables: Mapping[str, Any]) -> None:
    files = [value["file"] for value in variables.values() if isinstance(value, dict)]
    if files:
        found = prepared.fetch(lambda ids: File.objects.filter(pk__in=ids), files)
        run.vaults.add(*(pk for each in found for pk in each.vault_ids))


def hand_over(run: Run, start: Start) -> None:
    close_like_its_files(run, start.variables)
    if start.vault:
        run.vaults.add(start.vault)
    if start.columns:
        record = StepRun(
            run=run,
            path=TRIGGER_PATH,
            action="trigger",
            status=Status.SUCCEEDED,
            columns=start.columns,
            carries=Carries.ITEMS,
        )
        insert([record])
        Table(record).append(start.rows)


def trigger_claimant(version: Version, item: Item) -> Claimant:
    mailbox = item.email.mailbox if item.email else None
    return Claimant(version.workflow, version.parsed, TRIGGER, mailbox)


@transaction.atomic
def start_by_hand(
    workflow: Workflow, given: Mapping[str, str], actor: Actor, dry_run: bool = False
) -> Run:
    require_to_run(actor, workflow, dry_run)
    check_runnable(workflow)
    version = workflow.version
    start = start_from(given, version.parsed, workflow, actor)
    if dry_run or not start.item:
        return start_workflow(workflow, start=start, dry_run=dry_run, actor=actor, version=version)
    return start_for_item(workflow, start, start.item, actor)


def start_for_item(workflow: Workflow, start: Start, item: Item, actor: Actor) -> Run:
    """As asked, even if it is done. If it needs attention, this is its retry."""
    claimed = workflow.handlings.select_for_update(of=["self"]).filter(step=TRIGGER, item=item.key)
    stuck = claimed.filter(started=True).needing_attention().select_related("run").first()
    earlier = stuck.run if stuck else None
    run = start_workflow(workflow, start=start, actor=actor, **following(earlier, as_retry=True))
    if not claimed.filter(state=Handling.State.RUNNING).exists():
        trigger_claimant(workflow.version, item).claim([item], run, again=True)
    if earlier:
        note_redone(earlier, run)
    return run


def following(earlier: Run | None, *, as_retry: bool) -> dict[str, Any]:
    """For a run that takes over from `earlier`. With `as_retry`, it repeats no effect."""
    if not earlier:
        return {}
    # Each pass looks at the others, so none may be pruned.
    Run.objects.filter(pk=earlier.pk).update(did_work=True)
    original = earlier.original_id or earlier.pk
    fields = {"follows": earlier, "original_id": original if as_retry else None, "did_work": True}
    item = earlier.reprocessing
    return fields | ({"reprocessing": item} if item and not item.reprocess.undo_id else {})


def note_redone(earlier: Run, by: Run, *, wholly: bool = True, as_closed: bool = True) -> None:
    if as_closed:
        by.vaults.add(*earlier.vaults.all())
    Run.objects.filter(pk=by.pk).update(chain=earlier.chain)
    if wholly and not earlier.handlings.needing_attention().filter(started=True).exists():
        failed = Run.objects.filter(pk=earlier.pk, status__in=[Status.FAILED, Status.CANCELLED])
        failed.update(redone_by=by)


def start_from(
    given: Mapping[str, str], definition: Definition, workflow: Workflow, actor: Actor
) -> Start:
    """What a run gets from the variables that a person gave."""
    given = dict(given)
    trigger, start = TRIGGERS[definition.trigger_type], Start()
    if trigger.by_hand:
        if not given.get(trigger.subject):
            raise InvalidInput(
                f"{workflow.name} runs on one {trigger.subject}. Set that variable to its id.",
                field=trigger.subject,
            )
        start = trigger.by_hand(given.pop(trigger.subject), definition.trigger_settings, actor)
    chosen = [each for each in definition.variables if each.name in given]
    if len(chosen) < len(given):
        chosen = definition.variables  # So that the error lists them all.
    start.variables.update(values_for(chosen, given, days_for(workflow), actor))
    return start


def start_action(
    action: Action[Any],
    settings: Schema,
    *,
    dry_run: bool = False,
    actor: Actor,
    on_worker: bool = False,
    **fields: Any,
) -> Run:
    """One step, outside any workflow. Unless it goes to a worker, the caller executes it."""
    given = settings.model_dump(mode="json", exclude_defaults=True)
    steps = [StepDefinition(action=action.name, settings=given)]
    run = Run(
        name=action.label,
        definition=Definition(name=action.label, steps=steps).as_data(),
        trigger=DIRECT,
        user=actor.user,
        token=actor.token,
        dry_run=dry_run,
        queue=_queue_for(steps, dry_run) if on_worker else "",
        **fields,
    )
    insert([run])
    wake_worker(run)
    return run
