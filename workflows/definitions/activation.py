"""Activating a workflow: from which day it starts, and what its author should know."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Literal

from django.db import transaction
from pydantic import ValidationError

from common.errors import InvalidInput, SparkError
from core.accounts.actor import Actor
from core.models import User
from vaults.connections import default_sender
from workflows.access import require_to_manage
from workflows.definitions import editing
from workflows.definitions.notify import owners, user_known_as
from workflows.definitions.schema import Definition, StepDefinition
from workflows.definitions.validation import from_variables
from workflows.definitions.versions import definition_of
from workflows.engine.ending import FAILED
from workflows.handling.sources import sources_of
from workflows.models import Run, Status, Workflow, midnight
from workflows.registry import ACTIONS, TRIGGERS, backlog_of
from workflows.runs.dry_runs import dry_run_alone

# Where a workflow starts, so that its first run does not take years of old mail by surprise.


TODAY, BEGINNING = "today", "beginning"
BEFORE_ALL_MAIL = datetime(1, 1, 2, tzinfo=UTC)


def today() -> date:
    """Filters go by UTC, where a day of the workspace may begin on the day before."""
    return midnight().astimezone(UTC).date()


def start_named(start: str | None) -> datetime | None:
    if start is None or start == BEGINNING:
        return BEFORE_ALL_MAIL if start else None
    try:
        return midnight(None if start == TODAY else date.fromisoformat(start)).astimezone(UTC)
    except (ValueError, OverflowError):
        raise InvalidInput(
            f"The start must be {TODAY}, {BEGINNING} or a day like 2026-03-02.", field="start"
        ) from None


def unbounded_steps(workflow: Workflow, definition: Definition) -> list[StepDefinition]:
    """Those that a start would apply to, in the workflows that it runs too.

    None after the first activation: a later start would skip what came during a pause.
    """
    steps = [] if workflow.start_fixed else [each.step for each in sources_of(definition)]
    by_hand = definition.trigger_type == "manual"
    return [
        step
        for step in steps
        if step and (backlog := backlog_of(step)) and (backlog.by_hand_too or not by_hand)
    ]


def look_for_older(steps: list[StepDefinition], actor: Actor) -> list[Run]:
    """A dry run for each step. None at all if one cannot be tried, so that nothing is promised."""
    if any(from_variables(ACTIONS[step.action].settings, step.settings) for step in steps):
        return []
    with suppress(ValidationError, SparkError), transaction.atomic():
        return [
            dry_run_alone(
                ACTIONS[step.action],
                step.settings | backlog.older_than(today()),
                actor,
            )
            for step in steps
            if (backlog := backlog_of(step))
        ]
    return []


def finding(looks: Iterable[Run]) -> Literal["older", "looking", "unknown", "none"]:
    looks = list(looks)
    records = [record for run in looks for record in run.steps.all()]
    if any(record.row_count for record in records):
        return "older"
    if not all(run.finished for run in looks):
        return "looking"
    cut_short = any(each.result.get("more") or each.result.get("timed_out") for each in records)
    sure = looks and not cut_short and all(run.status == Status.SUCCEEDED for run in looks)
    return "none" if sure else "unknown"


NO_START = (
    "It starts today. Mail from before today is saved, but reaches no later step and sets off no "
    "trigger. To have such mail handled too, give Save Emails a received_from."
)
STARTED_ALREADY = (
    "Its start stays as its first activation set it. To have older mail handled, give Save Emails "
    "a received_from."
)
TRIGGER_STARTS_NOW = (
    "A start does not apply to its trigger, which takes only what arrives after the first "
    "activation. To have an earlier email handled, send it to the workflow from its page."
)
NO_SENDER = "There is no default sender. An admin can choose one under Settings, Sending."
NO_ADDRESS = "Nobody who would be told has an email address. An admin can add one under Users."
TURNED_OFF = "Its owner is not told, and it names nobody else. See its Notifications tab."


def what_it_lacks(definition: Definition) -> str:
    """For a workflow that can be active, and yet would never start."""
    trigger = TRIGGERS[definition.trigger_type]
    return trigger.lacks(trigger.settings.model_validate(definition.trigger_settings))


def why_nobody_hears(definition: Definition, author: Actor) -> str:
    """Of its failure. Empty if someone will."""
    rules = [rule for rule in definition.notify if rule.on_failure]
    subscribers = User.objects.filter(is_active=True, subscriptions__kind=FAILED)
    subscribed = list(subscribers.values_list("subscriptions__webhook", flat=True))
    if any(rule.webhook for rule in rules) or any(subscribed):
        return ""
    if not (rules or definition.notify_owner or subscribed):
        return TURNED_OFF
    if not default_sender():
        return NO_SENDER
    names = [name for rule in rules for name in rule.to]
    known = {name: user_known_as(name) for name in names}
    addresses = [user.email * user.is_active if user else name for name, user in known.items()]
    addresses += [user.email for user in owners(author.user) if definition.notify_owner]
    return "" if subscribed or any("@" in each for each in addresses) else NO_ADDRESS


def cautions(definition: Definition, actor: Actor) -> list[str]:
    """What else whoever activates it should know."""
    trigger, why = TRIGGERS[definition.trigger_type], why_nobody_hears(definition, actor)
    own = trigger.caution(trigger.settings.model_validate(definition.trigger_settings))
    return list(filter(None, [own, why and f"Nobody will be alerted if it fails. {why}"]))


@transaction.atomic
def activate(
    workflow: Workflow,
    actor: Actor,
    start: str | None = None,
    *,
    edited: Definition | None = None,
    based_on: int | None = None,
) -> list[str]:
    """Gives the warnings. `start` is `today`, `beginning` or a day.

    An `edited` definition is saved as a new version, by `actor`.
    """
    require_to_manage(actor, workflow)
    start_at, definition = start_named(start), edited or definition_of(workflow)
    unbounded = unbounded_steps(workflow, definition)
    if start_at and start != BEGINNING and not unbounded:
        raise SparkError(
            "A start day applies only to a first activation, and to Save Emails steps with no "
            "dates of their own. Leave it out, or set received_from in the workflow.",
            field="start",
        )
    if edited:
        editing.save_workflow(
            edited, actor, workflow=workflow, based_on=based_on or workflow.version.number
        )
        workflow.refresh_from_db()
    editing.fix_start(workflow, start_at)
    editing.activate(workflow, actor)
    warnings = [
        what_it_lacks(definition),
        NO_START if unbounded and start is None else "",
        STARTED_ALREADY if start_at and start_at != workflow.start_at else "",
        TRIGGER_STARTS_NOW if start and TRIGGERS[definition.trigger_type].start_for else "",
        *cautions(definition, workflow.version.actor),
    ]
    return list(filter(None, warnings))
