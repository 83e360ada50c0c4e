"""One check of a mailbox for all its Email Received workflows.

It saves nothing. A workflow that may have something to do stays due, and its own poll follows.
The check speaks only for a workflow that is up to date: each message that it has yet to deal with
is beyond the check's cursors. Only a poll that began after the last check to find mail makes it so.
"""

import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache

from django.db import InterfaceError, OperationalError, transaction
from django.db.models import QuerySet
from django.utils import timezone

from common.deadline import Deadline
from common.errors import SparkError
from common.iterables import batched
from common.schema import Schema
from common.text import fingerprint
from core.accounts.actor import Actor
from files.uploads import blocked_extensions
from ingestion.mailboxes import mailbox_named, opened, source_of
from ingestion.models import Folder, Listed, MailboxCheck, Outcome, OutcomeState, Watch
from ingestion.saving.filters import MailFilter, Rules
from ingestion.saving.ledger import ROWS_A_WRITE
from ingestion.saving.matching import Matcher
from ingestion.saving.settings import Selection
from ingestion.triggers.screening import Findings, LeftOut, Screen, Watcher
from ingestion.turns import turn_on
from records.models import Mailbox
from vaults.models import RESERVED_NAME
from vaults.registry import Use
from workflows.definitions.schema import StepDefinition
from workflows.definitions.versions import latest_versions
from workflows.engine import scheduler
from workflows.engine.step import Step
from workflows.models import Schedule, Version, Workflow, WorkflowState
from workflows.registry import TRIGGERS, Action

logger = logging.getLogger(__name__)

EMAIL_RECEIVED_TYPE = "email_received"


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


class CheckSettings(Schema):
    mailbox: int


def _on(topic: str) -> QuerySet[Watch]:
    if topic == RESERVED_NAME:
        return up_to_date().filter(mailbox__kind=RESERVED_NAME, workflow__schedules__topic=topic)
    return up_to_date().filter(mailbox__connection__name=topic, workflow__schedules__topic=topic)


def screen(topic: str, due: list[int]) -> list[int]:
    """Gives those that need a poll, and sees that the mailbox is checked for the others."""
    covered = dict(_on(topic).values_list("workflow", "mailbox"))
    # For one workflow, a check costs as much as the poll.
    if len(covered) < 2 or covered.keys().isdisjoint(due):
        return due
    if not _start_check(next(iter(covered.values()))):
        return due
    return [pk for pk in due if pk not in covered]


@transaction.atomic
def _start_check(mailbox: int) -> bool:
    """False if the last one failed or was cancelled, which leaves this turn to the polls."""
    check, _ = MailboxCheck.objects.select_for_update().get_or_create(mailbox_id=mailbox)
    if check.run and not check.run.finished:
        return True
    if failed := check.run is not None:  # One that succeeds is deleted.
        needs_poll(Watch.objects.filter(mailbox=mailbox))
        check.run = None
    else:
        step = StepDefinition(action=CHECK_MAILBOX.name, settings={"mailbox": mailbox})
        check.run = scheduler.start_poll(CHECK_MAILBOX.label, step)
    check.save(update_fields=["run"])
    return not failed


def _check(settings: CheckSettings, step: Step) -> None:
    checks = MailboxCheck.objects.select_related("mailbox__connection__vault")
    if not (check := checks.filter(mailbox=settings.mailbox, run=step.run).first()):
        return
    try:
        with turn_on(check.mailbox.name, step):
            _check_for_all(check, step)
    except (OperationalError, InterfaceError):
        raise
    except Exception as error:
        if not isinstance(error, SparkError):
            logger.exception("A mailbox could not be checked.")
        # Each poll then meets the fault itself, and tells its own workflow's people.
        with step.transaction():
            needs_poll(check.mailbox.watches.all())


