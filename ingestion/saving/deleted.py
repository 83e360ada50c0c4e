"""Tells which emails were deleted from a data object on purpose, so that none comes back."""

from collections import defaultdict
from collections.abc import Collection

from django.db.models import Q

from ingestion.models import Fate
from ingestion.saving.known import KnownEmails
from ingestion.saving.ledger import Verdict
from ingestion.saving.plan import Plan
from records.models import DataObject, DeletedEmail


def deleted_among(plans: Collection[Plan], target: DataObject, known: KnownEmails) -> set[Plan]:
    """It asks nothing if, when `target` was read, no email had ever been deleted from it."""
    if not (plans and target.deletions):
        return set()
    # An import gives an email another arrival, and so another key. Its bytes still tell.
    originals = {plan.original for plan in plans if plan.email.envelope.message_id}
    alike = Q(object=target, key__in={plan.key for plan in plans})
    alike |= Q(object=target, original__in=originals)
    by_key, same_bytes = defaultdict(list), set()
    for mark in DeletedEmail.objects.filter(alike):
        by_key[mark.key].append(mark)
        same_bytes |= {mark.original} & originals
    sure = {p for p in plans if any(mark.digest == p.email.digest for mark in by_key[p.key])}
    likely = [
        plan
        for plan in plans
        if plan not in sure
        and (plan.original in same_bytes or any(_fits(plan, mark) for mark in by_key[plan.key]))
    ]
    # One that has a record of its own is not the one that was deleted.
    return sure | (set(likely) - known.find(likely, reread=False).keys())


def _fits(plan: Plan, mark: DeletedEmail) -> bool:
    """With the same key. A later parser may digest the same bytes differently."""
    return mark.provisional or plan.provisional or mark.original == plan.original


def as_deleted(plans: Collection[Plan]) -> list[Verdict]:
    return [Verdict(plan.message.ref, Fate.DELETED) for plan in plans]
