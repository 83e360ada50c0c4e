"""The emails and files that need a person."""

from collections.abc import Mapping, Sequence

from django.db import transaction
from django.db.models import Q

from common.iterables import batched
from common.text import counted
from core.accounts import audit
from core.accounts.actor import Actor
from files.models import File
from workflows.access import require_to_settle
from workflows.handling.claims import REASONS, Cause, State
from workflows.handling.retrying import redo_without_sending
from workflows.models import IN_REVIEW, Handling, HandlingQuerySet, Run
from workflows.reviews.standing import restate

# No run failed for these. Many come at once, and one answer serves them all.
DECISIONS = (Cause.EDIT, Cause.RESTORE)
DISMISSED_AT_ONCE = 10_000  # Within SQLite's limit on parameters.


def needing_attention(actor: Actor) -> HandlingQuerySet:
    """Without held mail that is about to get its verdict, which needs nobody yet."""
    unchecked = Q(cause=Cause.HELD, email__verdict="", email__check_failures=0)
    found = Handling.objects.needing_attention().visible_to(actor).exclude(unchecked)
    return with_subjects(found).order_by("pk")


def with_subjects(items: HandlingQuerySet) -> HandlingQuerySet:
    related = items.select_related("workflow", "run", "email", "file")
    return related.defer("email__body", "run__definition", "run__variables")


def left_by(run: Run, actor: Actor) -> HandlingQuerySet:
    return needing_attention(actor).left_undone().filter(run=run)


def names_of_files(items: Sequence[Handling]) -> dict[int, str]:
    """By id, those that are left to do."""
    names: dict[int, str] = {}
    for ids in batched({pk for each in items for pk in each.files_left}, 900):
        names.update(File.objects.filter(pk__in=ids).values_list("pk", "name"))
    return names


def file_names(item: Handling, names: Mapping[int, str]) -> list[str]:
    return [names[pk] for pk in sorted(item.files_left) if pk in names]


def title_of(item: Handling, names: Mapping[int, str] | None = None) -> str:
    """The file that is at fault, or else the email."""
    known = names_of_files([item]) if names is None else names
    if item.failed_files and (own := file_names(item, known)):
        return ", ".join(own)
    return item.file.name if item.file else item.email.subject if item.email else item.name


def workflow_name(item: Handling) -> str:
    return item.workflow.name if item.workflow else item.run.name if item.run else ""


@transaction.atomic
def dismiss(items: HandlingQuerySet, actor: Actor) -> int:
    """Their later steps will not run. Held mail is released or rejected instead.

    A restore has also forgotten what was loaded from its mail, so that goes on without sending.
    """
    chosen = items.visible_to(actor).needing_attention().exclude(cause__in=[Cause.HELD, *IN_REVIEW])
    ids = chosen.values_list("pk", flat=True)
    some = list(ids[: DISMISSED_AT_ONCE + 1])  # Or each query below would find them anew.
    rows = Handling.objects.needing_attention()
    rows = rows.filter(pk__in=some if len(some) <= DISMISSED_AT_ONCE else ids)
    require_to_settle(actor, rows)
    names = sorted(set(rows.values_list("workflow__name", flat=True)), key=str)
    count = rows.count()
    if (forgotten := rows.filter(cause=Cause.RESTORE)).exists():
        # Nothing can be loaded from held mail yet, so it is asked about again if it is released.
        still_held = forgotten.filter(email__held=True)
        still_held.move(State.ATTENTION, cause=Cause.HELD, reason=REASONS[Cause.HELD])
        redo_without_sending(forgotten, actor)
    beside_reviews = list(rows.filter(reviews__settled=False))
    rows.exclude(cause=Cause.HELD).move(State.DISMISSED)
    restate(beside_reviews)
    if count:
        of = ", ".join(name or "a deleted workflow" for name in names)
        audit.record(actor, "Dismissed emails and files", f"{counted(count, 'item')} of {of}")
    return count
