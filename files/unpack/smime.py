"""Content that is wrapped in its signature. The signature is not checked."""

import re

from files.mime.signed import is_mime, is_signed, signed_content
from files.unpack.container import Container, Member, Packed, Stream
from files.unpack.eml import parts_of


def _recognises(name: str, content_type: str, head: bytes) -> bool:
    # Outlook gives this name to clear-signed MIME too.
    return is_signed(head) or (name == "smime.p7m" and is_mime(head))


def _open(packed: Packed) -> Stream:
    content = signed_content(packed.data) if is_signed(packed.data) else packed.data
    if is_mime(content):
        yield from parts_of(content)
    elif content:
        yield Member(re.sub(r"(?i)\.p7m\Z", "", packed.name))
        yield content


SMIME = Container(_recognises, _open)
