"""Whether a message matches: for saves, mailbox checks, the Explorer and reconciliation.

A message is read only as far as it must be: its listing, then its headers, then all of it.
"""

import logging
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from common.deadline import Deadline, OutOfTime
from common.errors import RetryableError
from files.passwords import keyring_for
from formats.containers.encrypted_mail import encrypted_bodies
from formats.containers.unpack import Found, Unpacking, as_unpacked
from formats.mime import (
    MAX_BYTES,
    Email,
    Envelope,
    UnreadableEmail,
    parse,
    parse_envelope,
    safe_name,
    too_large,
)
from ingestion.models import OutcomeState
from ingestion.saving.filters import Rules
from ingestion.sources.base import Failure, Head, MailSource, RawMessage, Ref

logger = logging.getLogger(__name__)

# A save holds three at once: those being downloaded, parsed and stored.
BYTES_A_BATCH = 10 * 1024 * 1024
TEXT_IS_LOCKED = (
    "Its text is encrypted, so the filters cannot be applied to it. "
    "Add its private key under Vaults, and the next run takes it."
)


@dataclass(frozen=True)
class Verdict:
    ref: Ref
    fate: OutcomeState
    reason: str = ""
    email_id: int | None = None
    recorded: bool = False  # It has a record, or would have one after a real run.
    is_copy: bool = False  # That record was made from another message.


@dataclass(eq=False)
class ScannedMessage:
    """What has been read of a message so far."""

    ref: Ref
    envelope: Envelope | None = None
    problem: str = ""  # Why it cannot be read.
    gone: bool = False  # It left the folder after the listing.
    whole: RawMessage | None = None
    email: Email | None = None
    unpacked: list[Found] | None = None

    def add(self, item: Head | RawMessage | Failure, *, in_full: bool = False) -> None:
        """Unless `in_full`, only headers are parsed, and the rest when a filter asks for it."""
        if isinstance(item, Failure):
            self.problem = item.reason
        elif isinstance(item, Head):
            self.ref, self.envelope = item.ref, item.envelope
            self.problem = size_problem(item.ref)
        else:
            self.ref, self.whole = item.ref, item
            if not (in_full and self.parsed()) and not self.envelope:
                with self.noting_problems():
                    self.envelope = parse_envelope(item.raw)

    def parsed(self) -> Email | None:
        if self.whole and not (self.email or self.problem):
            with self.noting_problems():
                self.email = parse(self.whole.raw)
                self.envelope = self.email.envelope
        return self.email

    def drop_content(self) -> None:
        self.whole = self.email = self.unpacked = None

    @contextmanager
    def noting_problems(self) -> Iterator[None]:
        """One message never sinks the rest."""
        try:
            yield
        except (OutOfTime, RetryableError):
            raise
        except UnreadableEmail as error:
            self.problem = str(error)
        except Exception as error:
            logger.exception("An email could not be read.")
            kind = type(error).__name__
            self.problem = f"It could not be read ({kind}). SPARK's log has the details."


