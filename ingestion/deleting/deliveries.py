"""The Mailbox's copy of a deleted email goes once nobody else has it or is owed it.

Its row stays without content, so that the sender's redelivery is still recognised.
"""

from collections.abc import Collection
from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet

from core.errors import SparkError
from ingestion.models import Delivery, Fate, Ledger, Listed, Outcome
from ingestion.saving.intents import SAVES, Intent, active_intents
from ingestion.saving.rules import Rules
from ingestion.saving.save import Origin
from ingestion.sources.workspace import WORKSPACE
from records.models import DeletedEmail, Mailbox, SavedEmail
from workflows.models import DIRECT, UNFINISHED, Run, WorkflowState


def give_up_deliveries(emails: Collection[SavedEmail]) -> None:
    """Call it in the transaction that deletes them."""
    for email in emails:
        # Bytes alone would also find another day's delivery of the same text.
        Delivery.objects.filter(
            blob=email.original_id,
            received__gte=email.received,
            received__lt=email.received + timedelta(seconds=1),
        ).update(deleted_key=email.key)
    copies = Outcome.objects.filter(email__in=emails, ledger__folder__mailbox__kind=WORKSPACE.name)
    for id, key in copies.values_list("provider_id", "email__key"):
        Delivery.objects.filter(pk=id, deleted_key="").update(deleted_key=key)


def given_up() -> QuerySet[Delivery]:
    return Delivery.objects.filter(blob__isnull=False).exclude(deleted_key="")


def remove_deliveries(keys: Collection[str] | None = None) -> set[str]:
    """Of those that were given up, or just of these emails. Gives the hashes that they named."""
    waiting = given_up() if keys is None else given_up().filter(deleted_key__in=keys)
    if not (ids := list(waiting.values_list("pk", flat=True))):
        return set()
    intents, unknown = active_intents([WorkflowState.ACTIVE, WorkflowState.PAUSED])
    if unknown or _someone_is_saving():
        return set()
    mailbox, freed = Mailbox.objects.get(kind=WORKSPACE.name, connection=None), set()
    try:
        readers = [_Reader(each, mailbox) for each in intents if each.is_for(mailbox)]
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
        step.action in SAVES and str(step.settings.get("mailbox")).casefold() == WORKSPACE.name
        for step in steps
    )


def _is_shared(delivery: Delivery) -> bool:
    if SavedEmail.objects.filter(original=delivery.blob_id, key=delivery.deleted_key).exists():
        return True
    ledgers = Ledger.objects.filter(folder__mailbox=delivery.mailbox_id)
    its = Outcome.objects.filter(ledger__in=ledgers, provider_id=str(delivery.pk))
    return its.exclude(email=None).exists()


class _Reader:
    def __init__(self, intent: Intent, mailbox: Mailbox) -> None:
        self._rules = Rules.of(intent.settings, None, intent.since)
        self._target = Origin(mailbox, WORKSPACE).target(intent.settings, None).pk or 0

    def is_owed(self, delivery: Delivery) -> bool:
        if not self._rules.covers(delivery.received):
            return False
        if DeletedEmail.objects.filter(object=self._target, key=delivery.deleted_key).exists():
            return False
        left_out = Outcome.objects.filter(
            ledger__folder__mailbox=delivery.mailbox_id,
            ledger__object=self._target,
            provider_id=str(delivery.pk),
            fate=Fate.LEFT_OUT,
        )
        settings = left_out.values_list("ledger__settings", flat=True)
        return not any(each.get("filters") == self._rules.lasting() for each in settings)


@transaction.atomic
def _empty(delivery: Delivery) -> None:
    Delivery.objects.filter(pk=delivery.pk).update(blob=None, mail_from="", recipient="")
    listed = Listed.objects.filter(folder__mailbox=delivery.mailbox_id)
    listed.filter(provider_id=str(delivery.pk)).update(gone=True)
