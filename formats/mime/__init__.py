"""The email parser: bytes in, plain values out. See docs/reference/email.md."""

from formats.mime.envelope import ENVELOPE_HEADERS, arrival_time, parse_envelope
from formats.mime.filenames import safe_name
from formats.mime.headers import header_values, split_message
from formats.mime.message import parse
from formats.mime.values import (
    MAX_BYTES,
    TEXT_CUT,
    Email,
    Envelope,
    Part,
    UnreadableEmail,
    too_large,
)

__all__ = [
    "ENVELOPE_HEADERS",
    "MAX_BYTES",
    "TEXT_CUT",
    "Email",
    "Envelope",
    "Part",
    "UnreadableEmail",
    "arrival_time",
    "header_values",
    "parse",
    "parse_envelope",
    "safe_name",
    "split_message",
    "too_large",
]
