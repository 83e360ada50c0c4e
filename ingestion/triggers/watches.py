"""Which Email Received workflows are up to date, so that their mailbox's check may speak for them.

A workflow is up to date while each message that it has yet to deal with is beyond the check's
cursors. Only a poll that began after the last check to find mail can make it so.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from django.db.models import QuerySet

from core.text import fingerprint
from files.accepted import blocked_extensions
from ingestion.models import Watch
from ingestion.saving.rules import Rules
from ingestion.saving.settings import Selection
from records.models import Mailbox
from workflows.engine.step import Step
from workflows.models import Version, Workflow, WorkflowState


def terms_of(mailbox: Mailbox, blocked: Collection[str]) -> Callable[[Version, Selection], str]:
    """Change any of these, and the mail that has been checked deserves another look."""
    filters = mailbox.connection.filters if mailbox.connection else {}
    shared = fingerprint(filters, mailbox.vault.pk, sorted(blocked))
    return lambda version, settings: fingerprint(
        shared,
        version.pk,
        str(version.workflow.activated_at),
        settings.model_dump_json(exclude_defaults=True),
    )


@contextmanager
def polling(
    workflow: Workflow, settings: Selection, mailbox: Mailbox, step: Step
) -> Iterator[None]:
    """Around a poll's save. One that crashes, fails or leaves something is followed by another."""
    terms = terms_of(mailbox, blocked_extensions())(workflow.version, settings)
    begun = {"mailbox": mailbox, "poll": step.run.pk, "up_to_date": False, "terms": terms}
    with step.transaction():
        Watch.objects.update_or_create(workflow=workflow, defaults=begun)
    yield
    result = step.record.result
    # Old mail can be marked unread again, which no listing shows.
    only_unread = Rules.of(settings, mailbox.connection).only_unread
    if not (step.record.error or result["unfinished"] or only_unread):
        with step.transaction():
            undisturbed = Watch.objects.filter(workflow=workflow, poll=step.run.pk)
            undisturbed.update(up_to_date=True, ledgers=result["covered"]["ledgers"])


def up_to_date() -> QuerySet[Watch]:
    return Watch.objects.filter(
        up_to_date=True, workflow__state=WorkflowState.ACTIVE, workflow__check_failing=False
    )


def needs_poll(watches: QuerySet[Watch]) -> None:
    """At its next turn. A poll that is under way does not count, as it may have listed already."""
    watches.exclude(poll=0).update(poll=0, up_to_date=False)
