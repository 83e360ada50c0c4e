"""Runs another workflow's steps as a part of this run, so that they are resumed with it."""

from dataclasses import replace
from typing import Any

from pydantic import Field, field_validator

from common.errors import SparkError, listed
from common.schema import Schema
from core.accounts.actor import Actor
from core.models import User
from workflows.definitions.editing import check_runnable, note_use
from workflows.definitions.schema import RUN_WORKFLOW, Definition
from workflows.definitions.validation import TRIGGER
from workflows.definitions.variables import FileValue, values_for
from workflows.definitions.versions import definition_of, step_ids_for, workflow_named
from workflows.engine.step import Step
from workflows.references import WorkflowRef
from workflows.registry import TRIGGERS, Action, Start
from workflows.runs.starting import close_like_its_files, days_for
from workflows.table import Row

DEEPEST = 10


class RunWorkflowSettings(Schema):
    workflow: WorkflowRef = Field(min_length=1, title="Workflow")
    variables: dict[str, str] = Field({}, title="Variables", description="Values for its own.")

    @field_validator("variables", mode="before")
    @classmethod
    def _files_by_id(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {k: str(v.id) if isinstance(v, FileValue) else v for k, v in given.items()}


def _check(settings: RunWorkflowSettings, actor: Actor) -> None:
    workflow = workflow_named(settings.workflow)
    check_runnable(workflow, called=True)
    definition = definition_of(workflow)
    names = {each.name for each in definition.variables} | {
        TRIGGERS[definition.trigger_type].subject
    }
    for name in settings.variables.keys() - names:
        known = listed(filter(None, names))
        raise SparkError(
            f"{workflow.name} has no variable {name!r}. Variables: {known}.", field="variables"
        )


def _run_workflow(settings: RunWorkflowSettings, step: Step) -> None:
    if not step.record.result:
        step.report(_pinned(settings, step))
    pinned = step.record.result
    definition = Definition.model_validate(pinned["definition"])
    definition.identified(step_ids_for(definition, pinned["workflow"]))
    workflows = (*step.scope.workflows, pinned["workflow"])
    table = step.input
    if pinned["columns"]:
        table = step.stored_table(
            "workflow", pinned["columns"], [Row(*row) for row in pinned["rows"]]
        )
    named = {TRIGGER: table}
    scope = replace(step.scope, flow_name=definition.name, variables=pinned["variables"])
    scope.workflows, scope.named, scope.errors = workflows, named, []
    scope.within = f"{step.record.key}/"
    scope.authors = (
        *step.scope.authors,
        *map(Actor.of, User.objects.filter(pk=pinned["author"] or 0)),
    )
    for vault in step.run.vaults.all():
        scope.require_open(vault)
    ending = step.run_steps(definition.steps, "workflow", table, scope)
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
    check_runnable(workflow, called=True)
    definition, given, run = definition_of(workflow), dict(settings.variables), step.run
    trigger = TRIGGERS[definition.trigger_type]
    # What its own trigger would hand it comes from the caller, unless a file or email is named.
    start = Start({name: step.scope.variables.get(name) for name in trigger.variables})
    if trigger.by_hand and trigger.subject in given:
        start = trigger.by_hand(given.pop(trigger.subject), definition.trigger_settings, run.actor)
    days = days_for(run.workflow or workflow, run.zone)  # Its saves count for the caller.
    own = values_for(definition.variables, given, days, run.actor)
    with step.transaction():
        if not step.dry_run:
            note_use(workflow)
        close_like_its_files(run, own | start.variables)
        run.vaults.add(*filter(None, [start.vault]))
    return {
        "workflow": workflow.pk,
        "author": workflow.version.author_id,
        "definition": definition.as_data(),
        "variables": own | start.variables,
        "columns": start.columns,
        "rows": [[row.values, row.files, row.record] for row in start.rows],
    }


RUN_WORKFLOW_ACTION = Action(
    RUN_WORKFLOW,
    "Run Workflow",
    "Logic",
    "Runs another workflow on this step's input, and passes on its last table.",
    RunWorkflowSettings,
    _run_workflow,
    check=_check,
    nests=True,
    icon="workflow",
)
