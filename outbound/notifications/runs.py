"""Turns the end of a run into alerts, by its workflow's `notify`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from core import prepared
from core.events import EVENT_KINDS, Alert
from core.models import Event
from outbound.audience import EMAIL, Recipient, on_lists, person, subscribers
from outbound.models import Fault
from outbound.notifications import attention
from outbound.notifications.alerts import (
    RETURNED_ALERT,
    recovered,
    report_fault,
    tell,
    tells_only_of,
    without_loops,
)
from workflows.definitions.notify import owners
from workflows.definitions.versions import definition_of
from workflows.engine.ending import CHECK_RECOVERED, EMPTY, FAILED, SUCCEEDED
from workflows.engine.scheduler import timings_of
from workflows.handling.claims import Cause
from workflows.models import Workflow, WorkflowState

SWITCHES: dict[str, str] = {FAILED: "on_failure", SUCCEEDED: "on_success", EMPTY: "on_empty"}
# Of a schedule, as its fault's key has it.
LONGEST_NAME = 150


def announce_outcome(event: Event) -> None:
    workflow = prepared.first(lambda pk: Workflow.objects.filter(pk=pk), event.payload["workflow"])
    if not workflow:
        return
    if event.kind == FAILED:
        if alert := FAILED.alert(event):
            _fail(workflow, event, alert)
        return
    _recover(workflow, event)
    if event.kind == CHECK_RECOVERED:
        return
    audience = _audience(workflow, event, event.payload["schedules"])
    # Most runs succeed, and nobody has asked to hear of that.
    if audience and (alert := EVENT_KINDS[event.kind].alert(event)):
        for recipient in audience:
            tell(recipient, f"event {event.pk}", event.kind, alert)


def _fail(workflow: Workflow, event: Event, alert: Alert) -> None:
    """Each of several schedules has a fault of its own, or one's success would hide another's."""
    due, told = event.payload["schedules"], set[tuple[str, str]]()
    if attention.waiting_items().filter(run=event.payload["run"], cause=Cause.FAILED).exists():
        attention.tell_of_failure(workflow, event.kind, alert, _audience(workflow, event, due))
        return
    if attention.was_told(workflow, alert.detail):
        return
    apart = [each for each in _several_schedules(workflow) if each in due]
    for schedule in apart or [""]:
        audience = _audience(workflow, event, [schedule] if schedule else due)
        # A run that two schedules started is still told of once.
        fresh = [each for each in audience if (each.channel, each.name) not in told]
        told |= {(each.channel, each.name) for each in fresh}
        mark = _mark(schedule)
        outline = alert.outline and replace(alert.outline, title=alert.title + mark)
        marked = replace(alert, title=alert.title + mark, outline=outline)
        report_fault(_key(workflow, event) + mark, event.kind, marked, fresh, workflow)


def _recover(workflow: Workflow, event: Event) -> None:
    """A scheduled run leaves the faults of the other schedules. Any other run ends them all."""
    due, key = event.payload["schedules"], _key(workflow, event)
    if not prepared.exists(lambda pk: Fault.objects.filter(workflow=pk), workflow.pk):
        return
    faults = Fault.objects.filter(workflow=workflow, key__startswith=key)
    others = [key + _mark(each) for each in _several_schedules(workflow) if due and each not in due]
    faults = faults.exclude(key__in=others)
    if event.kind != CHECK_RECOVERED and tells_only_of(RETURNED_ALERT, event):
        # Coping with its own alert does not show that it copes with what it failed on.
        faults = faults.exclude(notifications__channel=EMAIL)
    again = "checks for mail again" if event.kind == CHECK_RECOVERED else "has recovered"
    for each in faults.order_by("pk"):
        if (
            event.kind != CHECK_RECOVERED
            and attention.waiting_items().filter(workflow=workflow).exists()
        ):
            again = "runs again, but items still need attention"
        recovered(each.key, f"{workflow.name} {again}{each.key.removeprefix(key)}")


def _key(workflow: Workflow, event: Event) -> str:
    """Apart, so that a check that works does not pass for the recovery of steps that fail."""
    return f"workflow {workflow.pk} {'check' if event.payload['check'] else 'runs'}"


def _mark(schedule: str) -> str:
    return schedule and f" (schedule {schedule[:LONGEST_NAME]})"


def _several_schedules(workflow: Workflow) -> list[str]:
    written = dict.fromkeys(each.written for each in timings_of(definition_of(workflow).trigger))
    return list(written) if len(written) > 1 else []


def _audience(workflow: Workflow, event: Event, schedules: Sequence[str]) -> list[Recipient]:
    everyone = [*_named_by(workflow, event, schedules), *subscribers(event.kind, event.created_at)]
    return without_loops(everyone, event)


def _named_by(workflow: Workflow, event: Event, schedules: Sequence[str]) -> Iterator[Recipient]:
    definition = definition_of(workflow)
    if event.kind == FAILED and definition.notify_owner and workflow.state == WorkflowState.ACTIVE:
        yield from map(person, owners(workflow.version.author))
    due = (rule for rule in definition.notify if rule.schedule in ("", *schedules))
    yield from on_lists(rule for rule in due if getattr(rule, SWITCHES[event.kind]))
