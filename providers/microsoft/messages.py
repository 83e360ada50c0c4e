"""Graph's JSON in the terms of MIME: headers, missing attachments, and a rebuilt message."""

import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import timedelta
from email import policy
from email.header import Header
from email.message import MIMEPart
from email.utils import quote

from django.utils import timezone

from formats.mime import (
    ENVELOPE_HEADERS,
    MAX_BYTES,
    Envelope,
    UnreadableEmail,
    parse,
    parse_envelope,
    safe_name,
    too_large,
)
from ingestion.sender_checks.authentication import says_failed
from ingestion.sources.base import RawMessage
from providers.microsoft.folders import Row
from providers.microsoft.graph import Call, Graph, path_of

HEADER_FIELDS = "subject,from,toRecipients,ccRecipients,internetMessageId,internetMessageHeaders"
STAMP = "authentication-results"


def envelope_of(row: Row) -> Envelope | None:
    """None where the MIME may say otherwise: a wrong guess would leave an email out for good."""
    people = [row.get("from"), *(row.get("toRecipients") or [])]
    if not all("@" in _address(each) and _address(each)[0] != "/" for each in people):
        return None  # There is no sender, or only a name from the directory.
    sent = asdict(parse_envelope(_header(_as_sent(row))))
    stored = parse_envelope(_header(_from_properties(row)))
    stored = replace(stored, date=sent["date"], resent_date=sent["resent_date"])
    agree = all(value in ("", getattr(stored, name)) for name, value in sent.items())
    return stored if agree else None


def header_of(row: Row) -> bytes:
    """For a message whose MIME cannot be had."""
    # Only a failure is kept: among these fields, nothing shows that a pass is Microsoft's own.
    stamp = _as_sent(row, [STAMP])
    failed = stamp if says_failed(stamp.get(STAMP, "").lower()) else {}
    return _header(failed | _from_properties(row) | _as_sent(row))


def _as_sent(row: Row, names: Sequence[str] = ENVELOPE_HEADERS) -> dict[str, str]:
    fields = reversed(row.get("internetMessageHeaders") or [])
    found = {(each.get("name") or "").lower(): each.get("value") for each in fields}
    return {name: found[name] for name in names if found.get(name)}


def _from_properties(row: Row) -> dict[str, str]:
    return {
        "subject": Header(_one_line(row.get("subject") or ""), "utf-8").encode(),
        "from": _people([row.get("from")]),
        "to": _people(row.get("toRecipients")),
        "cc": _people(row.get("ccRecipients")),
        "message-id": row.get("internetMessageId") or "",
    }


def _address(person: Row | None) -> str:
    return ((person or {}).get("emailAddress") or {}).get("address") or ""


def _people(people: list[Row | None] | None) -> str:
    written = []
    for person in filter(None, people or []):
        name, address = (person.get("emailAddress") or {}).get("name"), _address(person)
        # Exchange repeats the address where there is no name.
        written.append(f'"{quote(name)}" <{address}>' if name and name != address else address)
    return ", ".join(filter(None, written))


def _one_line(text: str) -> str:
    return " ".join(text.splitlines())


def _header(fields: dict[str, str]) -> bytes:
    lines = [f"{name.title()}: {_one_line(value)}\r\n" for name, value in fields.items() if value]
    return "".join(lines).encode(errors="replace")


PLACEHOLDERS = ("safe attachments scan in progress", "atp scan in progress")
# A scan takes minutes, but its placeholder can stay for good, and a sender can imitate one.
LONGEST_SCAN = timedelta(days=2)
CLOUD_LINK = "A link to a file in the cloud, which is not part of the email"
BEING_SCANNED = "Microsoft's scanner has not released it yet"
NEVER_RELEASED = "Microsoft's scanner did not release it"


def is_link(attachment: Row) -> bool:
    return attachment.get("@odata.type", "").endswith("referenceAttachment")


def name_of(attachment: Row) -> str:
    return attachment.get("name") or "attachment"


def _is_placeholder(attachment: Row) -> bool:
    return name_of(attachment).lower().removesuffix(".eml").removesuffix(".msg") in PLACEHOLDERS


