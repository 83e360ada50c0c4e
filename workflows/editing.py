"""Saving and activating workflows."""

from django.db import transaction
from django.utils import timezone
from pydantic import ValidationError

from core.errors import SparkError, invalid, listed
from core.models import User
from workflows.definition import Definition, StepDefinition
from workflows.models import Workflow, WorkflowState
from workflows.registry import workflow_action
from workflows.triggers import schedule


def workflow_named(name: str) -> Workflow:
    if workflow := Workflow.objects.filter(name=name).first():
        return workflow
    names = listed(Workflow.objects.values_list("name", flat=True))
    raise SparkError(f"There is no workflow named {name!r}. Workflows: {names}.")


def definition_of(workflow: Workflow) -> Definition:
    return Definition.model_validate(workflow.version.definition)


@transaction.atomic
def save_workflow(definition: Definition, author: User | None = None) -> Workflow:
    """Create or update by name. An active workflow stays active, so it must stay runnable."""
    steps = [
        _typed(step, f"{definition.name}, step {n}") for n, step in enumerate(definition.steps, 1)
    ]
    definition = definition.model_copy(update={"steps": steps})
    workflow, created = Workflow.objects.select_for_update().get_or_create(name=definition.name)
    if not created and workflow.version.definition == definition.as_data():
        return workflow
    number = 1 if created else workflow.version.number + 1
    workflow.versions.create(number=number, definition=definition.as_data(), author=author)
    if workflow.state == WorkflowState.ACTIVE:
        activate(workflow)
    return workflow


def _typed(step: StepDefinition, where: str) -> StepDefinition:
    try:
        settings = workflow_action(step.action).settings.model_validate(step.settings)
    except ValidationError as error:
        raise invalid(error, where) from None
    given = settings.model_dump(mode="json", exclude_unset=True)
    return step.model_copy(update={"settings": given})


@transaction.atomic
def activate(workflow: Workflow) -> None:
    definition = definition_of(workflow)
    if not definition.steps:
        raise SparkError(f"{workflow.name} has no steps. Add one first.")
    for number, step in enumerate(definition.steps, 1):
        action = workflow_action(step.action)
        try:
            if action.check:
                action.check(action.settings.model_validate(step.settings), workflow.version.author)
        except SparkError as error:
            raise SparkError(f"{workflow.name}, step {number}: {error}") from None
    workflow.state = WorkflowState.ACTIVE
    workflow.activated_at = workflow.activated_at or timezone.now()
    workflow.save()
    schedule.arm(workflow, definition)


@transaction.atomic
def pause(workflow: Workflow) -> None:
    workflow.state = WorkflowState.PAUSED
    workflow.save()
    workflow.schedules.all().delete()
