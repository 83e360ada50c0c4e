"""Who may run, resume and change a workflow.

A workflow has its last author's access, and a resumed run that of whoever started it. Someone
outside a limited vault must neither borrow that access nor take it away. A run keeps the token
that started it, so the token's limits hold on the worker too.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from common.errors import NotAllowed
from core.accounts.actor import Actor
from core.models import Scope
from vaults import policy
from vaults.models import Vault
from workflows.definitions.schema import RUN_WORKFLOW, Definition, each_step, tidy_name
from workflows.definitions.validation import references_of
from workflows.models import HandlingQuerySet, Run, Version, Workflow
from workflows.references import WORKFLOW
from workflows.registry import ACTIONS
from workflows.tags import tags_in


def vaults_named(definition: Definition, author: Actor) -> set[int]:
    """The vaults that its settings lead to, and those of the workflows that it runs."""
    found: set[int] = set()
    for each in with_nested([definition]):
        for reference in references_of(each):
            if not any(tags_in(reference.name)):
                found.update(reference.ref.vaults(reference.name, author) if reference.name else ())
            elif reference.ref.roams:
                return set(Vault.objects.visible_to(author).shared().values_list("pk", flat=True))
    return found


def vaults_of(workflow: Workflow) -> set[int]:
    """Of its latest version. A trigger that names no place adds those that it has led it to."""
    version = workflow.version
    named = vaults_named(version.parsed, version.actor)
    if not (others := set(policy.limited_vaults()) - named):
        return named
    runs = Run.objects.filter(version=version, dry_run=False).exclude(trigger="manual")
    return named | others.intersection(runs.values_list("vaults", flat=True).distinct())


def is_closed(workflow: Workflow, actor: Actor) -> bool:
    return bool(policy.closed_among(actor, vaults_of(workflow)))


def require_to_run(actor: Actor, workflow: Workflow, dry_run: bool = False) -> None:
    policy.require(actor, Scope.RUN, *vaults_of(workflow), subject=workflow)
    _require_to_send(actor, [] if dry_run else [workflow.version.parsed])


def vaults_of_run(run: Run) -> set[int]:
    """One that stopped or waits before it has reached a vault can still be seen from outside."""
    return {*vaults_named(run.parsed, run.actor), *run.vaults.values_list("pk", flat=True)}


def require_to_step_in(actor: Actor, run: Run) -> None:
    policy.require(actor, Scope.RUN, *vaults_of_run(run), subject=f"Run {run.pk}")


def require_to_resume(actor: Actor, run: Run) -> None:
    require_to_step_in(actor, run)
    _require_to_send(actor, definitions_of_run(run))
    require_to_settle(actor, run.handlings.needing_attention())
    if not run.of_workflow:
        actor.require(Scope.SAVE)


def require_to_settle(actor: Actor, items: HandlingQuerySet) -> None:
    """An outsider's retry could not reach the vault, and a dismissal would keep work from it."""
    actor.require(Scope.RUN)
    for workflow in Workflow.objects.filter(pk__in=items.values("workflow")):
        policy.require(actor, Scope.RUN, *vaults_of(workflow), subject=workflow)


def require_to_manage(actor: Actor, workflow: Workflow | None, *definitions: Definition) -> None:
    """`definitions` are those that the change lets run."""
    vaults = vaults_of(workflow) if workflow else ()
    policy.require(actor, Scope.MANAGE, *vaults, subject=workflow)
    _require_to_send(actor, definitions)
    if actor.is_limited:
        raise NotAllowed(
            "A token with limits cannot manage workflows, as they start by themselves with all "
            "of their author's access. Use a token without limits."
        )


def readable_definition(actor: Actor, version: Version) -> dict[str, Any] | None:
    """It may name mailboxes and data objects that are beyond a token's limits."""
    return None if actor.is_limited else version.definition


def _require_to_send(actor: Actor, definitions: Iterable[Definition]) -> None:
    if actor.may(Scope.SEND):
        return
    definitions = list(definitions)
    if sends(definitions) or any(each.notify for each in definitions):
        actor.require(Scope.SEND)


def sends(definitions: Iterable[Definition], *, loads_too: bool = True) -> bool:
    """Whether any step may send, here or in a workflow that these run."""
    sending = {name for name, e in ACTIONS.items() if e.sends and (loads_too or not e.loads)}
    return any(
        any(tags_in(called_by(each)))  # A variable could name any workflow.
        or any(step.action in sending for _, step in each_step(each.steps))
        for each in with_nested(definitions)
    )


def loads_elsewhere(definition: Definition) -> bool:
    """Whether any step may load into another system."""
    return any(
        any(tags_in(called_by(each)))
        or any(ACTIONS[s.action].loads for _, s in each_step(each.steps) if s.action in ACTIONS)
        for each in with_nested([definition])
    )


def called_by(caller: Definition) -> list[str]:
    calls = (each for each in references_of(caller) if each.ref is WORKFLOW and each.name)
    return [tidy_name(each.name) for each in calls]


def with_nested(definitions: Iterable[Definition]) -> Iterator[Definition]:
    waiting, seen = list(definitions), set[str]()
    while waiting:
        yield (definition := waiting.pop())
        if names := set(called_by(definition)) - seen:
            seen |= names
            waiting += (each.version.parsed for each in Workflow.objects.filter(name__in=names))


def definitions_of_run(run: Run) -> Iterable[Definition]:
    """It goes on in the versions that it started with, whatever they are today."""
    nested = run.steps.filter(action=RUN_WORKFLOW).values_list("result", flat=True)
    pinned = [run.definition, *(result["definition"] for result in nested if result)]
    return map(Definition.model_validate, pinned)
