"""The email parser: bytes in, plain values out. See docs/reading-mail.md."""

from files.mime.envelope import arrival_time, parse_envelope
from files.mime.fields import header_values, split_message
from files.mime.limits import MAX_BYTES, TEXT_CUT, UnreadableEmail, too_large
from files.mime.message import parse
from files.mime.names import safe_name
from files.mime.values import Email, Envelope, Part

__all__ = [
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
