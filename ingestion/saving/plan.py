"""What saving an email would mean. Nothing here writes."""

from dataclasses import dataclass
from datetime import datetime
from functools import partial

from core.deadline import Deadline
from core.text import fingerprint
from files.mime import Email, Envelope, safe_name
from files.passwords import passwords_for
from files.unpack.tree import Found, Unpacking
from ingestion.saving.job import Job
from ingestion.saving.parts import PlannedPart, Sieve
from ingestion.sources.base import RawMessage
from records.models import SavedEmail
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
    def original(self) -> str:
        return self.message.sha256

    @property
    def provisional(self) -> bool:
        return self.message.provisional or self.message.waiting

    def completes(self, record: SavedEmail) -> bool:
        """Whether this is a better copy of an email that was saved from a provisional one."""
        if record.waiting:
            return not self.message.waiting
        return record.provisional and not self.provisional

    @property
    def wanted(self) -> list[Found]:
        return [planned.part for planned in self.parts if not planned.reason]

    @property
    def unpacked_bytes(self) -> int:
        """Those that are not saved count too, as they are held until the batch is done."""
        outermost = (planned.part for planned in self.parts if not planned.inside)
        return sum(len(inner.content) for part in outermost for inner in part.within())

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


def files_in(message: RawMessage, email: Email, job: Job, deadline: Deadline) -> list[Found]:
    """The email's parts, with what they hold."""
    missing = set(map(safe_name, message.not_saved))
    files = [Found.of(part) for part in email.parts if part.name not in missing]
    if job.keeping.unpack and (job.keeping.save_attachments or job.filter.reads_content):
        passwords = partial(passwords_for, email.envelope.from_address, job.target.vault_id)
        Unpacking(passwords, job.blocked, deadline).open_all(files)
    return files


def plan_for(message: RawMessage, email: Email, files: list[Found], job: Job) -> Plan:
    parts = list(Sieve(job.filter, job.blocked, job.keeping.save_attachments).plan(files))
    # A placeholder is listed without its bytes, so that no later step takes it for the file.
    missing = {safe_name(name): reason for name, reason in message.not_saved.items()}
    parts += [PlannedPart(Found(name, "", b"", ""), reason) for name, reason in missing.items()]
    return Plan(message, email, key_of(email.envelope, message.ref.arrival), parts)
