"""Saving, activating, pausing and deleting workflows."""

from copy import deepcopy
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.db.models import Min, Q, TextField
from django.db.models.functions import Cast
from django.utils import timezone

from common.errors import InvalidInput, SparkError, listed
from core import prepared
from core.accounts import audit
from core.accounts.actor import Actor
from core.background import wake_triggers
from core.inserting import insert
from core.models import Event
from vaults import policy
from vaults.models import Connection, Vault
from workflows.access import called_by, require_to_manage, vaults_named
from workflows.definitions.schema import (
    RUN_WORKFLOW,
    Definition,
    StepDefinition,
    each_step,
    tidy_name,
)
from workflows.definitions.validation import (
    TRIGGER,
    Problem,
    normalised,
    problems_of,
    references_of,
    unset_variables,
)
from workflows.definitions.versions import definition_of, latest_versions, naming, step_ids_for
from workflows.handling.sources import sources_of
from workflows.models import (
    RESTORED,
    UNFINISHED,
    Handling,
    Review,
    Run,
    Version,
    Workflow,
    WorkflowState,
    midnight,
)
from workflows.references import CONNECTION, MAILBOX, SENDER, WORKFLOW, Ref, shared_connection
from workflows.registry import ACTIONS, TRIGGERS
from workflows.reviews.events import announce_changed_approvals

REMADE_WITHIN = timedelta(days=7)
# A provider may list mail this long after it arrived.
LISTING_LAG = timedelta(minutes=5)


class EditConflict(SparkError):
    pass


def create_workflow(definition: Definition, actor: Actor) -> Workflow:
    try:
        return save_workflow(definition, actor, based_on=0)
    except EditConflict:
        raise _name_taken(definition.name) from None


@transaction.atomic
def save_workflow(
    definition: Definition,
    actor: Actor,
    *,
    workflow: Workflow | None = None,
    based_on: int | None = None,
    check_callers: bool = True,
    take_over: bool = False,
) -> Workflow:
    """Create or update by name, or rename `workflow`. An active one must stay runnable.

    `based_on` is the version that was edited: if someone has saved since, nothing is overwritten.
    With `take_over`, one that is unchanged is saved too, if that gives it a vault that it lacks.
    """
    require_to_manage(actor, None, definition)
    mistakes = [problem for problem in problems_of(definition, actor) if problem.mistake]
    _refuse(definition.name, mistakes, InvalidInput)
    definition = normalised(definition)
    _refuse_cycle(definition)
    workflow = _row_for(definition.name, workflow)
    latest = workflow.latest_version()
    if latest:
        require_to_manage(actor, workflow, latest.parsed)
    if latest and based_on not in (None, latest.number):
        who = latest.author or "Someone"
        raise EditConflict(f"{who} saved version {latest.number} while you were editing.")
    unchanged = latest and latest.definition == definition.as_data()
    if latest and unchanged and not (take_over and _sees_more(actor, latest.actor)):
        return workflow
    if latest:
        _follow_trigger(workflow, latest.parsed, definition)
        _give_back_todays_mail(workflow, definition)
    if workflow.name != definition.name:
        follow_rename(WORKFLOW, workflow.name, definition.name, actor)
        audit.record(actor, "Renamed a workflow", f"{workflow.name} to {definition.name}")
    workflow.name, workflow.trigger_type = definition.name, definition.trigger_type
    workflow.save()
    number = latest.number + 1 if latest else 1
    version = Version(
        workflow=workflow,
        number=number,
        definition=definition.as_data(),
        step_ids=step_ids_for(definition, workflow.pk, number),
        author=actor.user,
    )
    insert([version])
    audit.record(actor, "Saved a workflow", f"{workflow.name}, version {number}")
    if latest and workflow.used_from:
        announce_changed_approvals(latest, version.parsed, actor.name)
    _note_connections(definition, actor)
    if workflow.state == WorkflowState.ACTIVE:
        activate(workflow, actor)
    if check_callers:
        _refuse_if_it_breaks_callers(workflow)
    return workflow


