"""Tells approvers, and a workflow's owner, what waits for them."""

from collections.abc import Iterator

from django.db.models import Q

from core.events import Alert
from core.models import Event, User
from outbound.audience import Recipient, on_lists, person
from outbound.notifications.alerts import tell, without_loops
from workflows.definitions.notify import owners
from workflows.definitions.versions import definition_of
from workflows.models import WorkflowState
from workflows.reviews.deciding import approvers_of, with_role
from workflows.reviews.events import CHANGED, WAITING, reviews_of

KINDS = (WAITING, CHANGED)


def announce_review(event: Event, alert: Alert) -> None:
    """A subscriber who is named too hears once, since both have the same occasion."""
    named = _former_approvers(event) if event.kind == CHANGED else _those_who_decide(event, alert)
    for recipient in without_loops(set(named), event):
        tell(recipient, f"event {event.pk}", event.kind, alert)


def _former_approvers(event: Event) -> Iterator[Recipient]:
    names, role = event.payload["approvers"], event.payload["role"]
    named = Q(username__in=names if isinstance(names, list) else [names]) | with_role(role)
    return map(person, User.objects.filter(named, is_active=True))


def _those_who_decide(event: Event, alert: Alert) -> Iterator[Recipient]:
    reviews = list(reviews_of(event))
    approvers = [[*map(person, approvers_of(each))] for each in reviews if each.is_approval]
    yield from (each for some in approvers for each in some)
    able = {each for each in set[Recipient]().union(*approvers) if each.may_hear_of(alert.vaults)}
    has_approvers = approvers and all(able.intersection(some) for some in approvers)
    can_be_approved = has_approvers and not any(each.caution for each in reviews)
    if not (reviews and (workflow := reviews[0].workflow)) or can_be_approved:
        return
    definition = definition_of(workflow)
    if definition.notify_owner and workflow.state != WorkflowState.DRAFT:
        yield from map(person, owners(workflow.version.author))
    yield from on_lists(rule for rule in definition.notify if rule.on_failure)
