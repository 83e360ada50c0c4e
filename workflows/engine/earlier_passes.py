"""Which records of a run's other passes are a step's own, though the workflow has been edited."""

from collections.abc import Mapping

from django.db.models import Min, Q, QuerySet

from workflows.definitions.schema import Definition, StepDefinition, each_step
from workflows.definitions.versions import definition_of_run
from workflows.models import Run, StepRun


def records_of(
    record: StepRun, workflow: int, today: Mapping[str, StepDefinition]
) -> QuerySet[StepRun]:
    """`workflow` holds the step. `today` has every step of the run's version, by key."""
    alike = StepRun.objects.filter(run__in=record.run.passes, action=record.action)
    alike = alike.exclude(run=record.run)
    alike = alike.filter(turn__in=[record.turn, ""]) if record.turn else alike
    if record.key not in today:
        return alike.filter(key=record.key)
    own = Q(pk__in=[])
    for run, key, path in alike.values_list("run", "key").annotate(Min("path")).order_by():
        is_top = key == record.key and "/" not in key
        if is_top or _is_own(record.key, workflow, today, Run.objects.get(pk=run), key, path):
            own |= Q(run=run, key=key)
    return alike.filter(own)


def _is_own(
    own_key: str, workflow: int, today: Mapping[str, StepDefinition], run: Run, key: str, path: str
) -> bool:
    """A step that has moved into or out of a nested workflow has a new key."""
    outer, _, inner = path.rpartition(".workflow.")
    pinned = caller.result if outer and (caller := run.step_at(outer)) else {}
    # Another workflow in the same place has the same keys, for other steps.
    is_beside = key.rpartition("/")[0] == own_key.rpartition("/")[0]
    is_replaced = is_beside and pinned.get("workflow", workflow) != workflow
    if key in today and not is_replaced:
        return key == own_key
    top, step = definition_of_run(run), today[own_key]
    holder = Definition.model_validate(pinned["definition"]) if pinned else top
    if any(each.id == own_key for _, each in each_step(top.steps)):
        return False
    old = _step_at(holder, inner)
    if old.settings == step.settings:
        return True
    # It was reworded too, unless one of the two is found unchanged as another step.
    then = [each for _, each in each_step(holder.steps)]
    return not (_is_among(old, list(today.values())) or _is_among(step, then))


def _is_among(step: StepDefinition, steps: list[StepDefinition]) -> bool:
    return any((each.action, each.settings) == (step.action, step.settings) for each in steps)


def definition_at(run: Run, path: str) -> StepDefinition:
    """Of the record with this path, which may be in a workflow that the run has called."""
    outer, _, inner = path.rpartition(".workflow.")
    if outer and (caller := run.step_at(outer)):
        return _step_at(Definition.model_validate(caller.result["definition"]), inner)
    return _step_at(definition_of_run(run), inner)


def _step_at(definition: Definition, path: str) -> StepDefinition:
    """In a record's path, a loop has the number of its turn."""
    steps, parts = definition.steps, path.split(".")
    for number, place in zip(parts[:-1:2], parts[1::2], strict=True):
        steps = steps[int(number) - 1].branch("steps" if place.isdecimal() else place)
    return steps[int(parts[-1]) - 1]