def _sees_more(actor: Actor, author: Actor) -> bool:
    own = Vault.objects.visible_to(actor).shared().values_list("pk", flat=True)
    return bool(policy.closed_among(author, own))


def _row_for(name: str, workflow: Workflow | None) -> Workflow:
    rows = Workflow.objects.select_for_update(no_key=True)
    if workflow is None:
        return rows.get_or_create(name=name, defaults=_of_a_new_one())[0]
    if Workflow.objects.filter(name=name).exclude(pk=workflow.pk).exists():
        raise _name_taken(name)
    return rows.get(pk=workflow.pk)


def _of_a_new_one() -> dict[str, datetime]:
    """Soon after a restore, it may be one that was first made after the backup."""
    restore = prepared.first(
        lambda since: Event.objects.filter(kind=RESTORED, created_at__gt=since).order_by("-pk"),
        timezone.now() - REMADE_WITHIN,
    )
    if not restore:
        return {"start_at": midnight()}
    made_at = datetime.fromisoformat(restore.payload["made_at"])
    return {"start_at": midnight(), "backed_up_at": made_at, "restored_at": restore.created_at}


def _name_taken(name: str) -> InvalidInput:
    return InvalidInput(f"Another workflow is named {name!r}.", field="name")


def _follow_trigger(workflow: Workflow, old: Definition, new: Definition) -> None:
    """An edited trigger looks back. Another kind goes on from where the mail had been read to."""
    trigger = TRIGGERS[new.trigger_type]
    if old.trigger_type == new.trigger_type:
        if old.trigger != new.trigger and trigger.event and trigger.start_for:
            workflow.look_back_after = 0 if workflow.activated_at else None
        return
    since = workflow.activated_at
    owed = workflow.firings.filter(waiting=True).aggregate(first=Min("event__created_at"))["first"]
    if since and TRIGGERS[old.trigger_type].poll:
        since = max(since, (workflow.polled_at or since) - LISTING_LAG)
    elif since and any(each.key != TRIGGER and not each.looks_up for each in sources_of(old)):
        since = max(workflow.start_at, (workflow.last_success_at or since) - LISTING_LAG)
    else:
        since = since and owed and owed - LISTING_LAG
    workflow.activated_at, workflow.polled_at = since if trigger.start_for else None, None
    workflow.look_back_after = 0 if workflow.activated_at and trigger.event else None
    workflow.firings.filter(waiting=True).delete()


def _saves(step: StepDefinition) -> bool:
    return step.action in ACTIONS and ACTIONS[step.action].brings_in


def only_saves(definition: Definition) -> bool:
    """No step of it does anything with the mail."""
    by_trigger = TRIGGERS[definition.trigger_type].start_for
    return not by_trigger and all(_saves(step) for _, step in each_step(definition.steps))


def _give_back_todays_mail(workflow: Workflow, new: Definition) -> None:
    """A workflow that is built step by step has not used it up by only saving it."""
    earlier = workflow.versions.order_by("-number").iterator()
    if not only_saves(new) and all(only_saves(version.parsed) for version in earlier):
        done = workflow.handlings.filter(state=Handling.State.DONE)
        done.filter(email__received__gte=midnight()).delete()


@transaction.atomic
def save_workflows(definitions: list[Definition], actor: Actor) -> list[Workflow]:
    """All or none. The active ones come last, as they may need a workflow that is new."""
    active = set(
        prepared.fetch(
            lambda: Workflow.objects.filter(state=WorkflowState.ACTIVE).values_list(
                "name", flat=True
            )
        )
    )
    in_order = sorted(definitions, key=lambda each: each.name in active)
    before = dict(prepared.fetch(lambda: latest_versions().values_list("workflow", "number")))
    saved = {
        each.name: save_workflow(each, actor, check_callers=False, take_over=True)
        for each in in_order
    }
    for workflow in saved.values():  # Only now, as the file may mend a caller too.
        if workflow.version.number != before.get(workflow.pk):
            _refuse_if_it_breaks_callers(workflow)
    return [saved[each.name] for each in definitions]


