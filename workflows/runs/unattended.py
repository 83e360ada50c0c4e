"""The steps that a workflow would take in a run that nobody starts, read from its definition."""

from collections.abc import Collection, Iterator, Mapping

from django.utils import timezone
from pydantic import ValidationError

from common.errors import SparkError
from core.accounts.actor import Actor
from workflows.definitions.schema import (
    RUN_WORKFLOW,
    Definition,
    StepDefinition,
    each_step,
    tidy_name,
)
from workflows.definitions.variables import values_for
from workflows.definitions.versions import definition_of
from workflows.models import StepRun, Workflow
from workflows.runs.starting import days_for
from workflows.table import Table
from workflows.tags import Tags

Foreseen = tuple[StepDefinition, Tags] | None


def steps_of(
    workflow: Workflow, definition: Definition, actions: Collection[str]
) -> Iterator[Foreseen]:
    """Those of these actions, also in nested workflows, with variables at their defaults.

    None stands for one whose variables are known only when it runs.
    """
    return _steps_in(workflow, definition, actions, {}, ())


def _steps_in(
    workflow: Workflow,
    definition: Definition,
    actions: Collection[str],
    given: Mapping[str, str],
    callers: tuple[int, ...],
) -> Iterator[Foreseen]:
    callers = (*callers, workflow.pk)
    for _, step in each_step(definition.steps):
        if step.action not in (*actions, RUN_WORKFLOW):
            continue
        try:
            values = {}
            if definition.variables or given:  # Most have none, and the days take a query.
                values = values_for(definition.variables, given, days_for(workflow), Actor.system())
            tags = Tags(values, Table(StepRun()), workflow.name, timezone.now())
            if step.action in actions:
                yield step, tags
                continue
            name = tidy_name(str(tags.fill(step.settings.get("workflow", ""))))
            for inner in Workflow.objects.filter(name=name).exclude(pk__in=callers):
                its = definition_of(inner)
                if next(_steps_in(inner, its, actions, {}, callers), False) is not False:
                    handed = tags.fill(step.settings.get("variables", {}))
                    texts = {name: str(value) for name, value in handed.items()}
                    yield from _steps_in(inner, its, actions, texts, callers)
        except (SparkError, ValidationError):
            yield None
