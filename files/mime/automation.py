"""Whether a person or a program wrote an email, by its header (RFC 3834 and common habits)."""

import re
from typing import Literal

from files.mime.fields import header_values
from files.mime.values import Envelope

Automation = Literal["", "automatic", "auto_reply", "bounce", "own"]

_BOUNCE_FIELDS = ("x-failed-recipients", "x-ms-exchange-message-is-ndr")
_REPLY_FIELDS = ("x-autoreply", "x-autorespond")
_FIELDS = (
    *("x-spark-sent", "auto-submitted", "precedence", "return-path", "content-type"),
    *("in-reply-to", "list-id", "x-auto-response-suppress", *_BOUNCE_FIELDS, *_REPLY_FIELDS),
)
_AWAY = re.compile(r"(automatic reply|auto-?reply|out of (the )?office( auto-?reply)?) ?:", re.I)
_NO_REPLY = re.compile(r"(do[-_.]?not|no)[-_.]?reply\b")


def automation_of(raw: bytes, envelope: Envelope) -> Automation:
    found = header_values(raw, _FIELDS)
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
