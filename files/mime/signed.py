"""Opaque S/MIME, in which the content lies inside the signature and needs no key."""

import re
from collections.abc import Iterator

_SIGNED_DATA = bytes.fromhex("06092a864886f70d010702")
_MIME = re.compile(rb"(?i)(?:[!-9;-~]++:.*+\n(?:[ \t].*+\n)*+)*?(?:content-type|mime-version):")
_OCTET_STRING = 0x04


def is_signed(head: bytes) -> bool:
    return head.startswith(b"\x30") and _SIGNED_DATA in head[:20]


def is_mime(content: bytes) -> bool:
    return bool(_MIME.match(content, 0, 65536))


def signed_content(data: bytes) -> bytes:
    """Empty for a signature that stands alone. Raises ValueError for a damaged one."""
    from asn1crypto.cms import ContentInfo

    try:
        content = ContentInfo.load(data)["content"]["encap_content_info"]["content"]
        if not content.contents:
            return b""
        return b"".join(_pieces(content.contents)) if content.method else bytes(content)
    except (TypeError, KeyError, IndexError, RecursionError) as error:
        raise ValueError("The signed data is damaged.") from error


def _pieces(run: bytes) -> Iterator[bytes]:
    """Mail programs write the content in small pieces, which asn1crypto joins in quadratic time."""
    at = 0
    while at < len(run) and run[at]:
        if run[at] != _OCTET_STRING:
            raise ValueError("The signed data is damaged.")
        size, at = run[at + 1], at + 2
        if size & 0x80:
            digits = size & 0x7F
            size, at = int.from_bytes(run[at : at + digits]), at + digits
        yield run[at : at + size]
        at += size
