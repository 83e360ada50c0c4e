"""Accounts for each message of a folder, from the mailbox, the ledger and the records."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from django.db.models import Q

from common.deadline import Deadline
from common.iterables import batched
from ingestion.models import Ledger, Outcome
from ingestion.models import OutcomeState as State
from ingestion.saving.ledger import changed_among
from ingestion.saving.matching import ScannedMessage, Verdict, download, scan
from ingestion.saving.plan import key_of
from ingestion.sources.base import MailFolder, MailSource, RawMessage, Ref, folder_key
from monitoring.models import ReconciledState
from monitoring.reconciliation.readers import Reader
from records.identity import header_key_of, is_copy_of
from records.models import DeletedEmail, Mailbox, SavedEmail

RECORD_FIELDS = [
    *("object", "vault", "mailbox", "key", "header_key", "fingerprint", "original", "received"),
    *("provisional", "waiting", "held", "rejected"),
]
# Past this many in a folder, headers are read only where the ledger leaves a doubt.
ALWAYS_NAMED = 1000
MOVED, COPY = "moved", "copy"
LONGEST_TEXT = 300
RECONCILED_AS: dict[str, ReconciledState] = {
    State.FAILED: ReconciledState.FAILED,
    State.WAITING: ReconciledState.HELD,
    State.DELETED: ReconciledState.DELETED,
    State.LEFT_OUT: ReconciledState.LEFT_OUT,
}
ATTACHMENTS_TO_COME = "Its attachments are still to come."
A_COPY = "It is a copy of a saved email."


@dataclass(eq=False)
class Message(ScannedMessage):
    outcomes: list[Outcome] = field(default_factory=list)
    records: list[SavedEmail] = field(default_factory=list)
    deleted_from: set[int] = field(default_factory=set)  # Data objects.

    @property
    def key(self) -> str:
        return key_of(self.envelope, self.ref.arrival) if self.envelope else ""

    @property
    def saved_key(self) -> str:
        return self.records[0].key if self.records else ""

    @property
    def header_key(self) -> str:
        return header_key_of(self.envelope, self.ref.arrival) if self.envelope else ""

    def outcome_for(self, reader: Reader) -> Outcome | None:
        return next((each for each in self.outcomes if reader.wrote(each.ledger)), None)

    def is_saved_for(self, reader: Reader) -> bool:
        left = reader.earlier.keep
        return any(record.object_id in reader.homes or left(record) for record in self.records)

    @property
    def is_copy(self) -> bool:
        """Whether each of its records was made from another message."""
        if saved := [each for each in self.outcomes if each.email_id]:
            return all(each.is_copy for each in saved)
        return all(record.key != self.key for record in self.records)


class Evidence:
    def __init__(
        self,
        mailbox: Mailbox,
        source: MailSource,
        folder: MailFolder,
        objects: Collection[int],
        deadline: Deadline,
    ) -> None:
        self.folder, self._source, self._deadline = folder, source, deadline
        self.key = folder_key(source, folder)
        ledgers = Ledger.objects.filter(folder__mailbox=mailbox, folder__key=self.key)
        self._ledgers = ledgers.in_bulk()
        self._folder_pk = next((each.folder_id for each in self._ledgers.values()), 0)
        # Whether the ledger has some message with another arrival or size than the mailbox.
        self.is_outdated = False
        self._records = SavedEmail.objects.filter(object__in=objects).only(*RECORD_FIELDS)
        self._deleted = DeletedEmail.objects.filter(object__in=objects)
        self._keys_met: Counter[str] = Counter()
        self._unread: dict[str, set[str] | None] = {}

    def about(self, refs: list[Ref], readers: list[Reader]) -> Iterator[Message]:
        for number, some in enumerate(batched(refs, self._source.page)):
            self._deadline.check()
            messages = self._from_ledger(list(some))
            named = number * self._source.page < ALWAYS_NAMED
            doubtful = [each for each in messages if _needs_headers(each, readers, named)]
            for _ in scan(self._source, doubtful):
                self._deadline.check()
            self._keys_met.update(m.key or m.saved_key for m in messages)
            end = (number + 1) * self._source.page
            following = refs[end : end + 1]
            self._recognise([each for each in doubtful if each.envelope], following)
            for message in (each for each in messages if not each.gone):
                yield message
                message.drop_content()

    def _from_ledger(self, refs: list[Ref]) -> list[Message]:
        messages = {ref.id: Message(ref) for ref in refs}
        changed = changed_among(refs, self._folder_pk, self._source)
        self.is_outdated |= bool(changed)
        ids = [ref.id for ref in refs if not changed.get(ref)]
        found = Outcome.objects.filter(ledger__in=self._ledgers, provider_id__in=ids)
        outcomes = list(found.order_by("-pk"))
        records = self._records.in_bulk({each.email_id for each in outcomes if each.email_id})
        for outcome in outcomes:
            outcome.ledger = self._ledgers[outcome.ledger_id]
            message = messages[outcome.provider_id]
            if outcome.email_id in records:
                message.records.append(records[outcome.email_id])
            elif outcome.fate == State.DELETED:
                message.deleted_from.add(outcome.ledger.object_id)
            elif outcome.fate == State.SAVED:  # It is no proof without its record.
                continue
            message.outcomes.append(outcome)
        return list(messages.values())

    def _whole(self, message: Message) -> RawMessage | None:
        if not (message.whole or message.problem or message.gone):
            self._deadline.check()
            list(download(self._source, [message]))
        return message.whole

    def _recognise(self, messages: list[Message], following: list[Ref]) -> None:
        """The next page may begin in the same second, with another email of the same key."""
        unfinished = {ref.received for ref in following if ref.received}
        keys = {each.key for each in messages}
        alike = Q(key__in=keys) | Q(header_key__in={each.header_key for each in messages})
        records, marks = defaultdict(list), defaultdict(list)
        for record in self._records.filter(alike):
            records[record.key].append(record)
            records[record.header_key].append(record)
        for mark in self._deleted.filter(key__in=keys):
            marks[mark.key].append(mark)
        for message in messages:
            homes = {each.object_id for each in message.records}
            found = dict.fromkeys(records[message.key] + records[message.header_key])
            # Different emails can share a key, and then only their content tells them apart.
            shared = self._keys_met[message.key] > 1 or message.ref.received in unfinished
            unknown = [each for each in found if each.object_id not in homes]
            self._match(message, unknown, marks[message.key], shared)
            message.drop_content()

    def _match(
        self, message: Message, records: list[SavedEmail], marks: list[DeletedEmail], shared: bool
    ) -> None:
        whole = partial(self._whole, message)
        for record in records:
            by_key = record.key == message.key and (record.provisional or not shared)
            if by_key or ((item := whole()) and is_copy_of(record, item.raw, item.ref.arrival)):
                message.records.append(record)
        for mark in marks:
            if mark.provisional or not shared or (whole() and mark.digest == _digest_of(message)):
                message.deleted_from.add(mark.object_id)

    def verdict(self, message: Message, reader: Reader, any_read: bool = False) -> Verdict | None:
        """Why this reader does not save it. None if it would."""
        ref, outcome, matcher = message.ref, message.outcome_for(reader), reader.matcher
        if outcome and outcome.fate != State.SAVED:
            return Verdict(ref, State(outcome.fate), outcome.reason)
        is_read = matcher.rules.only_unread and not any_read and self._is_read(ref)
        if not is_read and matcher.needs_content(message):
            self._whole(message)
        verdict = matcher.verdict(message)
        if is_read and not (verdict and verdict.fate == State.LEFT_OUT):
            return Verdict(ref, State.LEFT_OUT, "Only unread")
        return verdict

    def _is_read(self, ref: Ref) -> bool:
        if ref.folder not in self._unread:
            self._unread[ref.folder] = self._source.unread(self.folder)
        unread = self._unread[ref.folder]
        return unread is not None and ref.id not in unread


def _digest_of(message: Message) -> str:
    return email.digest if (email := message.parsed()) else ""


def _needs_headers(message: Message, readers: list[Reader], named: bool) -> bool:
    saved = message.records and not any(r.is_held_or_rejected or r.waiting for r in message.records)
    if not message.outcomes or (named and not saved):
        return True
    return not all(message.outcome_for(each) for each in readers if each.workflow)


@dataclass
class Finding:
    message: Message
    standing: str
    reason: str = ""
    # The active readers that have yet to get it.
    owed: list[Reader] = field(default_factory=list)
    alarming: bool = False

    def as_dict(self, folder: str) -> dict[str, Any]:
        ref, envelope, records = self.message.ref, self.message.envelope, self.message.records
        if self.message.deleted_from and not records:  # A report must not bring its words back.
            envelope = None
        return {
            "standing": str(self.standing),
            "reason": self.reason,
            "folder": folder,
            "provider_id": ref.id,
            "received": ref.received.isoformat() if ref.received else None,
            "sender": envelope.sender[:LONGEST_TEXT] if envelope else "",
            "subject": envelope.subject[:LONGEST_TEXT] if envelope else "",
            "email": records[0].pk if records else None,
            "queued_for": sorted({each.workflow.name for each in self.owed if each.workflow}),
        }


def account_for(message: Message, evidence: Evidence, readers: list[Reader]) -> Finding:
    """What an active workflow lacks outweighs any copy that was saved elsewhere."""
    active = [each for each in readers if each.workflow]
    verdicts = {each: evidence.verdict(message, each) for each in active if _awaits(each, message)}
    owed = [reader for reader, verdict in verdicts.items() if verdict is None]
    if lacking := [each for each in owed if not message.is_saved_for(each)]:
        missed = any(each.has_passed(message.ref.received) for each in lacking)
        reason = "A workflow passed it by." if missed else "Its workflow has not run since it came."
        return Finding(message, ReconciledState.UNACCOUNTED, reason, owed, alarming=missed)
    against = [v for reader, v in verdicts.items() if v and not message.is_saved_for(reader)]
    if message.records and not any(each.fate == State.FAILED for each in against):
        return Finding(message, *_state_of_saved(message), owed)
    if message.deleted_from:
        against.append(Verdict(message.ref, State.DELETED, "It was deleted on purpose."))
    return _weightiest(message, against or _without_workflows(message, evidence, readers))


def _awaits(reader: Reader, message: Message) -> bool:
    """Email Received also starts a run for an email that something else saved first."""
    if not message.is_saved_for(reader):
        return reader.homes.isdisjoint(message.deleted_from)
    return bool(reader.watcher) and not message.outcome_for(reader)


def _state_of_saved(message: Message) -> tuple[ReconciledState, str]:
    kept = [record for record in message.records if not record.rejected]
    if not kept:
        return ReconciledState.DELETED, "A person rejected it."
    if any(record.held for record in kept):
        return ReconciledState.HELD, "Its sender is not verified."
    if all(record.waiting for record in kept):
        return ReconciledState.HELD, ATTACHMENTS_TO_COME
    return ReconciledState.SAVED, A_COPY if message.is_copy else ""


def _without_workflows(
    message: Message, evidence: Evidence, readers: list[Reader]
) -> list[Verdict]:
    """Empty if a save by hand asked for it, and did not get as far."""
    recorded = [Verdict(message.ref, State(each.fate), each.reason) for each in message.outcomes]
    if any(each.fate != State.LEFT_OUT for each in recorded):
        return recorded
    if not (message.envelope or message.problem):
        return recorded
    verdicts = []
    for reader in readers:
        if not (verdict := evidence.verdict(message, reader)):
            return []
        verdicts.append(verdict)
    unreadable = [Verdict(message.ref, State.FAILED, message.problem)] if message.problem else []
    return verdicts or recorded or unreadable


def _weightiest(message: Message, verdicts: list[Verdict]) -> Finding:
    for fate, standing in RECONCILED_AS.items():
        if verdict := next((each for each in verdicts if each.fate == fate), None):
            reason = ATTACHMENTS_TO_COME if fate == State.WAITING else verdict.reason
            return Finding(message, standing, reason)
    return Finding(
        message, ReconciledState.UNACCOUNTED, "No active workflow saves it.", alarming=True
    )


def moved_from(message: Message, evidence: Evidence, readers: list[Reader]) -> Finding | None:
    """For a message outside these readers' folders. Whoever moved it may have read it too."""
    if message.records or message.deleted_from or not message.envelope:
        return None
    wanting = [each for each in readers if not evidence.verdict(message, each, any_read=True)]
    if not wanting:
        return None
    # With no filter, anything that the owner files away matches.
    alarming = any(each.workflow and each.matcher.rules.lasting() for each in wanting)
    reason = "It matches, but is in a folder that is not read for it."
    return Finding(message, MOVED, reason, alarming=alarming)
