"""Retrying or dismissing many items. One that is refused does not stop the others."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from common.errors import SparkError
from common.iterables import batched
from common.text import counted
from core.accounts.actor import Actor
from workflows.definitions.validation import TRIGGER
from workflows.definitions.versions import definition_of
from workflows.handling import attention, retrying
from workflows.handling.sources import source_for, sources_of
from workflows.models import Handling, HandlingQuerySet, Run, Sending

HELD = "Its email is held or was rejected. Release it first, or dismiss this."


@dataclass
class BulkResult:
    count: int = 0
    runs: list[Run] = field(default_factory=list)
    # By reason, the ids of those that stay as they were.
    refused: dict[str, list[str]] = field(default_factory=dict)
    left: int = 0  # Beyond what one request takes.

    def refuse(self, ids: Sequence[object], reason: object) -> None:
        if ids:
            self.refused.setdefault(str(reason), []).extend(map(str, ids))

    def problems(self, verb: str) -> list[str]:
        return [
            f"{counted(len(ids), 'item')} could not be {verb}. {reason}"
            for reason, ids in self.refused.items()
        ]


def retry_each(items: HandlingQuerySet, actor: Actor, most: int | None = None) -> BulkResult:
    """Oldest first, until `most` have been retried."""
    result, chosen = BulkResult(), items.visible_to(actor).needing_attention()
    in_order = attention.with_subjects(chosen).prefetch_related("mailbox__connection")
    found = list(in_order.order_by("email__received", "email__sequence", "pk"))
    held_back = {each.pk for each in found if each.email and each.email.is_held_or_rejected}
    result.refuse(sorted(held_back), HELD)
    for ids, separable in _batches([each for each in found if each.pk not in held_back]):
        if not separable and (taken := _brought_along(ids, result.runs)):
            result.count += len(taken)
            ids = [pk for pk in ids if pk not in taken]
        if most is not None and result.count >= most:
            result.left += len(ids)
        elif ids:
            _retry(ids, separable, actor, result)
    return result


def _brought_along(ids: Sequence[int], runs: Sequence[Run]) -> set[int]:
    """By a run that makes a total."""
    found, started = Handling.objects.filter(pk__in=ids), {run.pk for run in runs}
    return {pk for pk, run in found.values_list("pk", "run") if run in started}


def _batches(items: Sequence[Handling]) -> Iterator[tuple[Sequence[int], bool]]:
    """A transaction each, and whether its items get runs of their own."""
    workflows = {each.workflow_id: each.workflow for each in items}
    sources = {pk: sources_of(definition_of(each)) for pk, each in workflows.items() if each}
    groups: dict[tuple[object, ...], list[int]] = defaultdict(list)
    for each in items:
        source = source_for(each, sources.get(each.workflow_id, []))
        own_run = source == TRIGGER
        groups[own_run, each.workflow_id, own_run or each.run_id, source is None].append(each.pk)
    for (alone, *_), ids in groups.items():
        for some in batched(ids, retrying.RUNS_AT_ONCE if alone else retrying.ITEMS_A_RUN):
            yield some, bool(alone)


def _retry(ids: Sequence[int], separable: bool, actor: Actor, result: BulkResult) -> None:
    rows = Handling.objects.filter(pk__in=ids)
    try:
        count = rows.needing_attention().count()
        result.runs += retrying.retry(rows, actor)
        result.count += count
    except SparkError as error:
        if not separable or len(ids) == 1:
            result.refuse(ids, error)
            return
        for pk in ids:
            _retry([pk], False, actor, result)


def dismiss_each(items: HandlingQuerySet, actor: Actor) -> BulkResult:
    result, chosen = BulkResult(), items.visible_to(actor).needing_attention()
    # Listed once: by workflow, SQLite would read all that each has ever handled.
    by_workflow: dict[int | None, list[tuple[int, str]]] = defaultdict(list)
    for workflow, pk, cause in chosen.order_by("pk").values_list("workflow", "pk", "cause"):
        by_workflow[workflow].append((pk, cause))
    for own in by_workflow.values():
        for some in batched(own, attention.DISMISSED_AT_ONCE):
            _dismiss(dict(some), items, actor, result)
    return result


def _dismiss(
    causes: dict[int, str], among: HandlingQuerySet, actor: Actor, result: BulkResult
) -> None:
    """`among` still applies, as an item may have been retried and failed anew meanwhile."""
    try:
        result.count += attention.dismiss(among.filter(pk__in=causes), actor)
    except SparkError as error:
        result.refuse(list(causes), error)
        return
    if ids := [pk for pk, cause in causes.items() if cause == Handling.Cause.RESTORE]:
        redoing = Run.objects.filter(handlings__in=ids, sending=Sending.NOTHING)
        result.runs += [run for run in redoing.distinct() if run not in result.runs]
