"""A workflow has its last author's access, and a resumed run that of whoever started it.

Someone outside a limited vault must neither borrow that access nor take it away.
"""

from core.errors import NotAllowed
from core.models import User
from vaults.models import Vault
from workflows.definition import Definition
from workflows.editing import definition_of
from workflows.models import HandlingQuerySet, Run, Workflow
from workflows.validation import problems_of

CLOSED = "{} uses a vault that is closed to you. Ask one of the vault's members, or an admin."


def is_closed(workflow: Workflow, user: User) -> bool:
    version, open_to_user = workflow.version, Vault.objects.visible_to(user)
    beyond = Vault.objects.visible_to(version.author).shared().exclude(pk__in=open_to_user)
    if not beyond.exists():
        return False
    # Only its runs tell of a vault that a trigger or a variable leads it to.
    unattended = workflow.runs.filter(version=version, dry_run=False).exclude(trigger="manual")
    return unattended.filter(vaults__in=beyond).exists() or _needs_access_of(
        version.author, definition_of(workflow), user
    )


def require_open(workflow: Workflow, user: User) -> None:
    if is_closed(workflow, user):
        raise NotAllowed(CLOSED.format(workflow.name))


def require_open_items(items: HandlingQuerySet, user: User | None) -> None:
    """An outsider's retry could not reach the vault, and a dismissal would keep work from it."""
    if user:
        for workflow in Workflow.objects.filter(pk__in=items.values("workflow")):
            require_open(workflow, user)


def require_open_run(run: Run, user: User) -> None:
    """One that stopped before it reached the vault can still be seen from outside."""
    if run.user != user and _needs_access_of(run.user, run.parsed, user):
        raise NotAllowed(CLOSED.format(f"Run {run.pk}"))
    require_open_items(run.handlings.needing_attention(), user)


def _needs_access_of(other: User | None, definition: Definition, user: User) -> bool:
    mine, theirs = (
        {(problem.path, problem.field) for problem in problems_of(definition, each)}
        for each in (user, other)
    )
    return bool(mine - theirs)