def _check_for_all(check: MailboxCheck, step: Step) -> None:
    mailbox, began = check.mailbox, timezone.now()
    # Before the listing, so that mail which comes meanwhile leaves its workflows due.
    schedules = list(Schedule.objects.filter(topic=mailbox.name))
    watchers = _watchers_of(mailbox, step.deadline)
    current, found = [each for each in watchers if not each.needs_poll], Findings()
    if current:
        use = Use(step.deadline, dry_run=True)  # Some POP3 servers hide what has been fetched.
        with opened(mailbox, source_of(mailbox), use) as source:
            found = Screen(source, step.deadline).look(current, check.cursors)
    for some in batched(found.left_out, ROWS_A_WRITE):
        with step.transaction():
            _write_down(some)
    _commit(check, watchers, found, step)
    clear = {each.watch.workflow_id for each in watchers if not each.needs_poll}
    with step.transaction():
        scheduler.count_as_polled([each for each in schedules if each.workflow_id in clear], began)


def _watchers_of(mailbox: Mailbox, deadline: Deadline) -> list[Watcher]:
    @cache
    def may_read(author: Actor) -> bool:
        try:
            return mailbox_named(mailbox.name, author, for_workflow=True) == mailbox
        except SparkError:
            return False

    watches = {each.workflow_id: each for each in _on(mailbox.name)}
    versions = latest_versions().filter(workflow__in=watches)
    shared = MailFilter.model_validate(mailbox.connection.filters if mailbox.connection else {})
    blocked, vault = blocked_extensions(), mailbox.vault
    terms, watchers = terms_of(mailbox, blocked), []
    for version in versions.filter(workflow__trigger_type=EMAIL_RECEIVED_TYPE):
        given = {k: v for k, v in version.definition["trigger"].items() if k != "type"}
        settings = TRIGGERS[EMAIL_RECEIVED_TYPE].settings.model_validate(given)
        watch = watches[version.workflow_id]
        stale = watch.terms != terms(version, settings) or not may_read(version.actor)
        matcher = Matcher(Rules(shared, settings), vault.pk, blocked, deadline, settings.unpack)
        watchers.append(Watcher(watch, settings, matcher, stale))
    return watchers


def _write_down(left_out: list[LeftOut]) -> None:
    """As each poll would have, so the Explorer can tell, and no later poll reads them again."""
    listed = {(each.ledger.folder_id, each.ref.id): each.ref for each in left_out}
    # One writer at a time, as in a save.
    folders = Folder.objects.filter(pk__in={folder for folder, _ in listed}).order_by("pk")
    list(folders.select_for_update(no_key=True).values_list("pk"))
    Listed.objects.bulk_create(
        [
            Listed(folder_id=folder, provider_id=ref.id, received=ref.received, size=ref.size)
            for (folder, _), ref in listed.items()
        ],
        ignore_conflicts=True,
    )
    Outcome.objects.bulk_create(
        [
            Outcome(
                ledger_id=each.ledger.pk,
                provider_id=each.ref.id,
                fate=OutcomeState.LEFT_OUT,
                reason=each.setting,
            )
            for each in left_out
        ],
        ignore_conflicts=True,
    )


def _commit(check: MailboxCheck, watchers: list[Watcher], found: Findings, step: Step) -> None:
    """The cursors move together with the marks on those for whom they pass over something."""
    watches = check.mailbox.watches
    with step.transaction():
        if found.new_mail:  # Also those that are paused, or were polling meanwhile.
            judged = [each.watch.poll for each in watchers if not each.needs_poll]
            needs_poll(watches.exclude(poll__in=judged))
        else:
            needs_poll(watches.filter(poll__in=[w.watch.poll for w in watchers if w.needs_poll]))
        MailboxCheck.objects.filter(pk=check.pk).update(cursors=check.cursors | found.cursors)


CHECK_MAILBOX = Action(
    name="check_mailbox",
    label="Check a mailbox",
    group="Trigger",
    description="Finds which Email Received workflows have new mail to save.",
    settings=CheckSettings,
    perform=_check,
    in_workflows=False,
)
