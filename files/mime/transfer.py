"""Undo transfer encodings: base64, quoted-printable and uuencode."""

import binascii
import re
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from typing import NamedTuple

import pybase64

_ALPHABET = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/="
_NOT_BASE64 = bytes(set(range(256)) - set(_ALPHABET))
_UNPADDED = re.compile(rb"[^=]++")
_BASE64_LINE = re.compile(rb"(?m)^[A-Za-z0-9+/]{40,}+={0,2}\r?$")
_SPACED_BASE64 = re.compile(rb"[A-Za-z0-9+/\s]++={1,2}\s*+")
# Where words begin: at the very start, or after a blank line or padding.
_PROSE = re.compile(
    rb"(?:\A|(?P<gap>\n\r?\n|=\r?\n|\n(?=--)))(?P<line>[ \t]*+(?![A-Za-z0-9+/=]{20})"
    rb"(?:--|__|<|\S++[ \t]++\S|(?(gap)[A-Za-z]++[,.:!]|(?!))))"
)
_PADDED_SOFT_BREAK = re.compile(rb"=[ \t\r]++(?<!=\r)(?=\n|\Z)")
_LITERAL_EQUALS = re.compile(rb"=(?![0-9A-Fa-f]{2}|\r?\n|\Z)")
_UU_BEGIN = re.compile(rb"(?m)^begin [0-7]{3,4} ([^\r\n]++)\r*+\n")
_UU_LINE = re.compile(rb"(?:(?P<end>end)[ \t]*+|(?P<data>[ -`]*+))\r*+(?:\n|\Z)")


class Decoded(NamedTuple):
    data: bytes
    footer: bytes = b""  # text that a gateway added after the encoded data


class UuBlock(NamedTuple):
    name: bytes
    data: bytes
    start: int
    end: int
    complete: bool


def decode(body: memoryview, encoding: str) -> Decoded:
    if encoding == "base64":
        return _decode_base64(body)
    if encoding == "quoted-printable":
        return Decoded(decode_quoted_printable(body))
    if encoding == "uuencode":
        return _decode_uu(bytes(body))
    return Decoded(bytes(body))


def encoding_named(value: bytes) -> str:
    """One of the names that `decode` knows, "binary", or "" for text sent as it is."""
    letters = re.sub(rb"[^a-z0-9]", b"", value[:60].lower()).removeprefix(b"x")
    for name in ("base64", "quoted-printable", "uuencode", "binary"):
        if letters.startswith(name[:3].encode()):
            return name
    return ""


def decode_quoted_printable(data: bytes | memoryview) -> bytes:
    if _LITERAL_EQUALS.search(data):
        data = _LITERAL_EQUALS.sub(b"=3D", _PADDED_SOFT_BREAK.sub(b"=", data))
    return binascii.a2b_qp(data)


def _decode_base64(body: memoryview) -> Decoded:
    try:
        return Decoded(pybase64.b64decode(body, validate=True, ignorechars=b"\r\n"))
    except binascii.Error:
        end = _end_of_base64(body)
    data, footer = decode_loose_base64(bytes(body[:end])), bytes(body[end:])
    if footer and not data:
        return Decoded(bytes(body))  # labelled base64, but sent as it is
    return Decoded(data, footer)


def _end_of_base64(body: memoryview) -> int:
    at = len(body) if _SPACED_BASE64.fullmatch(body) else 0
    while prose := _PROSE.search(body, at):
        more = _BASE64_LINE.search(body, prose.end())
        if not more:
            return prose.start("line")
        at = more.end()
    return len(body)


def decode_loose_base64(data: bytes) -> bytes:
    """Skip junk, read on after padding, and keep every whole byte of data that is cut short."""
    data = data.translate(None, _NOT_BASE64)
    with suppress(binascii.Error):
        return pybase64.b64decode(data, validate=True, padded=data.endswith(b"="))
    decoded = BytesIO()
    for chunk in _UNPADDED.finditer(data):
        start, end = chunk.span()
        end -= (end - start) % 4 == 1  # one character is less than a byte
        decoded.write(pybase64.b64decode(memoryview(data)[start:end], padded=False))
    return decoded.getvalue()


def _decode_uu(body: bytes) -> Decoded:
    block = next(uu_blocks(body), None)
    if block is None:
        return Decoded(body)
    return Decoded(block.data, body[: block.start] + body[block.end :])


def uu_blocks(text: bytes) -> Iterator[UuBlock]:
    if b"begin " not in text:
        return
    for begin in _UU_BEGIN.finditer(text):
        decoded, at, complete = BytesIO(), begin.end(), False
        while not complete and at < len(text) and (line := _UU_LINE.match(text, at)):
            at, complete = line.end(), bool(line["end"])
            if data := line["data"]:
                # Some encoders add a checksum character, which the line's length leaves out.
                length = (data[0] - 32) & 63
                decoded.write(binascii.a2b_uu(data[: 1 + (length * 4 + 2) // 3].ljust(90, b"`")))
        yield UuBlock(begin[1].strip(), decoded.getvalue(), begin.start(), at, complete)
