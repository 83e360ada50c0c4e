"""What the top-level header says about an email."""

import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Literal

from formats.mime.addresses import Address, read_addresses
from formats.mime.charsets import one_line, storable
from formats.mime.headers import (
    COMMENT,
    header_text,
    header_values,
    values_between,
    with_line_feeds,
)
from formats.mime.values import Envelope

Automation = Literal["", "automatic", "auto_reply", "bounce", "own"]

_BOUNCE_FIELDS = ("x-failed-recipients", "x-ms-exchange-message-is-ndr")
_REPLY_FIELDS = ("x-autoreply", "x-autorespond")
_AUTOMATION_FIELDS = (
    *("x-spark-sent", "auto-submitted", "precedence", "return-path", "content-type"),
    *("in-reply-to", "list-id", "x-auto-response-suppress", *_BOUNCE_FIELDS, *_REPLY_FIELDS),
)
_AWAY = re.compile(r"(automatic reply|auto-?reply|out of (the )?office( auto-?reply)?) ?:", re.I)
_NO_REPLY = re.compile(r"(do[-_.]?not|no)[-_.]?reply\b")


def automation_of(raw: bytes, envelope: Envelope) -> Automation:
    found = header_values(raw, _AUTOMATION_FIELDS)
    fields = {name: values[0].strip().lower() for name, values in found.items() if values}
    if "x-spark-sent" in fields:
        return "own"
    if _is_bounce(fields, envelope):
        return "bounce"
    if _is_auto_reply(fields, envelope):
        return "auto_reply"
    return "automatic" if _is_automatic(fields, envelope) else ""


def _is_bounce(fields: dict[str, bytes], envelope: Envelope) -> bool:
    return (
        fields.get("content-type", b"").startswith(b"multipart/report")
        or envelope.from_address.partition("@")[0] in ("mailer-daemon", "postmaster")
        or any(name in fields for name in _BOUNCE_FIELDS)
    )


def _is_auto_reply(fields: dict[str, bytes], envelope: Envelope) -> bool:
    return (
        fields.get("auto-submitted", b"").startswith(b"auto-replied")
        or fields.get("precedence") == b"auto_reply"
        or any(name in fields for name in _REPLY_FIELDS)
        # Exchange calls its out-of-office replies auto-generated, as reports call themselves.
        or (fields.get("return-path") == b"<>" and "in-reply-to" in fields)
        or bool(_AWAY.match(envelope.subject))
    )


def _is_automatic(fields: dict[str, bytes], envelope: Envelope) -> bool:
    return (
        not fields.get("auto-submitted", b"no").startswith(b"no")
        or fields.get("precedence") in (b"bulk", b"junk", b"list")
        or fields.get("return-path") == b"<>"
        or "list-id" in fields
        or bool(re.search(rb"all|autoreply", fields.get("x-auto-response-suppress", b"")))
        or bool(_NO_REPLY.match(envelope.from_address))
    )


_BRACKETED = re.compile(rb"<[^<>]++>")
_LONGEST_DATE = 200
ENVELOPE_HEADERS = ("subject", "from", "to", "cc", "message-id", "date", "resent-date")


def parse_envelope(raw: bytes) -> Envelope:
    """Read a whole message, or only some of its header fields."""
    raw = with_line_feeds(raw)
    return read_envelope(raw, 0, len(raw))


def read_envelope(raw: bytes, start: int, end: int) -> Envelope:
    found = values_between(raw, start, end, ENVELOPE_HEADERS)
    sender = _sender(_first(found["from"]))
    return Envelope(
        subject=header_text(_first(found["subject"])),
        sender=str(sender),
        from_address=sender.address.lower(),
        to=_recipients(found["to"]),
        cc=_recipients(found["cc"]),
        message_id=identifier(_first(found["message-id"])),
        date=_date_text(_first(found["date"])),
        resent_date=_date_text(_first(found["resent-date"])),
    )


def arrival_time(raw: bytes) -> datetime | None:
    """The date of the top Received field, else of Date, in UTC."""
    found = header_values(raw, ("received", "date"))
    return _date(_first(found["received"])) or _date(_first(found["date"]))


def first_relayed(raw: bytes) -> datetime | None:
    """When a server first had it or, if it was redirected, when that was. In UTC."""
    found = header_values(raw, ("resent-date", "received"))
    stamps = filter(None, map(_date, found["received"]))
    return _date(_first(found["resent-date"])) or min(stamps, default=None)


def last_relayed(raw: bytes) -> datetime | None:
    """When it was delivered. In UTC."""
    stamps = map(_date, header_values(raw, ("received",))["received"])
    return max(filter(None, stamps), default=None)


def identifier(value: bytes) -> str:
    """A Message-ID or Content-ID as it was sent, without the comments around it."""
    bracketed = _BRACKETED.search(value)
    text = (bracketed[0] if bracketed else value).decode("utf-8", "backslashreplace")
    return one_line(storable(text))


def _first(values: list[bytes]) -> bytes:
    return values[0] if values else b""


def _sender(value: bytes) -> Address:
    fallback = None
    for address in read_addresses(value):
        if "@" in address.address:
            return address
        fallback = fallback or address
    return fallback or Address("", "")


def _recipients(values: list[bytes]) -> str:
    return ", ".join(map(str, read_addresses(b", ".join(values))))


def _date_text(value: bytes) -> str:
    """Servers rewrite a date in their own time zone."""
    if not value:
        return ""
    moment = _date(value)
    return moment.isoformat() if moment else header_text(value[:_LONGEST_DATE])


def _date(value: bytes) -> datetime | None:
    text = COMMENT.sub(b" ", value).rpartition(b";")[2].strip()[:_LONGEST_DATE]
    try:
        moment = parsedate_to_datetime(text.decode("latin-1"))
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError, IndexError):
        return None
