"""What a token needs for a workflow or a run.

A run keeps the token that started it, so its limits hold on the worker too.
"""

from collections.abc import Iterable

from core.errors import NotAllowed
from core.models import Scope, User
from core.tokens import require
from workflows.definition import RUN_WORKFLOW, Definition, each_step, tidy_name
from workflows.editing import definition_of
from workflows.models import Run, Workflow
from workflows.registry import ACTIONS
from workflows.tags import tags_in


def sends(definitions: Iterable[Definition]) -> bool:
    """Whether any step may send, here or in a workflow that these run."""
    waiting, seen = list(definitions), set()
    while waiting:
        for _, step in each_step(waiting.pop().steps):
            if step.action in ACTIONS and ACTIONS[step.action].sends:
                return True
            name = tidy_name(str(step.settings.get("workflow", "")))
            if step.action != RUN_WORKFLOW or name in seen:
                continue
            if any(tags_in(name)):  # A variable could name any workflow.
                return True
            seen.add(name)
            waiting += map(definition_of, Workflow.objects.filter(name=name))
    return False


def _require_for(user: User, scope: Scope, definitions: Iterable[Definition]) -> None:
    require(user, scope)
    definitions = list(definitions)
    if sends(definitions) or any(each.notify for each in definitions):
        require(user, Scope.SEND)


def require_to_run(user: User, workflow: Workflow, dry_run: bool = False) -> None:
    _require_for(user, Scope.RUN, [] if dry_run else [definition_of(workflow)])


def definitions_of_run(run: Run) -> Iterable[Definition]:
    """It goes on in the versions that it started with, whatever they are today."""
    nested = run.steps.filter(action=RUN_WORKFLOW).values_list("result", flat=True)
    pinned = [run.definition, *(result["definition"] for result in nested if result)]
    return map(Definition.model_validate, pinned)


def require_to_resume(user: User, run: Run) -> None:
    _require_for(user, Scope.RUN, definitions_of_run(run))
    if not run.of_workflow:
        require(user, Scope.SAVE)


def require_to_manage(user: User, *definitions: Definition) -> None:
    _require_for(user, Scope.MANAGE, definitions)
    if is_limited(user):
        raise NotAllowed(
            "A token with limits cannot manage workflows, as they start by themselves with all "
            "of their author's access. Use a token without limits."
        )


def is_limited(user: User) -> bool:
    return bool(user.token and user.token.limited)
