"""winmail.dat, in which Outlook wraps the attachments of rich-text mail."""

from files.apart import apart
from files.unpack.container import Container, Member, Packed, Stream

_SIGNATURE = b"\x78\x9f\x3e\x22"


def _open(packed: Packed) -> Stream:
    return apart(_attachments, packed.data, deadline=packed.allowance.deadline)


def _attachments(data: bytes) -> Stream:
    from tnefparse import TNEF

    message = TNEF(data, do_checksum=False)
    for attachment in message.attachments:
        # Its own `name` would read an old title as UTF-8, whatever the code page.
        if isinstance(title := attachment._name, bytes):
            attachment._name = title.decode(message.codepage or "cp1252", "replace")
        yield Member(attachment.long_filename())
        yield bytes(attachment.data)


TNEF = Container(lambda name, content_type, head: head.startswith(_SIGNATURE), _open)
