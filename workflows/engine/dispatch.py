"""Offers events to the triggers, and starts one run for each workflow that matches."""

import logging
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from django.db import InterfaceError, OperationalError, transaction
from django.db.models import QuerySet

from core import prepared
from core.accounts.actor import Actor
from core.models import Event
from vaults.models import Vault
from workflows.definitions.validation import TRIGGER
from workflows.definitions.versions import latest_versions
from workflows.handling.claims import Cause, State
from workflows.handling.restores import hold_if_in_doubt
from workflows.handling.retrying import start_waiting
from workflows.models import Firing, Handling, Run, Workflow, WorkflowState, midnight, moved_to
from workflows.registry import TRIGGERS, Start, Trigger
from workflows.reviews.continuing import carry_on
from workflows.runs.starting import start_workflow, trigger_claimant

logger = logging.getLogger(__name__)

# Few, since their runs are made in one transaction, which holds SQLite's only write lock.
EVENTS_AT_ONCE = 20
LOOKED_BACK_AT_ONCE = 100


@dataclass(frozen=True)
class _Listener:
    workflow: Workflow
    trigger: Trigger[Any]
    settings: dict[str, Any]
    vaults: set[int]

    def match(self, event: Event) -> Start | None:
        workflow, trigger = self.workflow, self.trigger
        if (
            not (trigger.match and workflow.activated_at)
            or event.kind != trigger.event
            or event.payload.get("workflow", workflow.pk) != workflow.pk
            or ("workflow" not in event.payload and event.created_at < workflow.activated_at)
            or workflow.pk in event.cause.get("workflows", [])
        ):
            return None
        start = trigger.match(trigger.settings.model_validate(self.settings), event, workflow)
        return start if start and start.vault in (None, *self.vaults) else None


def _listeners(kinds: set[str]) -> dict[int, _Listener]:
    """The workflows whose trigger listens for one of these kinds of event."""
    types = [name for name, trigger in TRIGGERS.items() if trigger.event in kinds]
    versions = latest_versions().filter(workflow__trigger_type__in=types)
    vaults_of = cache(_shared_vaults)
    return {
        version.workflow_id: _Listener(
            version.workflow,
            TRIGGERS[version.workflow.trigger_type],
            version.parsed.trigger_settings,
            vaults_of(version.actor),
        )
        for version in versions.exclude(workflow__state=WorkflowState.DRAFT).order_by("workflow")
    }


def _shared_vaults(author: Actor) -> set[int]:
    return set(Vault.objects.visible_to(author).shared().values_list("pk", flat=True))


def _waiting() -> QuerySet[Firing]:
    return Firing.objects.filter(waiting=True, workflow__state=WorkflowState.ACTIVE)


def _pending() -> QuerySet[Event]:
    return Event.objects.filter(pending=True)


def _edited() -> QuerySet[Workflow]:
    return Workflow.objects.filter(look_back_after__isnull=False, state=WorkflowState.ACTIVE)


def dispatch() -> None:
    while prepared.exists(_waiting) and _release(_waiting()):
        pass
    while prepared.exists(_pending) and _offer(_pending()):
        pass
    start_waiting()
    carry_on()
    for workflow in prepared.fetch(_edited):
        _look_back(_edited().filter(pk=workflow.pk))


@transaction.atomic
def _offer(pending: QuerySet[Event]) -> int:
    events = list(
        pending.select_for_update(skip_locked=True, no_key=True).order_by("pk")[:EVENTS_AT_ONCE]
    )
    listeners = _listeners({event.kind for event in events}).values()
    for event in events:
        for listener in listeners:
            if start := _matched(listener, event):
                fire(listener.workflow, event, start)
    done = Event.objects.filter(pk__in=[event.pk for event in events])
    return done.update(pending=False, offered=True)


def _matched(listener: _Listener, event: Event) -> Start | None:
    try:
        return listener.match(event)
    except (OperationalError, InterfaceError):
        raise
    except Exception:  # One broken trigger must not hold up every other workflow's events.
        logger.exception("Workflow %s could not look at event %s.", listener.workflow.pk, event.pk)
        return None


def fire(workflow: Workflow, event: Event, start: Start) -> Run | None:
    """Call it in a transaction. It gives no run if the event fired before, or has to wait."""
    paused = workflow.state == WorkflowState.PAUSED
    _, first = workflow.firings.get_or_create(event=event, defaults={"waiting": paused})
    return _start(workflow, event, start) if first and not paused else None


def _claim_on(workflow: int, item: str) -> QuerySet[Handling]:
    return Handling.objects.filter(workflow=workflow, step=TRIGGER, item=item)


def _start(workflow: Workflow, event: Event, start: Start) -> Run | None:
    """None if the workflow has had a copy of the same email or file."""
    version = workflow.version
    if (item := start.item) and not trigger_claimant(version, item).claim([item], None):
        return None
    run = start_workflow(
        workflow,
        trigger=workflow.trigger_type,
        start=start,
        event=event,
        actor=version.actor,
        version=version,
    )
    if item:
        given = moved_to(State.RUNNING, run=run.pk, started=True)
        prepared.update(_claim_on, workflow.pk, item.key, **given)
    hold_if_in_doubt(run, event)
    return run


@transaction.atomic
def _release(waiting: QuerySet[Firing]) -> int:
    locked = waiting.select_for_update(skip_locked=True, of=["self"]).select_related("event")
    firings = list(locked.order_by("pk")[:EVENTS_AT_ONCE])
    listeners = _listeners({each.event.kind for each in firings})
    for firing in firings:
        firing.event.offered = False  # To this workflow, it is new.
        listener = listeners.get(firing.workflow_id)
        if listener and (start := _matched(listener, firing.event)):
            _start(listener.workflow, firing.event, start)
        else:  # It has not fired after all, so a later edit can still take it.
            Firing.objects.filter(pk=firing.pk).delete()
    Firing.objects.filter(pk__in=[each.pk for each in firings]).update(waiting=False)
    return len(firings)


@transaction.atomic
def _look_back(edited: QuerySet[Workflow]) -> None:
    """Offers an edited trigger what it passed over, a stretch at each tick."""
    if not (workflow := edited.select_for_update(skip_locked=True, no_key=True).first()):
        return
    kind, version = TRIGGERS[workflow.trigger_type].event, workflow.version
    passed = Event.objects.filter(kind=kind, offered=True, created_at__gte=workflow.activated_at)
    passed = passed.filter(pk__gt=workflow.look_back_after).exclude(firings__workflow=workflow)
    events, listener = list(passed.order_by("pk")[:LOOKED_BACK_AT_ONCE]), _listeners({kind})
    day = midnight(version.created_at)
    for event in events:
        event.offered = False  # To this version, it is new.
        start = _matched(listener[workflow.pk], event)
        if start and start.item and event.created_at < day:
            older = replace(start.item, waits_for=Cause.EDIT)
            trigger_claimant(version, older).claim([older], None)
        elif start:
            fire(workflow, event, start)
    edited.update(look_back_after=events[-1].pk if len(events) == LOOKED_BACK_AT_ONCE else None)
