"""Tells which emails were deleted from a data object on purpose, so that none comes back."""

from collections import defaultdict
from collections.abc import Collection

from django.db.models import Q

from ingestion.saving.plan import Plan
from records.models import DataObject, DeletedEmail


def find_marks(plans: Collection[Plan], homes: Collection[DataObject]) -> None:
    """Give identified plans their marks. It asks nothing if `homes` had no deletion when read."""
    if not (plans and (sources := [each.pk for each in homes if each.deletions])):
        return
    alike = Q(object__in=sources, key__in={plan.key for plan in plans})
    alike |= Q(object__in=sources, fingerprint__in={plan.fingerprint for plan in plans})
    alike |= Q(object__in=sources, original__in={p.original for p in plans if p.is_stamped})
    by_hash = defaultdict(list)
    for mark in DeletedEmail.objects.filter(alike):
        for name in (mark.key, mark.original, mark.fingerprint):
            by_hash[name].append(mark)
    for plan in plans:
        marks = [*by_hash[plan.fingerprint], *(m for m in by_hash[plan.key] if _fits(plan, m))]
        # The first release left no fingerprint, but the bytes tell a copy with another arrival.
        marks += by_hash[plan.original] if plan.is_stamped else []
        # One that has a record of its own is not the one that was deleted.
        plan.marks = [] if plan.record else marks


def _fits(plan: Plan, mark: DeletedEmail) -> bool:
    """With the same key. A later parser may digest the same bytes differently."""
    same = mark.digest == plan.email.digest or mark.original == plan.original
    return same or mark.provisional or plan.provisional