def _refuse(name: str, problems: list[Problem], error: type[SparkError] = SparkError) -> None:
    if problems:
        raise error(f"{name}, {' '.join(map(str, problems))}", field=problems[0].field)


def follow_rename(ref: Ref, old: str, new: str, actor: Actor) -> None:
    """Call it in a transaction. Each new version keeps its author, whose access it runs with."""
    users = [version.workflow_id for version, names in naming(ref) if old in names]
    locked = Workflow.objects.select_for_update(no_key=True).filter(pk__in=users).order_by("pk")
    for version in (workflow.version for workflow in locked):
        saved = version.workflow.versions.create(
            number=version.number + 1,
            definition=_renamed(version.definition, ref, old, new),
            step_ids=version.step_ids,
            author=version.author,
        )
        audit.record(actor, "Saved a workflow", f"{saved}: {old} is now {new}")
    # These have yet to go on, in the version that they began with.
    owed = Q(reviews__settled=False) | Q(handlings__state=Handling.State.ATTENTION)
    runs = Run.objects.filter(owed | Q(status__in=UNFINISHED), workflow__in=users)
    for pk in set(runs.values_list("pk", flat=True)):
        run = Run.objects.filter(pk=pk)
        run.update(definition=_renamed(run.get().definition, ref, old, new))


def _renamed(data: dict[str, Any], ref: Ref, old: str, new: str) -> dict[str, Any]:
    definition = Definition.model_validate(deepcopy(data))
    for each in references_of(definition):
        if each.ref is ref and tidy_name(each.name) == old:
            each.rename(new)
    return definition.as_data()


def refuse_if_named(ref: Ref, name: str, use: str) -> None:
    """Before what has that name is deleted."""
    active = naming(ref, workflow__state=WorkflowState.ACTIVE)
    if users := [version.workflow.name for version, names in active if name in names]:
        raise SparkError(
            f"{name} cannot be deleted while an active workflow {use}. "
            f"First pause or change {listed(users)}.",
            field="name",
        )


def _note_connections(definition: Definition, author: Actor) -> None:
    """From now on, only those who can see its vaults may change where its connections lead."""
    named = [
        each for each in references_of(definition) if each.ref in (CONNECTION, SENDER, MAILBOX)
    ]
    if not named:
        return
    found = [shared_connection(name, author) for name in {each.name for each in named}]
    if any(each.ref is SENDER and not each.name for each in named):
        found += Connection.objects.visible_to(author).filter(
            is_default_sender=True, vault__owner=None
        )
    vaults = vaults_named(definition, author)
    for connection in set(filter(None, found)):
        connection.serves.add(*vaults)


def _refuse_if_it_breaks_callers(workflow: Workflow) -> None:
    """An active workflow must stay runnable, with all that it runs, however deep."""
    # By the text first, so that a save does not parse every workflow.
    versions = prepared.fetch(
        lambda: (
            latest_versions()
            .annotate(text=Cast("definition", TextField()))
            .filter(text__contains=RUN_WORKFLOW)
        )
    )
    names, callers = {workflow.name}, []
    while found := [v for v in versions if v not in callers and names & {*called_by(v.parsed)}]:
        callers += found
        names |= {version.workflow.name for version in found}
    for version in callers:
        if version.workflow.state != WorkflowState.ACTIVE:
            continue
        steps = dict(each_step(version.parsed.steps))
        for problem in problems_of(version.parsed, version.actor):
            step = steps.get(problem.path)
            if step and tidy_name(str(step.settings.get("workflow"))) in names:
                raise SparkError(
                    f"{version.workflow} is active and runs {workflow}, and this would break it: "
                    f"{problem.message} Mend that, or first pause {version.workflow}.",
                    field=problem.field,
                )


def _refuse_cycle(definition: Definition) -> None:
    trails, seen = [(definition, [definition.name])], set()
    while trails:
        caller, trail = trails.pop()
        for name in called_by(caller):
            if name == definition.name:
                raise InvalidInput(f"A workflow cannot run itself: {' → '.join([*trail, name])}.")
            if name not in seen and (inner := Workflow.objects.filter(name=name).first()):
                seen.add(name)
                trails.append((definition_of(inner), [*trail, name]))


