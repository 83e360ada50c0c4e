"""A fingerprint of what an email says, which stays the same however it is packed."""

import hashlib
import re
from collections.abc import Iterable
from contextlib import suppress

from formats.mime.envelope import read_envelope
from formats.mime.structure import Entity, read_tree
from formats.mime.values import UnreadableEmail

# The first line of a .msg file that was written as MIME, so it cannot pass for what was sent.
CONVERTED = b"X-Spark-Converted-From: Outlook .msg\r\n"
FROM_RTF = "x-spark-from-rtf"  # A parameter of such a message's body.
_MESSAGE_LEVELS = 3  # attached messages below this are hashed as they stand
_CHUNK = 1 << 20
_LINE_END = re.compile(rb"\r++\n?")
_CRS_AND_LF = re.compile(rb"\r(?<!\r\r)\r*+\n")
_BARE_CR = re.compile(rb"\r(?!\n)")
_MBOX_ESCAPE = re.compile(rb"^>++(?=From )", re.M)


def combine(subject: str, leaf_hashes: Iterable[str]) -> str:
    return hashlib.sha256("\0".join([subject, *leaf_hashes]).encode()).hexdigest()


def is_left_out(body: Entity) -> bool:
    """A stored original may lack the body that was RTF, and its .msg file is still that email."""
    return FROM_RTF in body.parameters and body.raw.startswith(CONVERTED)


def leaf_hash(leaf: Entity, data: bytes, sha256: str = "") -> str:
    """`sha256` is the hash of `data`, where the caller has it already."""
    if leaf.is_message:
        with suppress(UnreadableEmail):
            return _message_hash(data, 0, len(data), _MESSAGE_LEVELS)
    return content_hash(data, sha256)


def content_hash(data: bytes, sha256: str = "") -> str:
    if b"\0" in data:
        return sha256 or hashlib.sha256(data).hexdigest()
    # An mbox adds such marks, and a reader cannot tell which to take off. One byte is found fast.
    if b">" in data and b">From " in data:
        data = _MBOX_ESCAPE.sub(b"", data)
    hasher, at, length = hashlib.sha256(), 0, len(data.rstrip(b"\r\n"))
    while at < length:
        cut_line_end = _LINE_END.match(data, at + _CHUNK - 1)
        end = min(cut_line_end.end() if cut_line_end else at + _CHUNK, length)
        hasher.update(_with_lf(data[at:end]))
        at = end
    return hasher.hexdigest()


def _with_lf(text: bytes) -> bytes:
    """A line that ends in an encoded CR has two in a copy with CRLF, and is still one line."""
    if not _BARE_CR.search(text):
        return text.replace(b"\r", b"")
    return _CRS_AND_LF.sub(b"\n", text.replace(b"\r\n", b"\n")).replace(b"\r", b"\n")


def _message_hash(raw: bytes, start: int, end: int, levels: int) -> str:
    """A server that rebuilds an email gives its attached messages new boundaries too."""
    envelope = read_envelope(raw, start, end)
    hashes = [envelope.from_address, envelope.message_id]
    for leaf in read_tree(raw, start, end).leaves():
        if leaf.is_aside:
            continue
        if not leaf.is_message or levels == 1:
            hashes.append(content_hash(leaf.decode().data))
        elif leaf.is_encoded:
            data = leaf.decode().data
            hashes.append(_message_hash(data, 0, len(data), levels - 1))
        else:
            hashes.append(_message_hash(leaf.raw, leaf.start, leaf.end, levels - 1))
    return combine(envelope.subject, hashes)
