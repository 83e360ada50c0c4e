"""The filters on emails and their files. SPARK applies them, so they suit every source."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from email.utils import getaddresses
from typing import Annotated, Any, NamedTuple, Self

from django.utils import timezone
from pydantic import BeforeValidator, Field, model_validator

from common.schema import ADVANCED, Addresses, Schema, Several
from common.text import folded, has_extension, is_from, matches_wildcards
from formats.containers.unpack import Found
from formats.mime import Email, Envelope
from vaults.models import Connection

WORDS = re.compile(r'"([^"]+)"|([^\s"]+)')


def _iso_day(given: Any) -> Any:
    # Left to pydantic, 20260302 would be a count of seconds.
    if isinstance(given, str | int):
        try:
            return date.fromisoformat(str(given).strip()) if given else None
        except ValueError:
            raise ValueError(f"{given!r} is not a day. Write it as 2026-03-02") from None
    return given


Day = Annotated[date | None, BeforeValidator(_iso_day)]


class EnvelopeFilter(Schema):
    """What can be judged from the headers alone."""

    sender: Addresses = Field(
        [], alias="from", title="From", description="Addresses, or domains with their subdomains."
    )
    subject_contains: str = Field("", title="Subject contains", description="In any case.")
    subject_matches: str = Field(
        "",
        title="Subject matches",
        description="The whole subject, with * and ? as wildcards.",
        json_schema_extra=ADVANCED,
    )
    from_contains: str = Field(
        "",
        title="From contains",
        description="A part of the sender's name or address.",
        json_schema_extra=ADVANCED,
    )
    to: Addresses = Field(
        [],
        title="To",
        description="Addresses or domains in the To header.",
        json_schema_extra=ADVANCED,
    )

    def judge_envelope(self, envelope: Envelope) -> str | None:
        """Name the first setting that leaves this email out."""
        if self.sender and not _any_of([envelope.from_address], self.sender):
            return "From"
        if self.from_contains and folded(self.from_contains) not in folded(envelope.sender):
            return "From contains"
        if self.to and not _any_of([each for _, each in getaddresses([envelope.to])], self.to):
            return "To"
        if self.subject_contains and folded(self.subject_contains) not in folded(envelope.subject):
            return "Subject contains"
        if self.subject_matches and not matches_wildcards(envelope.subject, self.subject_matches):
            return "Subject matches"
        return None


class MailFilter(EnvelopeFilter):
    received_from: Day = Field(
        None, title="Received from", description="The first day of arrival, in UTC."
    )
    received_to: Day = Field(
        None,
        title="Received to",
        description="The last day of arrival, in UTC.",
        json_schema_extra=ADVANCED,
    )
    last_days: int | None = Field(
        None,
        ge=1,
        le=36500,
        alias="received_in_the_last_n_days",
        title="Received in the last N days",
        description="Each day is 24 hours, counted back from the start of the run.",
        json_schema_extra=ADVANCED,
    )
    only_unread: bool = Field(False, title="Only unread", json_schema_extra=ADVANCED)
    body_contains: str = Field(
        "", title="Body contains", description="In any case.", json_schema_extra=ADVANCED
    )
    has_the_words: str = Field(
        "",
        title="Has the words",
        description="Each is in the subject, body or an attachment's name. Quote a phrase.",
        json_schema_extra=ADVANCED,
    )
    only_with_attachments: bool = Field(
        False,
        alias="only_emails_with_attachments",
        title="Only emails with attachments",
        description="Images inside the text do not count.",
    )
    file_name: Several = Field(
        [],
        title="File name",
        description="Save only attachments with such names (* and ?), and skip emails with none.",
        json_schema_extra=ADVANCED,
    )
    file_type: Several = Field(
        [],
        title="File type",
        description="The same, by extension, such as pdf or xlsx.",
        json_schema_extra=ADVANCED,
    )

    @model_validator(mode="after")
    def _days_in_order(self) -> Self:
        if self.received_from and self.received_to and self.received_from > self.received_to:
            raise ValueError("Received from is after Received to, so nothing could match")
        return self

    @property
    def has_dates(self) -> bool:
        return bool(self.received_from or self.received_to or self.last_days)

    def judge_text(self, subject: str, body: str, file_names: list[str]) -> str | None:
        if self.only_with_attachments and not file_names:
            return "Only emails with attachments"
        if self.body_contains and folded(self.body_contains) not in folded(body):
            return "Body contains"
        if words := [folded(phrase or word) for phrase, word in WORDS.findall(self.has_the_words)]:
            text = "\n".join(map(folded, [subject, body, *file_names]))
            if not all(word in text for word in words):
                return "Has the words"
        return None

    def judge_file(self, name: str) -> str | None:
        if self.file_name and not any(matches_wildcards(name, each) for each in self.file_name):
            return "File name"
        if self.file_type and not has_extension(name, self.file_type):
            return "File type"
        return None


def _any_of(addresses: list[str], wanted: list[str]) -> bool:
    return any(is_from(address.lower(), each) for address in addresses for each in wanted)


ALL_TIME = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
# Their verdict on a message can change, so the ledger does not remember it.
JUDGED_AFRESH = {"received_from", "received_to", "last_days", "only_unread"}
BEFORE_ACTIVATION = "Arrived before the workflow was activated"
IN_THE_TEXT = "An image inside the text"
BY_HEADERS = set(EnvelopeFilter.model_fields)
BY_CONTENT = set(MailFilter.model_fields) - BY_HEADERS - JUDGED_AFRESH


class Since(NamedTuple):
    at: datetime
    setting: str  # What is said to leave out earlier mail.


class Rules:
    """Filters that must all hold, such as a connection's and a step's, as of this moment."""

    def __init__(self, *filters: MailFilter, since: Since | None = None) -> None:
        self._filters = filters
        # With the name of the setting that leaves out what came earlier.
        start, self._start_setting = max([since or (ALL_TIME[0], ""), *self._starts()])
        self.window = start, min(self._ends())
        self.has_window = self.window != ALL_TIME
        self.only_unread = any(each.only_unread for each in filters)
        self.reads_headers = any(getattr(each, name) for each in filters for name in BY_HEADERS)
        self.reads_sender = any(each.sender or each.from_contains for each in filters)
        self.reads_content = any(getattr(each, name) for each in filters for name in BY_CONTENT)
        self.reads_body = any(each.body_contains or each.has_the_words for each in filters)
        self.reads_files = bool(self._file_setting())

    @classmethod
    def of(
        cls, step: MailFilter, connection: Connection | None, since: Since | None = None
    ) -> Self:
        return cls(
            MailFilter.model_validate(connection.filters if connection else {}), step, since=since
        )

    def _starts(self) -> Iterable[tuple[datetime, str]]:
        for each in self._filters:
            if each.received_from:
                yield datetime.combine(each.received_from, time.min, UTC), "Received from"
            if each.last_days:
                yield timezone.now() - timedelta(days=each.last_days), "Received in the last N days"

    def _ends(self) -> Iterable[datetime]:
        yield ALL_TIME[1]
        for each in self._filters:
            if each.received_to:
                yield datetime.combine(each.received_to, time.max, UTC)

    def lasting(self) -> list[dict[str, Any]]:
        """The settings whose verdict on a message never changes."""
        names = BY_HEADERS | BY_CONTENT
        dumps = (each.model_dump(include=names, exclude_defaults=True) for each in self._filters)
        return [dump for dump in dumps if dump]

    def on_files(self) -> list[dict[str, Any]]:
        """The settings that `judge_file` goes by."""
        return [each.model_dump(include={"file_name", "file_type"}) for each in self._filters]

    def covers(self, received: datetime | None) -> bool:
        return received is None or self.window[0] <= received <= self.window[1]

    def judge_arrival(self, received: datetime | None) -> str | None:
        """Like the others, it names the first setting that leaves the email out."""
        if received is None or self.covers(received):
            return None
        return "Received to" if received > self.window[1] else self._start_setting

    def judge_envelope(self, envelope: Envelope) -> str | None:
        return _first(each.judge_envelope(envelope) for each in self._filters)

    def judge_text(self, subject: str, body: str, file_names: list[str]) -> str | None:
        return _first(each.judge_text(subject, body, file_names) for each in self._filters)

    def judge_file(self, name: str) -> str | None:
        return _first(each.judge_file(name) for each in self._filters)

    def judge_content(
        self, email: Email, other_names: Iterable[str] = (), unpacked: Sequence[Found] = ()
    ) -> str | None:
        """`other_names` are of attachments that are not among the email's parts."""
        if not self.reads_content:
            return None
        names = [part.name for part in email.parts if not (part.shown_in_text or part.is_signature)]
        inner = [each for file in unpacked for each in file.within() if not each.shown_in_text]
        names += [*other_names, *(each.name for each in inner if not each.is_body)]
        if setting := self.judge_text(email.envelope.subject, email.text, names):
            return setting
        if any(each.is_shut for each in [*unpacked, *inner]):
            return None  # What the file filters ask for may be in there.
        verdicts = [self.judge_file(name) for name in names] or [self._file_setting()]
        return verdicts[0] if all(verdicts) else None

    def _file_setting(self) -> str | None:
        return _first(
            "File name" if each.file_name else "File type" if each.file_type else None
            for each in self._filters
        )


