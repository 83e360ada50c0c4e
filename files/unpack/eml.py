"""An attached email."""

from files.mime import parse
from files.mime.entity import ATTACHED_MESSAGES
from files.unpack.container import Container, Member, Stream


def _recognises(name: str, content_type: str, head: bytes) -> bool:
    return content_type in ATTACHED_MESSAGES or name.lower().endswith(".eml")


def parts_of(raw: bytes) -> Stream:
    for part in parse(raw).parts:
        yield Member(part.name, part.content_type, part.shown_in_text)
        yield part.data


EML = Container(_recognises, lambda packed: parts_of(packed.data))
