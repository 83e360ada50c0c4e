"""One node of a message's MIME tree."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from files.mime import transfer
from files.mime.fields import Fields
from files.mime.parameters import Parameter, media_type, read_parameters

ATTACHED_MESSAGES = ("message/rfc822", "message/global", "message/news")


@dataclass(eq=False)
class Entity:
    """Its body is raw[start:end], which is neither copied nor decoded until it is asked for."""

    raw: bytes = field(repr=False)
    start: int
    end: int
    fields: Fields
    default_type: str = "text/plain"
    children: list[Entity] = field(default_factory=list)
    is_signature: bool = False
    is_aside: bool = False  # text before the first part or after the last

    def __post_init__(self) -> None:
        content_type = self.fields.get("type", b"")
        disposition = self.fields.get("disposition", b"")
        self.parameters = read_parameters(content_type)
        self.name: Parameter | None = _file_name(read_parameters(disposition), self.parameters)
        self.is_attachment = disposition.lstrip(b"\"' ")[:10].lower() == b"attachment"
        self.encoding = transfer.encoding_named(self.fields.get("transfer-encoding", b""))
        self.content_type = media_type(content_type) or self._implied_type()

    def _implied_type(self) -> str:
        """For a missing or damaged type, such as `multipart/*`."""
        stated = self.fields.get("type", b"")[:20].lower()
        is_multipart = "boundary" in self.parameters or stated.startswith(b"multipart")
        return "multipart/mixed" if is_multipart else self.default_type

    @property
    def is_multipart(self) -> bool:
        return self.content_type.startswith("multipart/")

    @property
    def is_message(self) -> bool:
        return self.content_type in ATTACHED_MESSAGES

    @property
    def is_encoded(self) -> bool:
        return self.encoding not in ("", "binary")

    def parameter(self, name: str) -> str:
        found = self.parameters.get(name)
        return found.value.decode("latin-1").lower() if found else ""

    def decode(self) -> transfer.Decoded:
        return transfer.decode(memoryview(self.raw)[self.start : self.end], self.encoding)

    def leaves(self) -> Iterator[Entity]:
        if not self.is_multipart:
            yield self
        for child in self.children:
            yield from child.leaves()


def _file_name(*sources: dict[str, Parameter]) -> Parameter | None:
    names = (source.get(key) for source in sources for key in ("filename", "name"))
    return next((name for name in names if name and name.value.strip()), None)
