"""Activating a workflow for someone: from which day it starts, and what they should know."""

from collections.abc import Callable

from django.db import transaction

from core.errors import SparkError
from core.models import User
from workflows import backlog, editing
from workflows.definition import Definition
from workflows.models import Workflow
from workflows.registry import TRIGGERS

# Other packages add to these. Each gives a sentence, or nothing.
CAUTIONS: list[Callable[[Definition, User | None], str]] = []
NO_START = (
    "It has no start day, so it saves old mail too, and each email can set off other workflows. "
    "To leave old mail out, give Save Emails a received_from."
)


def what_it_lacks(definition: Definition) -> str:
    """For a workflow that can be active, and yet would never start."""
    trigger = TRIGGERS[definition.trigger_type]
    return trigger.lacks(trigger.settings.model_validate(definition.trigger_settings))


def cautions(definition: Definition, author: User | None) -> list[str]:
    """What else whoever activates it should know."""
    return [text for caution in CAUTIONS if (text := caution(definition, author))]


@transaction.atomic
def activate(
    workflow: Workflow,
    author: User | None,
    start: str | None = None,
    *,
    edited: Definition | None = None,
    based_on: int | None = None,
) -> list[str]:
    """Gives the warnings. `start` is `today`, `beginning` or a day.

    A start day or an `edited` definition is saved as a new version, by `author`.
    """
    day, version = backlog.day_named(start), workflow.version
    definition = edited or editing.definition_of(workflow)
    unbounded = backlog.unbounded_steps(workflow, definition)
    if day and not unbounded:
        raise SparkError(
            "A start day applies only to a first activation, and to Save Emails steps with no "
            "dates of their own. Leave it out, or set received_from in the workflow.",
            field="start",
        )
    if day or edited:
        definition = backlog.starting_on(day, workflow, definition)
        editing.save_workflow(
            definition, author, workflow=workflow, based_on=based_on or version.number
        )
        workflow.refresh_from_db()
    editing.activate(workflow)
    warnings = [
        what_it_lacks(definition),
        NO_START if unbounded and start is None else "",
        *cautions(definition, workflow.version.author),
    ]
    return list(filter(None, warnings))