def with_gaps_noted(message: RawMessage, attachments: list[Row]) -> RawMessage:
    """`attachments` must have been listed before the download, or a scan could end unseen."""
    real = {
        safe_name(name_of(each) + ending)
        for each in attachments
        if not (is_link(each) or _is_placeholder(each))
        for ending in ("", ".eml")
    }
    links = [name_of(each) for each in attachments if is_link(each)]
    # A part that has the name of something not saved would be taken for its placeholder.
    gaps = {f"{name} (link)" if safe_name(name) in real else name: CLOUD_LINK for name in links}
    if not (placeholders := [name_of(each) for each in attachments if _is_placeholder(each)]):
        return replace(message, not_saved=gaps)
    waiting = timezone.now() - message.ref.arrival < LONGEST_SCAN
    # In the MIME, a file that is held back can have its own name and next to no content.
    held = [name for name in _file_names(message.raw) if name not in real] or placeholders
    gaps = dict.fromkeys(held, BEING_SCANNED if waiting else NEVER_RELEASED) | gaps
    return replace(message, not_saved=gaps, waiting=waiting, provisional=True)


def _file_names(raw: bytes) -> list[str]:
    try:
        return [part.name for part in parse(raw).parts if not part.shown_in_text]
    except UnreadableEmail:
        return []  # It fails, with the reason, when it is saved.


PLAIN_TYPE = re.compile(r"(?!multipart/)[a-z]+/[a-z0-9.+-]+")
# The first bytes of an attached Outlook item tell what it is. Its name has no extension.
ITEM_KINDS = {b"BEGIN:VCARD": (".vcf", "text/vcard"), b"BEGIN:VCAL": (".ics", "text/calendar")}


def rebuild(graph: Graph, id: str) -> bytes:
    """Raises GraphError if any piece cannot be had, and UnreadableEmail past the size limit."""
    row = graph.get(Call(graph.mailbox + path_of("messages", id, select=f"{HEADER_FIELDS},body")))
    body, content = row.get("body") or {}, MIMEPart(policy.SMTP)
    subtype = "html" if (body.get("contentType") or "").lower() == "html" else "plain"
    text = (body.get("content") or "").encode(errors="replace")
    content.set_content(text, "text", subtype, params={"charset": "utf-8"})
    size = len(text)
    for attachment in _attachments(graph, id):
        path = graph.mailbox + path_of("messages", id, "attachments", attachment["id"], "$value")
        reply = graph.ask(Call(path, limit=MAX_BYTES - size))
        size += reply.oversize or len(reply.content)
        if reply.oversize:
            raise too_large(size)
        graph.check(reply)
        _attach(content, attachment, reply.content)
    return header_of(row) + b"MIME-Version: 1.0\r\n" + content.as_bytes()


def _attachments(graph: Graph, id: str) -> list[Row]:
    # contentId belongs to one type of attachment, and must be selected through it.
    fields = "id,name,contentType,microsoft.graph.fileAttachment/contentId"
    call = Call(graph.mailbox + path_of("messages", id, "attachments", select=fields))
    rows = {row["id"]: row for page in graph.pages(call) for row in page["value"]}
    return [row for row in rows.values() if not is_link(row)]


def _attach(content: MIMEPart, attachment: Row, data: bytes) -> None:
    name, kind = name_of(attachment), (attachment.get("contentType") or "").lower()
    if attachment.get("@odata.type", "").endswith("itemAttachment"):
        kinds = (known for start, known in ITEM_KINDS.items() if data.startswith(start))
        ending, kind = next(kinds, (".eml", "message/rfc822"))
        name = name.removesuffix(ending) + ending
    maintype, subtype = (kind if PLAIN_TYPE.fullmatch(kind) else "application/octet-stream").split(
        "/"
    )
    cid = "".join((attachment.get("contentId") or "").strip("<>").split())
    content.add_attachment(
        data, maintype, subtype, filename=safe_name(name), cid=f"<{cid}>" if cid else None
    )
