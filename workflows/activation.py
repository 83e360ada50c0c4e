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
    "It starts today. Mail from before today is saved, but reaches no later step and sets off no "
    "trigger. To have such mail handled too, give Save Emails a received_from."
)
STARTED_ALREADY = (
    "Its start stays as its first activation set it. To have older mail handled, give Save Emails "
    "a received_from."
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

    An `edited` definition is saved as a new version, by `author`.
    """
    start_at, definition = backlog.start_named(start), edited or editing.definition_of(workflow)
    unbounded = backlog.unbounded_steps(workflow, definition)
    if start_at and start != backlog.BEGINNING and not unbounded:
        raise SparkError(
            "A start day applies only to a first activation, and to Save Emails steps with no "
            "dates of their own. Leave it out, or set received_from in the workflow.",
            field="start",
        )
    if edited:
        editing.save_workflow(
            edited, author, workflow=workflow, based_on=based_on or workflow.version.number
        )
        workflow.refresh_from_db()
    editing.fix_start(workflow, start_at)
    editing.activate(workflow)
    warnings = [
        what_it_lacks(definition),
        NO_START if unbounded and start is None else "",
        STARTED_ALREADY if start_at and start_at != workflow.start_at else "",
        *cautions(definition, workflow.version.author),
    ]
    return list(filter(None, warnings))
