"""What saving an email would mean. Nothing here writes."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, partial

from core.deadline import Deadline
from core.text import fingerprint
from files.mime import Email, Envelope, safe_name
from files.passwords import passwords_for
from files.unpack.tree import Found, Unpacking
from ingestion.saving.job import Job
from ingestion.saving.parts import PlannedPart, Sieve
from ingestion.sources.base import RawMessage
from records.identity import fingerprint_of, header_key_of
from records.models import DeletedEmail, SavedEmail
from workflows.handling.rows import email_row
from workflows.table import Row


def key_of(envelope: Envelope, received: datetime) -> str:
    return fingerprint(envelope.message_id, envelope.from_address, int(received.timestamp()))


@dataclass(eq=False)
class Plan:
    message: RawMessage
    email: Email
    key: str
    parts: list[PlannedPart]
    # `KnownEmails.look_up` gives these, in dry runs too: the fingerprint that it has or would get,
    fingerprint: str = ""
    # its current record in the job's data object, or where that mail went before a move,
    record: SavedEmail | None = None
    # and its records in any vault. Those are there to adopt tokens from, and never to be shown.
    copies: list[SavedEmail] = field(default_factory=list)
    marks: list[DeletedEmail] = field(default_factory=list)  # What deletions of it left.
    deletions_seen: int = 0
    keeps_header_key: bool = True
    # The verdict on its sender and the reason, if `CopyChecks` needed them before the save.
    checked: tuple[str, str] | None = None

    @property
    def received(self) -> datetime:
        return self.message.ref.arrival.replace(microsecond=0)

    @cached_property
    def own_fingerprint(self) -> str:
        """What it gets if no copy of it is stored."""
        return fingerprint_of(self.email, self.received)

    @cached_property
    def header_key(self) -> str:
        return header_key_of(self.email.envelope, self.received)

    @property
    def is_stamped(self) -> bool:
        return self.email.envelope.is_stamped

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
