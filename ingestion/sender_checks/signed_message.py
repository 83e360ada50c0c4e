"""dkimpy's verifier, with the body hashed here: its own way takes several milliseconds an email."""

import base64
import hashlib
import logging
import re
from typing import Any

import dkim
from dkim.canonicalization import correct_empty_body, strip_trailing_lines

_HEADER_END = re.compile(rb"\n\r?\n")
_BARE_LINE_FEED = re.compile(rb"\n(?<!\r\n)")
_SPACES = re.compile(rb"  +")
# The library logs each bad key as an error, though that is no fault of this installation.
_SILENT = logging.Logger(__name__, logging.CRITICAL)


def head_of(raw: bytes) -> bytes:
    return raw[: end.end()] if (end := _HEADER_END.search(raw)) else raw


def canonical_body(body: bytes, *, relaxed: bool) -> bytes:
    """As in RFC 6376, 3.4.3 and 3.4.4."""
    if _BARE_LINE_FEED.search(body):
        body = body.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
    if not relaxed:
        return strip_trailing_lines(body)
    body = _SPACES.sub(b" ", body.replace(b"\t", b" ")).replace(b" \r\n", b"\r\n")
    return correct_empty_body(strip_trailing_lines(body))


class SignedMessage(dkim.DKIM):
    """A signature must be SHA-256 and cover the whole body, whatever its `a=` and `l=` say."""

    def __init__(self, raw: bytes) -> None:
        head = head_of(raw)
        super().__init__(head, logger=_SILENT)
        self._body = raw[len(head) :]

    def verify_sig_process(self, sig: dict[bytes, bytes], *rest: Any) -> bool:
        body = canonical_body(self._body, relaxed=sig.get(b"c", b"").endswith(b"/relaxed"))
        if hashlib.sha256(body).digest() != base64.b64decode(b"".join(sig[b"bh"].split())):
            return False
        # Without the body's hash, the library checks all else.
        return super().verify_sig_process({tag: sig[tag] for tag in sig.keys() - {b"bh"}}, *rest)