def _first(settings: Iterable[str | None]) -> str | None:
    return next(filter(None, settings), None)


@dataclass(frozen=True)
class PlannedPart:
    part: Found
    reason: str  # Why it is not saved. Empty if it is.
    inside: Found | None = None


@dataclass(frozen=True)
class FileSelector:
    rules: Rules
    blocked: Collection[str]
    save_attachments: bool = True

    def plan(self, parts: Iterable[Found], inside: Found | None = None) -> Iterator[PlannedPart]:
        """A container comes before its contents, which are listed only if it is saved."""
        for part in parts:
            reason = self._why_not_saved(part)
            yield PlannedPart(part, reason, inside)
            if part.contents and not reason:
                yield from self.plan(part.contents, part)

    def _why_not_saved(self, part: Found) -> str:
        if part.shown_in_text:
            return IN_THE_TEXT
        if kind := part.blocked_as(self.blocked):
            return f"A program or script, or another type that is not accepted (.{kind})"
        if part.is_body:
            return ""
        if (setting := self.rules.judge_file(part.name)) and not self._may_hold_wanted(part):
            return f"Left out by {setting}"
        if not self.save_attachments:
            return "Save attachments is off"
        return ""

    def _may_hold_wanted(self, part: Found) -> bool:
        return part.is_shut or not all(map(self._why_not_saved, part.contents))
