"""Turns the end of a run into alerts, by its workflow's `notify`."""

from collections.abc import Iterator

from django.urls import reverse

from core.models import Event
from outbound.notifications.alerts import Alert, recovered, report_fault, tell
from outbound.notifications.audience import (
    WEBHOOK,
    Recipient,
    named,
    owners,
    person,
    subscribers,
    without_loops,
)
from outbound.notifications.echoes import had_only_echoes
from workflows.editing import definition_of
from workflows.engine.outcomes import CHECK_RECOVERED, EMPTY, FAILED, SUCCEEDED
from workflows.models import Workflow, WorkflowState

WORDS = {FAILED: "failed", SUCCEEDED: "succeeded", EMPTY: "had an empty result"}
SWITCHES = {FAILED: "on_failure", SUCCEEDED: "on_success", EMPTY: "on_empty"}
WITHHELD = "The run used a vault that is closed to you. One of its members can see the details."


def announce_outcome(event: Event) -> None:
    workflow = Workflow.objects.filter(pk=event.payload["workflow"]).first()
    if not workflow:
        return
    # Apart, so that a check that works does not pass for the recovery of steps that fail.
    key = f"workflow {workflow.pk} {'check' if event.payload['check'] else 'runs'}"
    if event.kind != FAILED:
        again = "checks for mail again" if event.kind == CHECK_RECOVERED else "has recovered"
        recovered(key, f"{workflow.name} {again}")
    if event.kind == CHECK_RECOVERED or not (alert := describe_outcome(event)):
        return
    audience = [*_named_by(workflow, event), *subscribers(event.kind, event.created_at)]
    if event.kind == FAILED:
        report_fault(key, event.kind, alert, audience, workflow)
        return
    for recipient in without_loops(audience, event):
        tell(recipient, f"event {event.pk}", event.kind, alert)


def describe_outcome(event: Event) -> Alert | None:
    facts = event.payload
    if not (workflow := Workflow.objects.filter(pk=facts["workflow"]).first()):
        return None
    if event.kind != FAILED and had_only_echoes(facts["run"]):
        return None
    title = f"{workflow.name} {'failed to check for mail' if facts['check'] else WORDS[event.kind]}"
    data = {"workflow": workflow.name}
    return Alert(
        title,
        facts["error"],
        reverse("run-detail", args=[facts["run"]]),
        facts["vaults"],
        data | {"run": facts["run"]},
        outline=Alert(title, WITHHELD, reverse("workflow-detail", args=[workflow.pk]), (), data),
    )


def _named_by(workflow: Workflow, event: Event) -> Iterator[Recipient]:
    definition = definition_of(workflow)
    if event.kind == FAILED and definition.notify_owner and workflow.state == WorkflowState.ACTIVE:
        yield from map(person, owners(workflow.version.author))
    schedules = ("", *event.payload["schedules"])
    for rule in definition.notify:
        if getattr(rule, SWITCHES[event.kind]) and rule.schedule in schedules:
            yield from map(named, rule.to)
            if rule.webhook:
                yield Recipient(WEBHOOK, rule.webhook)
