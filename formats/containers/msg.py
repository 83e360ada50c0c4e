"""Outlook's .msg files. Each is written again as MIME, which the rest of SPARK reads."""

import io
import re
from collections.abc import Iterator
from email import policy
from email.header import Header
from email.message import EmailMessage
from email.utils import format_datetime, formataddr
from typing import Any

from common.deadline import Deadline
from common.isolated_process import run_isolated
from formats.containers.base import Container, Packed, Stream
from formats.containers.protected import OLE
from formats.containers.rtf import body_in
from formats.containers.wrappers import parts_of
from formats.mime import safe_name, split_message
from formats.mime.digest import CONVERTED, FROM_RTF

# Property ids, from [MS-OXPROPS].
_SUBJECT, _HEADERS, _MESSAGE_ID = 0x0037, 0x007D, 0x1035
_SENT, _DELIVERED = 0x0039, 0x0E06
_TEXT, _RTF, _HTML = 0x1000, 0x1009, 0x1013
_SENDER_NAME, _SENDER_ADDRESSES = 0x0C1A, (0x5D01, 0x0C1F, 0x5D02, 0x0065)
_NAME, _ADDRESSES, _RECIPIENT_KIND = 0x3001, (0x39FE, 0x3003), 0x0C15
_DATA, _FILE_NAMES, _CONTENT_ID = 0x3701, (0x3707, 0x3704, _NAME), 0x3712
_EMBEDDED = "__substg1.0_3701000D"
# How many bytes come before the properties.
_OF_MESSAGE, _OF_EMBEDDED_MESSAGE, _OF_PART = 32, 24, 8


def is_msg(name: str, content_type: str, head: bytes) -> bool:
    named = name.lower().endswith(".msg") or content_type == "application/vnd.ms-outlook"
    return named and head.startswith(OLE)


def as_mime(data: bytes, deadline: Deadline) -> bytes:
    return b"".join(run_isolated(_converted, data, deadline=deadline))


def _open(packed: Packed) -> Stream:
    return parts_of(as_mime(packed.data, packed.allowance.deadline))


def _converted(data: bytes) -> Iterator[bytes]:
    from olefile import OleFileIO
    from oxmsg.storage import Storage

    yield CONVERTED + _message(Storage.from_ole(OleFileIO(io.BytesIO(data))), _OF_MESSAGE)


def _properties(storage: Any, offset: int) -> Any:
    from oxmsg.properties import Properties

    return Properties(storage, offset)


def _first(properties: Any, *ids: int) -> str:
    return next(filter(None, map(properties.str_prop_value, ids)), "").rstrip("\0")


def _message(storage: Any, offset: int) -> bytes:
    properties, content = _properties(storage, offset), EmailMessage(policy.SMTP)
    content.set_content(text := _first(properties, _TEXT), cte="base64")
    html = (properties.binary_prop_value(_HTML) or b"").decode(properties.body_encoding, "replace")
    if html := html or _first(properties, _HTML):
        content.add_alternative(html, "html", cte="base64")
        content.set_boundary("=_body")  # Fixed, so that one file always gives the same bytes.
    elif not text.strip() and (rtf := properties.binary_prop_value(_RTF)):
        subtype, text = _body_in(rtf)
        content.set_content(text, subtype, cte="base64", params={FROM_RTF: "yes"})
    for attachment in storage.iter_attachment_storages():
        _attach(content, attachment)
        content.set_boundary("=_parts")
    return _headers(storage, properties) + content.as_bytes()


def _body_in(rtf: bytes) -> tuple[str, str]:
    try:
        return body_in(rtf)
    except Exception:  # The library raises nothing narrower. The attachments are still of use.
        return "plain", "The text of this message is damaged. Open it in Outlook.\n"


def _attach(content: EmailMessage, storage: Any) -> None:
    properties = _properties(storage, _OF_PART)
    name, data = safe_name(_first(properties, *_FILE_NAMES)), properties.binary_prop_value(_DATA)
    inner = next((each for each in storage.storages if each.name == _EMBEDDED), None)
    if inner and any(stream.name == "__properties_version1.0" for stream in inner.streams):
        name = re.sub(r"(?i)(\.msg|\.eml)?\Z", ".eml", name, count=1)
        data = _message(inner, _OF_EMBEDDED_MESSAGE)
    elif data is None:
        # A link or an OLE object. A note takes its place, so that it is not lost unseen.
        name, data = f"{name}.txt", b"This was a link or an embedded object. Open it in Outlook.\n"
    content_id = re.sub(r"[^!-~]|[<>]", "", _first(properties, _CONTENT_ID))
    cid = f"<{content_id}>" if content_id else None
    content.add_attachment(data, "application", "octet-stream", filename=name, cid=cid)


def _headers(storage: Any, properties: Any) -> bytes:
    """Those that it arrived with. Mail that never left Exchange has none, and gets them made."""
    arrived = re.sub(r"\AMicrosoft Mail Internet Headers.*\n", "", _first(properties, _HEADERS))
    fields = [
        (name, value)
        for name, value in split_message(arrived.encode(errors="replace"))[0]
        if not name.startswith(("content-", "mime-version"))
    ]
    present = {name for name, _ in fields}
    made = _made_headers(storage, properties)
    fields += [
        (name, value.encode()) for name, value in made.items() if value and name not in present
    ]
    return b"".join(
        b"%s: %s\r\n" % (name.title().encode(), re.sub(rb"[\r\n]+", b"", value).strip())
        for name, value in fields
    )


def _made_headers(storage: Any, properties: Any) -> dict[str, str]:
    sent = properties.date_prop_value(_SENT)
    delivered = properties.date_prop_value(_DELIVERED)
    recipients = [_properties(each, _OF_PART) for each in storage.iter_recipient_storages()]

    def recipients_of(kind: int) -> str:
        chosen = (each for each in recipients if each.int_prop_value(_RECIPIENT_KIND) == kind)
        return ", ".join(_person(each, _NAME, _ADDRESSES) for each in chosen)

    return {
        "received": f"by Outlook; {format_datetime(delivered)}" if delivered else "",
        "from": _person(properties, _SENDER_NAME, _SENDER_ADDRESSES),
        "to": recipients_of(1),
        "cc": recipients_of(2),
        "subject": Header(_first(properties, _SUBJECT), "utf-8").encode(),
        "date": format_datetime(sent) if sent else "",
        "message-id": _first(properties, _MESSAGE_ID),
    }


def _person(properties: Any, name_id: int, address_ids: tuple[int, ...]) -> str:
    addresses = (_first(properties, each) for each in address_ids)
    address = next((each for each in addresses if "@" in each), "")
    name = _first(properties, name_id)
    if address and address.isascii():
        return formataddr((name, address))
    return f"{name} <{address}>" if address else name


MSG = Container(is_msg, _open)
