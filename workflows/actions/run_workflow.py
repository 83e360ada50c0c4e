"""Runs another workflow's steps as a part of this run, so that they are resumed with it."""

from typing import Any

from pydantic import Field, field_validator

from core.errors import SparkError
from core.models import User
from core.schema import Schema
from workflows.definition import Definition
from workflows.editing import RUN_WORKFLOW, check_runnable, definition_of, workflow_named
from workflows.engine.step import Scope, Step
from workflows.registry import TRIGGERS, Action
from workflows.starting import days_for
from workflows.validation import TRIGGER
from workflows.variables import FileValue, values_for

DEEPEST = 10


class RunWorkflowSettings(Schema):
    workflow: str = Field(min_length=1, title="Workflow")
    variables: dict[str, str] = Field({}, title="Variables", description="Values for its own.")

    @field_validator("variables", mode="before")
    @classmethod
    def _files_by_id(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {k: str(v.id) if isinstance(v, FileValue) else v for k, v in given.items()}


def _check(settings: RunWorkflowSettings, user: User | None) -> None:
    check_runnable(workflow_named(settings.workflow))


def _run_workflow(settings: RunWorkflowSettings, step: Step) -> None:
    if not step.record.result:
        step.report(_pinned(settings, step))
    pinned = step.record.result
    definition = Definition.model_validate(pinned["definition"])
    workflows = (*step.scope.workflows, pinned["workflow"])
    named = {TRIGGER: step.input}
    scope = Scope(definition.name, pinned["variables"], workflows, step.deadline, named)
    ending = step.run_steps(definition.steps, "workflow", step.input, scope)
    if ending.error:
        raise SparkError(f"{definition.name}: {ending.error}")
    step.pass_on(ending.table)


def _pinned(settings: RunWorkflowSettings, step: Step) -> dict[str, Any]:
    """The version and variables that every attempt of this step will use."""
    workflow = workflow_named(settings.workflow)
    if workflow.pk in step.scope.workflows:
        raise SparkError(f"{workflow.name} would run itself. Take it out of the cycle.")
    if len(step.scope.workflows) >= DEEPEST:
        raise SparkError(f"Workflows can be nested {DEEPEST} deep at most.")
    definition = definition_of(workflow)
    days = days_for(workflow, step.run.zone)
    own = values_for(definition.variables, settings.variables, days, step.run.user)
    # What its own trigger would give it comes from the caller, where the caller has it.
    given = {
        name: step.scope.variables.get(name) for name in TRIGGERS[definition.trigger_type].variables
    }
    return {"workflow": workflow.pk, "definition": definition.as_data(), "variables": own | given}


RUN_WORKFLOW_ACTION = Action(
    RUN_WORKFLOW,
    "Run Workflow",
    "Logic",
    "Runs another workflow on this step's input, and passes on its last table.",
    RunWorkflowSettings,
    _run_workflow,
    check=_check,
    nests=True,
)
