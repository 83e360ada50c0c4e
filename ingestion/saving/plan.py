"""What saving an email would mean. Nothing here writes."""

from dataclasses import dataclass
from datetime import datetime

from core.text import fingerprint
from files.mime import Email, Envelope, Part, safe_name
from files.programs import program_kind
from ingestion.models import SavedEmail
from ingestion.saving.job import Job
from ingestion.sources.base import RawMessage
from workflows.table import Column, Row

OUTPUT_COLUMNS: list[Column] = [
    {"name": "Subject", "type": "text"},
    {"name": "From", "type": "text"},
    {"name": "Received", "type": "datetime"},
    {"name": "Attachments", "type": "list"},
    {"name": "Record ID", "type": "number"},
]


def key_of(envelope: Envelope, received: datetime) -> str:
    return fingerprint(envelope.message_id, envelope.from_address, int(received.timestamp()))


@dataclass(frozen=True)
class PlannedPart:
    part: Part
    reason: str  # Why it is not saved. Empty if it is.


@dataclass(frozen=True, eq=False)
class Plan:
    message: RawMessage
    email: Email
    key: str
    parts: list[PlannedPart]

    @property
    def received(self) -> datetime:
        return self.message.ref.arrival.replace(microsecond=0)

    @property
    def identity(self) -> tuple[str, str]:
        return self.key, self.email.digest

    @property
    def provisional(self) -> bool:
        return self.message.provisional or self.message.waiting

    def completes(self, record: SavedEmail) -> bool:
        """Whether this is a better copy of an email that was saved from a provisional one."""
        if record.waiting:
            return not self.message.waiting
        return record.provisional and not self.provisional

    @property
    def wanted(self) -> list[Part]:
        return [planned.part for planned in self.parts if not planned.reason]

    def output_row(self, record: int | None = None, files: list[int] | None = None) -> Row:
        envelope, names = self.email.envelope, [part.name for part in self.wanted]
        return email_row(
            envelope.subject, envelope.sender, self.received, names, record, files or []
        )


def email_row(
    subject: str,
    sender: str,
    received: datetime,
    names: list[str],
    record: int | None,
    files: list[int],
) -> Row:
    headings = [column["name"] for column in OUTPUT_COLUMNS]
    values = dict(zip(headings, [subject, sender, received, names, record], strict=True))
    return Row(values, files, record)


def plan_for(message: RawMessage, email: Email, job: Job) -> Plan:
    missing = {safe_name(name): reason for name, reason in message.not_saved.items()}
    # A placeholder is listed without its bytes, so that no later step takes it for the file.
    parts = [
        PlannedPart(part, _why_not_saved(part, job))
        for part in email.parts
        if part.name not in missing
    ]
    parts += [
        PlannedPart(Part(name, "", b"", "", shown_in_text=False, content_id=""), reason)
        for name, reason in missing.items()
    ]
    return Plan(message, email, key_of(email.envelope, message.ref.arrival), parts)


def _why_not_saved(part: Part, job: Job) -> str:
    if part.shown_in_text:
        return "An image inside the text"
    if kind := program_kind(part.name, part.data, job.blocked):
        return f"A program or script, or another type that is not accepted (.{kind})"
    if setting := job.filter.judge_file(part.name):
        return f"Left out by {setting}"
    if not job.keeping.save_attachments:
        return "Save attachments is off"
    return ""
