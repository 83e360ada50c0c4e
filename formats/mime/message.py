"""Sort the leaves of a message into body text and files."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from urllib.parse import unquote, urljoin

from formats.mime import digest
from formats.mime.body import (
    BODY_TYPES,
    HTML,
    PLAIN,
    decode_body,
    is_blank,
    readable_text,
    shown_sources,
)
from formats.mime.charsets import Decoder
from formats.mime.encodings import is_mime, is_signed, signed_content, uu_blocks
from formats.mime.envelope import identifier, parse_envelope
from formats.mime.filenames import BINARY, made_up_name, safe_name, type_by_content, type_by_name
from formats.mime.headers import decode_words, header_text
from formats.mime.structure import Entity, read_tree
from formats.mime.values import (
    MAX_BYTES,
    MAX_TEXT_BYTES,
    TEXT_CUT,
    Email,
    Part,
    check_parts,
    too_large,
)

_TEXT_NAME = re.compile(r"(?i)[^.]*|.*\.(?:txt|text|html?)")
_MIME_NOTICE = re.compile(rb"(?i)\bmime\b|multi-?part")
_LONGEST_NOTICE = 600
_LONGEST_URL = 2000
_SIGNED_LEVELS = 5


def parse(raw: bytes) -> Email:
    """Read any message within the limits. Raises UnreadableEmail for one past them."""
    if len(raw) > MAX_BYTES:
        raise too_large(len(raw))
    contents = _Contents(read_tree(raw, 0, len(raw)))
    envelope = parse_envelope(raw)
    layers = list(_with_signed(contents, _SIGNED_LEVELS))
    return Email(
        envelope=envelope,
        text="\n".join(filter(None, (each.text() for each in layers))),
        html="\n".join(page for each in layers for page in each.pages().values()),
        parts=tuple(contents.parts()),
        digest=digest.combine(envelope.subject, contents.hashes),
    )


def _with_signed(contents: "_Contents", levels: int) -> Iterator["_Contents"]:
    """The body of an email with an opaque signature lies inside that signature."""
    for _, part in contents.files if levels else ():
        if is_signed(part.data):
            with suppress(ValueError):  # Then the file is kept as it is, and unpacking says why.
                if is_mime(inner := signed_content(part.data)):
                    yield from _with_signed(_Contents(read_tree(inner, 0, len(inner))), levels - 1)
    yield contents


class _Contents:
    def __init__(self, root: Entity) -> None:
        self.root = root
        self.bodies: dict[Entity, str] = {}
        self.notes: list[str] = []  # text found outside any body part
        self.files: list[tuple[Entity, Part]] = []
        self.hashes: list[str] = []
        self.room = MAX_TEXT_BYTES
        leaves = list(root.leaves())
        # A name sent as raw bytes is most likely in the charset of the text.
        self.charset = next(filter(None, (leaf.parameter("charset") for leaf in leaves)), "")
        self.decoder = Decoder()
        for leaf in leaves:
            if not leaf.is_aside:
                self._add(leaf)
        if all(map(is_blank, self.bodies.values())):
            self._find_misplaced_body(leaves)

    def text(self) -> str:
        cut = TEXT_CUT if self.room < 0 else ""
        return "\n".join(filter(None, [readable_text(self.root, self.bodies), *self.notes, cut]))

    def pages(self) -> dict[Entity, str]:
        return {leaf: text for leaf, text in self.bodies.items() if leaf.content_type == HTML}

    def parts(self) -> Iterator[Part]:
        has_images = any(_is_image(part) for _, part in self.files)
        shown = set(self._shown()) if has_images else set()
        for leaf, part in self.files:
            keys = {f"cid:{part.content_id}".lower(), _location(leaf).lower()} - {"", "cid:"}
            if keys & shown and _is_image(part):
                shown -= keys  # of two images with one id, only the first is displayed
                yield replace(part, shown_in_text=True)
            else:
                yield part

    def _shown(self) -> Iterator[str]:
        for leaf, page in self.pages().items():
            base = _location(leaf, "base") or _location(leaf) or _location(self.root, "base")
            for source in shown_sources(page):
                yield source.lower()
                if 0 < len(base) <= _LONGEST_URL:
                    with suppress(ValueError):
                        yield urljoin(base, source).lower()

    def _add(self, leaf: Entity) -> None:
        data, footer = leaf.decode()
        is_file = leaf.name or leaf.is_attachment or leaf.is_signature or type_by_content(data)
        if is_file or leaf.content_type not in BODY_TYPES:
            part = self._add_file(leaf, self._sent_name(leaf), data)
            self.hashes.append(digest.leaf_hash(leaf, data, part.sha256))
        elif data:
            if not (is_blank(data) or digest.is_left_out(leaf)):
                self.hashes.append(digest.content_hash(data))
            if leaf.content_type == PLAIN:
                data = self._without_uuencoded_files(data)
            self.bodies[leaf] = decode_body(leaf, self._within_room(data))
        self._add_note(footer)

    def _within_room(self, text: bytes) -> bytes:
        """Decoded, text takes up to four times its size, and is copied more than once."""
        room, self.room = max(0, self.room), self.room - len(text)
        if len(text) <= room:
            return text
        line_end = text.rfind(b"\n", 0, room)
        return text[: line_end if line_end > room // 2 else room]

    def _add_note(self, data: bytes) -> None:
        if not is_blank(data):
            self.hashes.append(digest.content_hash(data))
            data = self._within_room(self._without_uuencoded_files(data))
            self.notes.append(self.decoder.decode(data, self.charset).replace("\r\n", "\n"))

    def _add_file(self, leaf: Entity, name: str, data: bytes) -> Part:
        check_parts(len(self.files) + 1)
        content_type = leaf.content_type
        if content_type == PLAIN and not leaf.fields.get("type", b"").lower().startswith(b"text"):
            guess = type_by_content(data) or type_by_name(name)
            content_type = guess or (BINARY if name or b"\0" in data else PLAIN)
        elif not name and content_type in (BINARY, *BODY_TYPES):
            content_type = type_by_content(data) or content_type
        if not name and leaf.is_message and (subject := parse_envelope(data).subject):
            name = f"{subject}.eml"
        part = Part(
            name=safe_name(name) if name else made_up_name(len(self.files) + 1, content_type),
            content_type=content_type,
            data=data,
            sha256=hashlib.sha256(data).hexdigest(),
            shown_in_text=False,
            content_id=identifier(leaf.fields.get("id", b"")).strip("<> "),
            is_signature=leaf.is_signature,
        )
        self.files.append((leaf, part))
        return part

    def _sent_name(self, leaf: Entity) -> str:
        if leaf.name is None:
            return ""
        value, label = leaf.name
        if not label and not value.isascii() and not _is_utf8(value):
            label = leaf.parameter("charset") or self.charset
        name = decode_words(self.decoder.decode(value, label), self.decoder)
        return name if name.strip(". ") else ""

    def _without_uuencoded_files(self, text: bytes) -> bytes:
        kept, at = [], 0
        for block in uu_blocks(text):
            if block.complete:
                name = self.decoder.decode(block.name)
                self._add_file(Entity(b"", 0, 0, {}), name, block.data)
                kept.append(text[at : block.start])
                at = block.end
        return b"".join([*kept, text[at:]])

    def _find_misplaced_body(self, leaves: list[Entity]) -> None:
        """Some senders give the body a file name, and some put it before the first boundary."""
        for leaf, part in self.files:
            inline = leaf.name and not leaf.is_attachment and leaf.content_type in (PLAIN, HTML)
            if inline and _TEXT_NAME.fullmatch(part.name) and not type_by_content(part.data):
                self.bodies[leaf] = decode_body(leaf, self._within_room(part.data))
        for leaf in leaves:
            if leaf.is_aside:
                data = leaf.decode().data
                length = len(data) - data.count(b"\r")  # the same in a copy with other line ends
                if length > _LONGEST_NOTICE or not _MIME_NOTICE.search(data):
                    self._add_note(data)


def _is_utf8(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data


def _is_image(part: Part) -> bool:
    return (type_by_content(part.data) or part.content_type).startswith("image/")


def _location(leaf: Entity, field: str = "location") -> str:
    return unquote(header_text(leaf.fields.get(field, b""))).strip('"')
