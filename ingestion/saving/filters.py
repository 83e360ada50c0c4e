"""The one mail filter. It is decided here, so it means the same for every source."""

import re
from datetime import UTC, date, datetime, time
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from core.schema import Schema
from core.text import folded
from files.mime import Email, Envelope

SENDER = re.compile(r"(?:[^\s@<>,;*]+@|@)?[^\s@<>,;*]+")


def _iso_day(given: Any) -> Any:
    # Left to pydantic, 20260302 would be a count of seconds.
    if isinstance(given, str | int):
        try:
            return date.fromisoformat(str(given).strip()) if given else None
        except ValueError:
            raise ValueError(f"{given!r} is not a day. Write it as 2026-03-02") from None
    return given


Day = Annotated[date | None, BeforeValidator(_iso_day)]


class MailFilter(Schema):
    sender: str = Field(
        "", alias="from", title="From", description="An address, or a domain with its subdomains."
    )
    subject_contains: str = Field("", title="Subject contains", description="In any case.")
    received_from: Day = Field(
        None, title="Received from", description="The first day of arrival, in UTC."
    )
    received_to: Day = Field(
        None, title="Received to", description="The last day of arrival, in UTC."
    )
    only_with_attachments: bool = Field(
        False,
        alias="only_emails_with_attachments",
        title="Only emails with attachments",
        description="Images inside the text do not count.",
    )

    @field_validator("sender")
    @classmethod
    def _address_or_domain(cls, sender: str) -> str:
        if sender and not SENDER.fullmatch(sender):
            raise ValueError("Give an address (nav@fabrikam.com) or a domain (fabrikam.com)")
        return sender

    @model_validator(mode="after")
    def _days_in_order(self) -> Self:
        if self.received_from and self.received_to and self.received_from > self.received_to:
            raise ValueError("Received from is after Received to, so nothing could match")
        return self

    def window(self) -> tuple[datetime, datetime]:
        """The first and last moment of arrival. It is judged afresh on every run."""
        first, last = self.received_from or date(1, 1, 2), self.received_to or date(9999, 12, 30)
        return datetime.combine(first, time.min, UTC), datetime.combine(last, time.max, UTC)

    def lasting(self) -> dict[str, Any]:
        """The settings whose verdict on a message never changes, and so can be remembered."""
        names = set(MailFilter.model_fields) - {"received_from", "received_to"}
        return self.model_dump(mode="json", include=names, exclude_defaults=True)

    @property
    def reads_headers(self) -> bool:
        return bool(self.sender or self.subject_contains)

    @property
    def reads_content(self) -> bool:
        return self.only_with_attachments

    def judge_envelope(self, envelope: Envelope) -> str | None:
        """Name the first setting that leaves this email out."""
        if self.sender and not sent_by(envelope.from_address, self.sender):
            return "From"
        if folded(self.subject_contains) not in folded(envelope.subject):
            return "Subject contains"
        return None

    def judge(self, email: Email) -> str | None:
        if setting := self.judge_envelope(email.envelope):
            return setting
        documents = [part for part in email.parts if not (part.shown_in_text or part.is_signature)]
        if self.only_with_attachments and not documents:
            return "Only emails with attachments"
        return None


def sent_by(address: str, sender: str) -> bool:
    local, at, domain = address.rpartition("@")
    wanted_local, _, wanted_domain = sender.lower().rpartition("@")
    domain, wanted_domain = _ascii_domain(domain), _ascii_domain(wanted_domain)
    if wanted_local:
        return (local, domain) == (wanted_local, wanted_domain)
    return bool(at) and f".{domain}".endswith(f".{wanted_domain}")


def _ascii_domain(domain: str) -> str:
    # Not the idna codec: it reads straße as strasse, which is someone else's domain.
    return ".".join(
        label if label.isascii() else "xn--" + label[:64].encode("punycode").decode()
        for label in domain.strip(".").split(".")
    )
