"""Turn the body parts of a message into one readable text."""

import re
from collections.abc import Iterator, Mapping
from itertools import chain

from files.mime.charsets import Decoder
from files.mime.entity import Entity
from files.mime.markup import html_to_text

PLAIN, HTML = "text/plain", "text/html"
_ENRICHED = ("text/enriched", "text/richtext")
# Best first: of a multipart/alternative, the first type that has any text is read.
BODY_TYPES = (PLAIN, HTML, *_ENRICHED, "text/x-amp-html", "text/watch-html")

_META_CHARSET = re.compile(rb"""(?i)<meta\s[^<>]{0,200}?charset\s*+=[\s"']*+([\w.:-]++)""")
_ENRICHED_MARKUP = re.compile(r"(?i)<(<)|<param>[^<]*+</param>|</?[a-z0-9-]{1,60}+>")
_SIGNATURE_LINE = "-- "


def decode_body(leaf: Entity, data: bytes) -> str:
    label = leaf.parameter("charset")
    if not label and leaf.content_type != PLAIN and (meta := _META_CHARSET.search(data, 0, 4096)):
        label = meta[1].decode().lower().replace("utf-16", "utf-8")  # it was readable as ASCII
    return Decoder().decode(data, label)


def is_blank(text: str | bytes) -> bool:
    return not text or text.isspace()


def _lines_restored(leaf: Entity, text: str) -> str:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if leaf.content_type == PLAIN and leaf.parameter("format") == "flowed":
        return "".join(_unflow(text, leaf.parameter("delsp") == "yes"))
    return text


def readable_text(root: Entity, bodies: Mapping[Entity, str]) -> str:
    return "\n".join(_as_text(leaf, bodies[leaf]) for leaf in _chosen(root, bodies))


def _chosen(entity: Entity, bodies: Mapping[Entity, str]) -> list[Entity]:
    if not entity.is_multipart:
        return [] if is_blank(bodies.get(entity, "")) else [entity]
    options = [leaves for child in entity.children if (leaves := _chosen(child, bodies))]
    if options and entity.content_type == "multipart/alternative":
        best = min(map(_rank, options))
        # Alternatives of one type that differ, such as translations, are all kept.
        distinct = {tuple(bodies[leaf] for leaf in o): o for o in options if _rank(o) == best}
        options = list(distinct.values())
    return list(chain.from_iterable(options))


def _rank(leaves: list[Entity]) -> int:
    return max(BODY_TYPES.index(leaf.content_type) for leaf in leaves)


def _as_text(leaf: Entity, content: str) -> str:
    if leaf.content_type.endswith("html"):
        return html_to_text(content)
    if leaf.content_type in _ENRICHED:
        content = _ENRICHED_MARKUP.sub(r"\1", content)
    return _lines_restored(leaf, content)


def _unflow(text: str, delete_space: bool) -> Iterator[str]:
    """Join the lines that format=flowed (RFC 3676) broke."""
    open_depth = None
    for number, line in enumerate(text.split("\n")):
        unquoted = line.lstrip(">")
        depth, content = len(line) - len(unquoted), unquoted.removeprefix(" ")
        if depth != open_depth or content == _SIGNATURE_LINE:
            yield ("\n" if number else "") + (">" * depth + " " if depth else "")
        flows = content.endswith(" ") and content != _SIGNATURE_LINE
        yield content[:-1] if flows and delete_space else content
        open_depth = depth if flows else None
