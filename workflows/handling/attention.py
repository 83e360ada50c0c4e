"""The emails and files that need a person."""

from typing import Any

from django.db import transaction
from django.db.models import Q

from core import audit
from core.models import User
from core.text import counted
from files.models import File
from workflows.handling.claims import Cause, State
from workflows.models import Handling, HandlingQuerySet


def needing_attention(user: User | None) -> HandlingQuerySet:
    """Without held mail that is about to get its verdict, which needs nobody yet."""
    unchecked = Q(cause=Cause.HELD, email__verdict="", email__check_failures=0)
    found = Handling.objects.needing_attention().visible_to(user).exclude(unchecked)
    related = found.select_related("workflow", "run", "email", "file")
    return related.defer("email__body", "run__definition", "run__variables").order_by("pk")


def file_names(item: Handling) -> list[str]:
    """Of those that are left to do."""
    files = File.objects.filter(pk__in=item.files_left).order_by("pk")
    return list(files.values_list("name", flat=True))


def title_of(item: Handling) -> str:
    """The file that is at fault, or else the email."""
    if item.failed_files and (names := file_names(item)):
        return ", ".join(names)
    return item.file.name if item.file else item.email.subject if item.email else item.name


def describe(item: Handling) -> dict[str, Any]:
    return {
        "id": item.pk,
        "workflow": item.workflow.name if item.workflow else item.run.name if item.run else "",
        "run": item.run_id,
        "title": title_of(item),
        "subject": item.email.subject if item.email else None,
        "record": item.email_id,
        "files": item.files_left,
        "file_names": file_names(item),
        "cause": item.cause,
        "reason": item.reason,
    }


@transaction.atomic
def dismiss(items: HandlingQuerySet, user: User | None) -> int:
    """Their later steps will not run. Held mail is released or rejected instead."""
    chosen = items.visible_to(user).needing_attention().exclude(cause=Cause.HELD)
    rows = Handling.objects.filter(pk__in=chosen.values("pk"))
    names = sorted(set(rows.values_list("workflow__name", flat=True)), key=str)
    if count := rows.move(State.DISMISSED):
        of = ", ".join(name or "a deleted workflow" for name in names)
        audit.record("Dismissed emails and files", f"{counted(count, 'item')} of {of}")
    return count
