"""What the parser returns. No string in these holds NUL or a lone surrogate."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime


@dataclass(frozen=True)
class Envelope:
    """The header fields that identify an email, decoded for display."""

    subject: str
    sender: str
    from_address: str
    to: str
    cc: str
    message_id: str
    # In ISO 8601 and UTC, or as they were sent if they are no time.
    date: str = ""
    resent_date: str = ""

    @property
    def dated(self) -> datetime | None:
        with suppress(ValueError):
            if self.date.endswith("+00:00"):
                return datetime.fromisoformat(self.date)
        return None

    @property
    def is_stamped(self) -> bool:
        """If not, only its arrival tells it from yesterday's email with the same text."""
        return bool(self.message_id or self.dated)


@dataclass(frozen=True)
class Part:
    """A file that an email carries."""

    name: str
    content_type: str
    data: bytes = field(repr=False)
    sha256: str
    shown_in_text: bool
    content_id: str
    is_signature: bool = False


@dataclass(frozen=True)
class Email:
    envelope: Envelope
    text: str
    html: str
    parts: tuple[Part, ...]
    digest: str
