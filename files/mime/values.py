"""What the parser returns. No string in these holds NUL or a lone surrogate."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Envelope:
    """The header fields that identify an email, decoded for display."""

    subject: str
    sender: str
    from_address: str
    to: str
    cc: str
    message_id: str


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
