"""Alerts about Needs attention: one fault for each workflow and cause, while it has items."""

from collections.abc import Iterable
from dataclasses import replace

from django.db import transaction
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from common.text import counted
from core.events import Alert, EventKind
from outbound.audience import EMAIL, Recipient, on_lists, person, subscribers
from outbound.models import Fault
from outbound.notifications.alerts import RETURNED_ALERT, recovered, report_fault
from records.models import SavedEmail
from workflows.definitions.notify import owners
from workflows.definitions.versions import definition_of
from workflows.handling.claims import Cause
from workflows.models import (
    UNFINISHED,
    Handling,
    HandlingQuerySet,
    Run,
    Status,
    Workflow,
    WorkflowState,
)

# No event has this kind: the list itself is watched.
NEEDS_ATTENTION = EventKind("attention.needed", "Items need attention")
KEY_PREFIX = "attention "
WITHHELD = "They are in a vault that is closed to you. One of its members can see them."
WHY: dict[str, str] = {
    Cause.FAILED: "Their steps did not finish.",
    Cause.EDIT: "They are older mail, which matches since an edit or a migration of the mailbox.",
    Cause.RESTORE: "SPARK was restored, and they may have been handled after the backup was made.",
    Cause.UNDONE: "Their load was undone.",
}


def waiting_items() -> HandlingQuerySet:
    """Held mail has an alert of its own."""
    return Handling.objects.needing_attention().filter(cause__in=WHY, workflow__isnull=False)


def _key(workflow: int, cause: str) -> str:
    return f"{KEY_PREFIX}{workflow} {cause}"


def _needing(count: int) -> str:
    return f"{counted(count, 'item')} need{'s' * (count == 1)} attention"


def announce_items() -> None:
    """Looks at the list itself, since items come and go without any run failing."""
    groups = waiting_items().values_list("workflow", "cause").distinct()
    waiting = {_key(*each): each for each in groups}
    faults = {each.key: each for each in Fault.objects.filter(key__startswith=KEY_PREFIX)}
    for key in waiting.keys() - faults.keys():
        _begin(*waiting[key])
    for key in faults.keys() - waiting.keys():
        _end(faults[key])


@transaction.atomic
def _begin(workflow_id: int, cause: str) -> None:
    items = waiting_items().filter(workflow=workflow_id, cause=cause)
    # A run that is still finding them would give too low a count.
    if not items.exists() or items.filter(run__status__in=UNFINISHED).exists():
        return
    workflow = Workflow.objects.get(pk=workflow_id)
    definition, audience = definition_of(workflow), list[Recipient]()
    if definition.notify_owner and workflow.state != WorkflowState.DRAFT:
        audience += map(person, owners(workflow.version.author))
    audience += on_lists(rule for rule in definition.notify if rule.on_failure)
    _report(workflow, cause, items, _without_loops(audience, items))


def tell_of_failure(workflow: Workflow, kind: str, failure: Alert, to: list[Recipient]) -> None:
    """For a failed run that left items. Whoever has heard of earlier ones hears no more."""
    items = waiting_items().filter(workflow=workflow, cause=Cause.FAILED)
    _report(workflow, Cause.FAILED, items, to, kind, failure)


def was_told(workflow: Workflow, error: str) -> bool:
    """Whether the alert about its items gave this same error."""
    fault = Fault.objects.filter(key=_key(workflow.pk, Cause.FAILED)).first()
    return bool(fault and fault.detail.startswith(f"{error}\n"))


def _report(
    workflow: Workflow,
    cause: str,
    items: HandlingQuerySet,
    audience: list[Recipient],
    kind: str = NEEDS_ATTENTION,
    failure: Alert | None = None,
) -> None:
    key, alert = _key(workflow.pk, cause), _describe(workflow, cause, items, failure)
    if cause == Cause.FAILED and not Fault.objects.filter(key=key).exists():
        # The same failure may have been told before it had any item. Its fault then goes on.
        same = Fault.objects.filter(workflow=workflow, detail__in=items.values("run__error"))
        Fault.objects.filter(pk__in=list(same.values_list("pk", flat=True)[:1])).update(key=key)
    report_fault(key, kind, alert, audience, workflow)
    listening = _without_loops(subscribers(NEEDS_ATTENTION, timezone.now()), items)
    report_fault(key, NEEDS_ATTENTION, alert, listening, workflow)


def _describe(
    workflow: Workflow, cause: str, items: HandlingQuerySet, failure: Alert | None
) -> Alert:
    count, url = items.count(), f"{reverse('attention')}?workflow={workflow.pk}"
    vaults = {
        vault
        for path in ("email__vault", "file__vault", "run__vaults")
        for vault in items.values_list(path, flat=True).distinct()
        if vault
    }
    data = {"workflow": workflow.name}
    facts = data | {"count": count, "cause": str(cause)}
    if failure:
        detail = f"{failure.detail}\n\n{_needing(count)}. Any more join them without another alert."
        vaults |= set(failure.vaults)
        return replace(
            failure, detail=detail, url=url, vaults=vaults, data={**failure.data, **facts}
        )
    outline = Alert(f"{workflow.name}: items need attention", WITHHELD, url, (), data)
    detail = f"{WHY[cause]} Retry or dismiss them."
    return Alert(f"{workflow.name}: {_needing(count)}", detail, url, vaults, facts, outline)


def _without_loops(audience: Iterable[Recipient], items: HandlingQuerySet) -> list[Recipient]:
    everyone = list(audience)
    returned = SavedEmail.objects.filter(RETURNED_ALERT, pk__in=items.values("email"))
    if everyone and not items.exclude(email__in=returned).exists():
        return [each for each in everyone if each.channel != EMAIL]
    return everyone


@transaction.atomic
def _end(fault: Fault) -> None:
    workflow, cause = fault.workflow, fault.key.rpartition(" ")[2]
    assert workflow
    # In this order, so that a retry which fails meanwhile shows in one or the other.
    retries = Q(follows__isnull=False) | Q(round__gt=0) | Q(handlings__updated_at__gt=fault.since)
    if workflow.runs.filter(retries, status__in=UNFINISHED).exists():
        return
    if not waiting_items().filter(workflow=workflow, cause=cause).exists():
        recovered(fault.key, _last_word(workflow, cause))


def _last_word(workflow: Workflow, cause: str) -> str:
    if waiting_items().filter(workflow=workflow).exists():
        return f"{workflow.name}: some items are dealt with, and others still need attention"
    runs = Run.objects.worth_listing().filter(workflow=workflow, dry_run=False)
    last = runs.exclude(finished_at=None).order_by("finished_at").last()
    if cause == Cause.FAILED and last and last.status == Status.SUCCEEDED:
        return f"{workflow.name} has recovered"
    return f"{workflow.name}: nothing needs attention any more"