@dataclass(frozen=True)
class Matcher:
    rules: Rules
    vault_id: int | None  # The mailbox's, whose passwords and keys open containers.
    blocked: Collection[str]
    deadline: Deadline
    unpack: bool = True

    def verdict(self, message: ScannedMessage) -> Verdict | None:
        """Why it is not saved. None if nothing that has been read of it stands in the way."""
        setting, fate = self._by_headers(message), OutcomeState.LEFT_OUT
        if not setting and self.rules.reads_content and message.whole:
            with message.noting_problems():
                setting = self._by_content(message, message.whole)
            # What it lacks may be among the attachments that are still to come.
            fate = OutcomeState.WAITING if message.whole.waiting else fate
        if setting:
            return Verdict(message.ref, fate, setting)
        return (
            Verdict(message.ref, OutcomeState.FAILED, message.problem) if message.problem else None
        )

    def needs_content(self, message: ScannedMessage) -> bool:
        return self.rules.reads_content and not (message.whole or self.verdict(message))

    def _by_headers(self, message: ScannedMessage) -> str | None:
        setting, envelope = self.rules.judge_arrival(message.ref.received), message.envelope
        return setting or (self.rules.judge_envelope(envelope) if envelope else None)

    def _by_content(self, message: ScannedMessage, whole: RawMessage) -> str | None:
        if not (email := message.parsed()):
            return None
        if self.unpack and encrypted_bodies(email):
            return self._by_decrypted(message, email, whole)
        # Unpacking is slow, and can only add reasons to take it.
        if not (setting := self.rules.judge_content(email, whole.not_saved)):
            return None
        if containers := [each for each in self.files(message) if each.is_container]:
            return self.rules.judge_content(email, whole.not_saved, containers)
        return setting

    def _by_decrypted(self, message: ScannedMessage, email: Email, whole: RawMessage) -> str | None:
        """A filter's verdict is final, so it is never passed on a text that cannot be read."""
        files = self.files(message)
        containers = [each for each in files if each.is_container]
        setting = self.rules.judge_content(as_unpacked(email, files), whole.not_saved, containers)
        if shut := next(
            (each for each in files if setting and each.is_body and each.is_shut), None
        ):
            message.problem = TEXT_IS_LOCKED if shut.locked else shut.problem
            return None
        return setting

    def files(self, message: ScannedMessage, *, unpack: bool = True) -> list[Found]:
        """The parts of a parsed message. It is unpacked once, however many matchers ask."""
        email, whole = message.email, message.whole
        assert email
        assert whole
        missing = set(map(safe_name, whole.not_saved))
        if not (self.unpack and (unpack or encrypted_bodies(email))):
            return [Found.of(part) for part in email.parts if part.name not in missing]
        if message.unpacked is None:
            files = [each for each in Found.to_unpack(email) if each.name not in missing]
            keyring = partial(keyring_for, email.envelope.from_address, self.vault_id)
            Unpacking(keyring, self.blocked, self.deadline).open_all(files)
            message.unpacked = files
        return message.unpacked


def size_problem(ref: Ref) -> str:
    return str(too_large(ref.size)) if ref.size > MAX_BYTES else ""


def scan(
    source: MailSource, messages: Sequence[ScannedMessage], matchers: Collection[Matcher] = ()
) -> Iterator[ScannedMessage]:
    """Each message, in any order, once it has its headers and all that the matchers need."""
    read_headers(source, messages)
    undecided = []
    for message in messages:
        if not (message.envelope or message.problem) or any(
            each.needs_content(message) for each in matchers
        ):
            undecided.append(message)
        else:
            yield message
    for batch in _bounded_in_bytes(undecided):
        for message in download(source, batch):
            yield message
            message.drop_content()


def read_headers(source: MailSource, messages: Sequence[ScannedMessage]) -> None:
    """Not every source can give them without the rest."""
    refs = [each.ref for each in messages]
    heads = {head.ref: head for head in source.heads(refs)} if refs else {}
    for message in messages:
        message.add(heads.get(message.ref) or Head(message.ref, None))


def download(source: MailSource, messages: Iterable[ScannedMessage]) -> Iterator[ScannedMessage]:
    left = {each.ref: each for each in messages}
    wanted = [ref for ref in left if not size_problem(ref)]
    for item in source.fetch(wanted) if wanted else ():
        message = left.pop(item.ref)
        message.add(item)
        yield message
    for ref, message in left.items():
        message.problem = size_problem(ref)
        message.gone = not message.problem
        yield message


def _bounded_in_bytes(messages: list[ScannedMessage]) -> Iterator[list[ScannedMessage]]:
    batch: list[ScannedMessage] = []
    for message in messages:
        if batch and sum(each.ref.size for each in (*batch, message)) > BYTES_A_BATCH:
            yield batch
            batch = []
        batch.append(message)
    if batch:
        yield batch
