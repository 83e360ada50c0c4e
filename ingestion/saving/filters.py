"""The one mail filter. It is decided here, so it means the same for every source."""

import re
from datetime import date
from email.utils import getaddresses
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from core.schema import ADVANCED, Schema, Several
from core.senders import Addresses, is_from
from core.text import folded, has_extension, matches_wildcards
from files.mime import Email, Envelope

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

    def judge_content(self, email: Email, file_names: list[str]) -> str | None:
        if self.only_with_attachments and not file_names:
            return "Only emails with attachments"
        if self.body_contains and folded(self.body_contains) not in folded(email.text):
            return "Body contains"
        if words := [folded(phrase or word) for phrase, word in WORDS.findall(self.has_the_words)]:
            text = "\n".join(map(folded, [email.envelope.subject, email.text, *file_names]))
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
