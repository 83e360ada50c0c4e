"""Whether a run that went through has left no mail behind.

A filter that starts at the last successful run would pass over whatever it had left.
"""

from django.db.models import QuerySet

from core import prepared
from workflows.definitions.schema import RUN_WORKFLOW, Definition, StepDefinition
from workflows.handling.sources import each_key
from workflows.models import Run, StepRun
from workflows.registry import ACTIONS
from workflows.runs.starting import days_for
from workflows.tags import tags_in


def left_no_mail(run: Run, definition: Definition) -> bool:
    names = [name for name, each in ACTIONS.items() if each.brings_in]
    saves = prepared.fetch(_steps_of, run.pk, names)
    if any(each.error or each.result.get("unfinished") for each in saves):
        return False
    steps = dict(each_key(definition))
    dated = {key for key, step in steps.items() if _has_varying_dates(step)}
    if not (dated and run.workflow):
        return True
    if dated - {each.key for each in saves}:  # An If or a gate has kept the run from it.
        return False
    choosing = [s.settings for key, s in steps.items() if key in dated or s.action == RUN_WORKFLOW]
    used, days = set(tags_in(choosing)), days_for(run.workflow, run.zone, run.started_at)
    return all(
        each.is_as_usual(run.variables.get(each.name), days)
        for each in definition.variables
        if each.name in used
    )


def _steps_of(run: int, actions: list[str]) -> QuerySet[StepRun]:
    return StepRun.objects.filter(run=run, action__in=actions)


def _has_varying_dates(step: StepDefinition) -> bool:
    backlog = ACTIONS[step.action].backlog if step.action in ACTIONS else None
    return bool(backlog and any(tags_in([step.settings.get(name) for name in backlog.bounds])))
