"""Deletes emails for good, with all that holds their content."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from functools import cache

from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet

from common.errors import RetryableError, SparkError
from common.iterables import batched
from core.accounts import audit
from core.accounts.actor import Actor
from core.background import wake
from core.models import Event, Scope
from files.events import FILE_RECEIVED
from files.models import File
from files.store.blob_gc import remove_unnamed
from ingestion.events import EMAIL_SAVED
from ingestion.models import Delivery, Ledger, Listed, Outcome, OutcomeState
from ingestion.saving.filters import Rules
from ingestion.saving.save import Origin
from ingestion.saving.workflow_saves import SAVES, ConfiguredSave, workflow_saves
from ingestion.sources.workspace import WORKSPACE
from records.models import Attachment, DataObject, DeletedEmail, Mailbox, SavedEmail
from tables.data_objects import OnHold, refuse_if_held
from tables.kinds import records_of
from upkeep.awaited import Awaited
from upkeep.emptying import (
    Doomed,
    StillNeeded,
    Transaction,
    close_handlings_of,
    empty_reports_of,
    empty_runs_of,
)
from vaults import policy
from vaults.models import RESERVED_NAME
from workflows.models import DIRECT, UNFINISHED, Queue, Run, WorkflowState

# The Mailbox's copy of a deleted email goes once nobody else has it or is owed it.
#
# Its row stays without content, so that the sender's redelivery is still recognised.


def give_up_deliveries(emails: Collection[SavedEmail]) -> None:
    """Call it in the transaction that deletes them."""
    for email in emails:
        # Bytes alone would also find another day's delivery of the same text.
        Delivery.objects.filter(
            blob=email.original_id,
            received__gte=email.received,
            received__lt=email.received + timedelta(seconds=1),
        ).update(deleted_key=email.key)
    copies = Outcome.objects.filter(email__in=emails, ledger__folder__mailbox__kind=RESERVED_NAME)
    for id, key in copies.values_list("provider_id", "email__key"):
        Delivery.objects.filter(pk=id, deleted_key="").update(deleted_key=key)


def given_up() -> QuerySet[Delivery]:
    return Delivery.objects.filter(blob__isnull=False).exclude(deleted_key="")


def remove_deliveries(keys: Collection[str] | None = None) -> set[str]:
    """Of those that were given up, or just of these emails. Gives the hashes that they named."""
    waiting = given_up() if keys is None else given_up().filter(deleted_key__in=keys)
    if not (ids := list(waiting.values_list("pk", flat=True))):
        return set()
    configured, unknown = workflow_saves([WorkflowState.ACTIVE, WorkflowState.PAUSED])
    if unknown or _someone_is_saving():
        return set()
    mailbox, freed = Mailbox.objects.get(kind=RESERVED_NAME, connection=None), set()
    try:
        readers = [_Reader(each, mailbox) for each in configured if each.is_for(mailbox)]
    except SparkError:  # Until its settings are mended, nobody can say what it is owed.
        return set()
    for pk in ids:
        delivery = waiting.filter(pk=pk).first()
        if delivery and not (_is_shared(delivery) or any(r.is_owed(delivery) for r in readers)):
            freed.add(delivery.blob_id or "")
            _empty(delivery)
    return freed


def _someone_is_saving() -> bool:
    by_hand = Run.objects.filter(status__in=UNFINISHED, trigger=DIRECT, dry_run=False)
    steps = (run.parsed.steps[0] for run in by_hand)
    return any(
        step.action in SAVES and str(step.settings.get("mailbox")).casefold() == RESERVED_NAME
        for step in steps
    )


def _is_shared(delivery: Delivery) -> bool:
    if SavedEmail.objects.filter(original=delivery.blob_id, key=delivery.deleted_key).exists():
        return True
    ledgers = Ledger.objects.filter(folder__mailbox=delivery.mailbox_id)
    its = Outcome.objects.filter(ledger__in=ledgers, provider_id=str(delivery.pk))
    return its.exclude(email=None).exists()


class _Reader:
    def __init__(self, save: ConfiguredSave, mailbox: Mailbox) -> None:
        self._rules = Rules.of(save.settings, None, save.since)
        self._target = Origin(mailbox, WORKSPACE).target(save.settings, Actor.system()).pk or 0

    def is_owed(self, delivery: Delivery) -> bool:
        if not self._rules.covers(delivery.received):
            return False
        if DeletedEmail.objects.filter(object=self._target, key=delivery.deleted_key).exists():
            return False
        left_out = Outcome.objects.filter(
            ledger__folder__mailbox=delivery.mailbox_id,
            ledger__object=self._target,
            provider_id=str(delivery.pk),
            fate=OutcomeState.LEFT_OUT,
        )
        settings = left_out.values_list("ledger__settings", flat=True)
        return not any(each.get("filters") == self._rules.lasting() for each in settings)


@transaction.atomic
def _empty(delivery: Delivery) -> None:
    Delivery.objects.filter(pk=delivery.pk).update(blob=None, mail_from="", recipient="")
    listed = Listed.objects.filter(folder__mailbox=delivery.mailbox_id)
    listed.filter(provider_id=str(delivery.pk)).update(gone=True)


# Deletes emails with all that holds their content. docs/how-to/retention.md says what stays.


TIDY_TASK = "upkeep.tidy"
RETENTION = Actor.system("retention")
EMAILS_A_TRANSACTION = 50
_QUOTED_IN_EVENTS = {"name", "from", "from_address", "subject"}


def copies_of(
    source: DataObject, emails: Collection[SavedEmail], actor: Actor
) -> QuerySet[SavedEmail]:
    """These, with the other records of the same emails. A forgery takes no genuine one with it."""
    sound = Q(fingerprint__in={each.fingerprint for each in emails if not each.is_held_or_rejected})
    same = sound | Q(held=True) | Q(rejected=True) | Q(original__in={e.original_id for e in emails})
    # Not `source.emails`, for which SQLite would walk through the whole data object.
    in_source = DataObject.objects.filter(pk=OuterRef("object")).filter(pk=source.pk)
    alike = SavedEmail.objects.filter(fingerprint__in={each.fingerprint for each in emails})
    alike = alike.exclude(vault__in=policy.limited_against(actor))
    return alike.filter(same, Exists(in_source)).defer("body").order_by("pk")


def files_of(emails: Collection[SavedEmail]) -> QuerySet[File]:
    """What was unpacked or downloaded is attached too."""
    return File.objects.filter(attachment__email__in=emails)


@contextmanager
def expiring(source: DataObject) -> Iterator[None]:
    """A transaction in which the retention that `source` was read with still holds."""
    with transaction.atomic():
        if refuse_if_held(source).keep_days != source.keep_days:
            raise OnHold(f"The retention of {source} has changed.")
        yield


def delete_email(email: SavedEmail, actor: Actor) -> None:
    policy.require(actor, Scope.DELETE, email.vault_id)

    @contextmanager
    def unless_held() -> Iterator[None]:
        with transaction.atomic():
            refuse_if_held(email.object)
            yield

    _delete(email.object, copies_of(email.object, [email], actor), unless_held, actor)
    wake(TIDY_TASK, Queue.BACKFILLS)


def _delete(
    source: DataObject, doomed: QuerySet[SavedEmail], guarded: Transaction, actor: Actor
) -> None:
    if not (emails := list(doomed.all())):
        return
    # First and in steps, as outputs can be long. If this is cut short, the emails are still there.
    empty_runs_of(_doomed(emails), guarded)
    empty_reports_of(emails, guarded)
    with guarded():
        if not (emails := list(doomed.all())):
            return
        empty_runs_of(_doomed(emails), guarded)  # Any that has begun meanwhile.
        close_handlings_of(_doomed(emails))
        freed = _remove(source, emails, actor)
    freed |= remove_deliveries({each.key for each in emails})
    with suppress(RetryableError):  # The hourly task tries again.
        remove_unnamed(freed)


def _doomed(emails: list[SavedEmail]) -> Doomed:
    return Doomed({each.pk for each in emails}, set(files_of(emails).values_list("pk", flat=True)))


def _remove(source: DataObject, emails: list[SavedEmail], actor: Actor) -> set[str]:
    """Gives the hashes of the bytes that they named."""
    ids = [each.pk for each in emails]
    files = list(files_of(emails).values_list("pk", "blob", "event_key"))
    give_up_deliveries(emails)
    _remember(source, emails)
    _empty_events(EMAIL_SAVED, [str(pk) for pk in ids], ids)
    Attachment.objects.filter(email__in=ids).delete()
    # The latest first, as a file is made after its container.
    for some in batched(sorted(files, reverse=True), 500):
        _empty_events(FILE_RECEIVED, [key for _, _, key in some], ids)
        batch = File.objects.filter(pk__in=[pk for pk, _, _ in some])
        batch.update(parent=None)
        batch.delete()
    SavedEmail.objects.filter(pk__in=ids).defer("body").delete()
    what = f"{records_of(source, len(ids))} of {source} ({', '.join(map(str, ids))})"
    first, last = (
        f"{pick(each.received for each in emails):%Y-%m-%d %H:%M}" for pick in (min, max)
    )
    what += f", received {first}{f' to {last}' * (last != first)} UTC"
    audit.record(actor, "Deleted email", what, private=source.vault.is_personal)
    return {blob for _, blob, _ in files} | {each.original_id for each in emails}


def _remember(source: DataObject, emails: list[SavedEmail]) -> None:
    DeletedEmail.objects.bulk_create(
        DeletedEmail(
            object=source,
            key=each.key,
            digest=each.digest,
            original=each.original_id,
            fingerprint=each.fingerprint,
            provisional=each.provisional,
            withheld=each.is_held_or_rejected,
        )
        for each in emails
    )
    DataObject.objects.filter(pk=source.pk).update(deletions=F("deletions") + 1)
    outcomes = Outcome.objects.filter(email__in=emails)
    outcomes.update(fate=OutcomeState.DELETED, email=None, reason="", retry_at=None)


def _empty_events(kind: str, keys: list[str], emails: list[int]) -> None:
    """They stay, as runs and the feed's positions hang on them."""
    found = Event.objects.filter(kind=kind, key__in=keys)
    events = [each for each in found if each.payload.get("email") in emails]
    for event in events:
        event.payload |= dict.fromkeys(event.payload.keys() & _QUOTED_IN_EVENTS, "")
    Event.objects.bulk_update(events, ["payload"])
    Event.objects.filter(pk__in=[each.pk for each in events]).update(pending=False, announced=True)


