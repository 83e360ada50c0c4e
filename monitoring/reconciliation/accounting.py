"""Gives each message of a folder its standing."""

from dataclasses import dataclass, field
from typing import Any

from ingestion.models import Fate
from ingestion.saving.ledger import Verdict
from monitoring.models import Standing
from monitoring.reconciliation.evidence import Evidence, Message
from monitoring.reconciliation.readers import Reader

MOVED, COPY = "moved", "copy"
LONGEST_TEXT = 300
STANDING_OF: dict[str, Standing] = {
    Fate.FAILED: Standing.FAILED,
    Fate.WAITING: Standing.HELD,
    Fate.DELETED: Standing.DELETED,
    Fate.LEFT_OUT: Standing.LEFT_OUT,
}
ATTACHMENTS_TO_COME = "Its attachments are still to come."
A_COPY = "It is a copy of a saved email."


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
        return Finding(message, Standing.UNACCOUNTED, reason, owed, alarming=missed)
    against = [v for reader, v in verdicts.items() if v and not message.is_saved_for(reader)]
    if message.records and not any(each.fate == Fate.FAILED for each in against):
        return Finding(message, *_standing_of_saved(message), owed)
    if message.deleted_from:
        against.append(Verdict(message.ref, Fate.DELETED, "It was deleted on purpose."))
    return _weightiest(message, against or _without_workflows(message, evidence, readers))


def _awaits(reader: Reader, message: Message) -> bool:
    """Email Received also starts a run for an email that something else saved first."""
    if not message.is_saved_for(reader):
        return reader.homes.isdisjoint(message.deleted_from)
    return bool(reader.job.watcher) and not message.outcome_for(reader)


def _standing_of_saved(message: Message) -> tuple[Standing, str]:
    kept = [record for record in message.records if not record.rejected]
    if not kept:
        return Standing.DELETED, "A person rejected it."
    if any(record.held for record in kept):
        return Standing.HELD, "Its sender is not verified."
    if all(record.waiting for record in kept):
        return Standing.HELD, ATTACHMENTS_TO_COME
    return Standing.SAVED, A_COPY if message.is_copy else ""


def _without_workflows(
    message: Message, evidence: Evidence, readers: list[Reader]
) -> list[Verdict]:
    """Empty if a save by hand asked for it, and did not get as far."""
    recorded = [Verdict(message.ref, Fate(each.fate), each.reason) for each in message.outcomes]
    if any(each.fate != Fate.LEFT_OUT for each in recorded):
        return recorded
    if not (message.envelope or message.fault):
        return recorded
    verdicts = []
    for reader in readers:
        if not (verdict := evidence.verdict(message, reader)):
            return []
        verdicts.append(verdict)
    unreadable = [Verdict(message.ref, Fate.FAILED, message.fault)] if message.fault else []
    return verdicts or recorded or unreadable


def _weightiest(message: Message, verdicts: list[Verdict]) -> Finding:
    for fate, standing in STANDING_OF.items():
        if verdict := next((each for each in verdicts if each.fate == fate), None):
            reason = ATTACHMENTS_TO_COME if fate == Fate.WAITING else verdict.reason
            return Finding(message, standing, reason)
    return Finding(message, Standing.UNACCOUNTED, "No active workflow saves it.", alarming=True)


def moved_from(message: Message, evidence: Evidence, readers: list[Reader]) -> Finding | None:
    """For a message outside these readers' folders. Whoever moved it may have read it too."""
    if message.records or message.deleted_from or not message.envelope:
        return None
    wanting = [each for each in readers if not evidence.verdict(message, each, any_read=True)]
    if not wanting:
        return None
    # With no filter, anything that the owner files away matches.
    alarming = any(each.workflow and each.job.filter.lasting() for each in wanting)
    reason = "It matches, but is in a folder that is not read for it."
    return Finding(message, MOVED, reason, alarming=alarming)