def check_runnable(workflow: Workflow, *, called: bool = False) -> None:
    """One that is `called` by another notifies nobody, so it does not matter who has left."""
    version = workflow.version
    definition = version.parsed
    if called:
        definition = definition.model_copy(update={"notify": []})
    _refuse(workflow.name, problems_of(definition, version.actor))


@transaction.atomic
def activate(workflow: Workflow, actor: Actor) -> None:
    definition = definition_of(workflow)
    require_to_manage(actor, workflow, definition)
    check_runnable(workflow)
    _refuse(workflow.name, unset_variables(definition))
    if workflow.state != WorkflowState.ACTIVE:
        audit.record(actor, "Activated a workflow", workflow)
    workflow.state = WorkflowState.ACTIVE
    workflow.activated_at = workflow.activated_at or timezone.now()
    prepared.save(workflow, "state", "activated_at")
    fix_start(workflow, None)
    note_use(workflow)
    _arm(workflow)
    wake_triggers()


def fix_start(workflow: Workflow, chosen: datetime | None) -> None:
    """Only the first activation does. With none chosen, older mail is saved and goes no further."""
    start = {"start_at": chosen or midnight(), "saves_older": chosen is None}
    prepared.update(
        lambda pk: Workflow.objects.filter(pk=pk, start_fixed=False),
        workflow.pk,
        start_fixed=True,
        **start,
    )
    prepared.refresh(workflow, "start_fixed", *start)


def note_use(workflow: Workflow) -> None:
    """From now on, an edit can make older mail match that did not before."""
    if workflow.used_from is None:
        workflow.used_from = workflow.version.number
        prepared.update(
            lambda pk: Workflow.objects.filter(pk=pk, used_from=None),
            workflow.pk,
            used_from=workflow.used_from,
        )


def _arm(workflow: Workflow) -> None:
    """Bring the schedule rows into line. One that did not change keeps its due time."""
    definition, now = definition_of(workflow), timezone.now()
    trigger = TRIGGERS[definition.trigger_type]
    settings = trigger.settings.model_validate(definition.trigger_settings)
    kept = [
        workflow.schedules.get_or_create(
            timing=timing.model_dump(),
            topic=trigger.topic(settings),
            defaults={"due_at": now if trigger.poll else timing.next_after(now)},
        )[0].pk
        for timing in trigger.timings(settings)
    ]
    workflow.schedules.exclude(pk__in=kept).delete()


@transaction.atomic
def pause(workflow: Workflow, actor: Actor) -> None:
    require_to_manage(actor, workflow)  # Stopping it sends nothing.
    if workflow.state == WorkflowState.DRAFT:
        raise SparkError(f"{workflow.name} is a draft, so it does not start by itself anyway.")
    workflow.state = WorkflowState.PAUSED
    workflow.save(update_fields=["state"])
    workflow.schedules.all().delete()
    audit.record(actor, "Paused a workflow", workflow)


@transaction.atomic
def delete_workflow(workflow: Workflow, actor: Actor) -> None:
    """Its runs stay, and so does what they saved."""
    workflow = Workflow.objects.select_for_update().get(pk=workflow.pk)
    require_to_manage(actor, workflow)
    refuse_if_named(WORKFLOW, workflow.name, "runs it")
    if workflow.runs.filter(status__in=UNFINISHED, dry_run=False).exists():
        raise SparkError(f"{workflow.name} has a run under way. Wait for it, or cancel it.")
    if workflow.reviews.filter(settled=False).exclude(state=Review.State.PENDING).exists():
        raise SparkError(f"{workflow.name} has rows that wait for a person. Decide those first.")
    audit.record(actor, "Deleted a workflow", workflow)
    if workflow.used_from:
        announce_changed_approvals(workflow.version, None, actor.name)
    failed = {"state": Handling.State.ATTENTION, "cause": Handling.Cause.FAILED}
    workflow.handlings.exclude(**failed).delete()
    workflow.delete()