def _past(source: DataObject, cutoff: datetime) -> list[QuerySet[SavedEmail]]:
    old = source.emails.filter(received__lt=cutoff).defer("body").order_by("received", "pk")
    return [old.filter(archived_at=None), old.filter(archived_at__isnull=False)]


def count_emails_before(source: DataObject, cutoff: datetime, actor: Actor) -> int:
    closed = policy.limited_against(actor)
    return sum(rows.exclude(vault__in=closed).count() for rows in _past(source, cutoff))


def expire_emails(source: DataObject, cutoff: datetime) -> Iterator[None]:
    awaited = cache(lambda: Awaited(source))  # Most hours have nothing to delete.

    def expire(emails: list[SavedEmail]) -> None:
        old = copies_of(source, emails, RETENTION).filter(received__lt=cutoff)
        old = old.exclude(fingerprint__in=awaited().among(list(old.all())))
        _delete(source, old, lambda: expiring(source), RETENTION)

    for rows in _past(source, cutoff):
        left = rows
        while batch := list(left[:EMAILS_A_TRANSACTION]):
            try:
                expire(batch)
            except StillNeeded:  # That one waits for the next hour, and the rest go.
                for email in batch:
                    with suppress(StillNeeded):
                        expire([email])
            at, last = batch[-1].received, batch[-1].pk
            left = rows.filter(received__gte=at).exclude(received=at, pk__lte=last)
            yield
