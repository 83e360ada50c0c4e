"""Read the parameters of Content-Type and Content-Disposition, RFC 2231 included."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from files.mime.fields import COMMENT

_MEDIA_TYPE = re.compile(rb"[\s\"']*+([\w!#$&^.+-]{1,127}+)\s*+/\s*+([\w!#$&^.+-]{1,127})")
_NAME = re.compile(rb"(?<![\w*-])([\w-]++)(?:\*(\d{1,6}))?(\*?)\s*+=\s*+")
_QUOTE_OR_ESCAPE = re.compile(rb'\\[\\"]|"(?P<closes>(?=\s*+(?:[;,(]|\Z|[\w*-]++=)))?')
_ESCAPED = re.compile(rb'\\([\\"])')
_ENCODED_WORD = re.compile(rb"=\?[^?]*+\?[bBqQ]\?[^?]*+\?=")
# An unquoted value may hold spaces, and the semicolon before the next parameter may be missing.
_UNQUOTED_END = re.compile(
    rb"(?i);|\s(?=(?:boundary|charset|(?:file)?name|format|delsp|size|type)[*\d]{0,8}=)"
)
_CHARSET_PREFIX = re.compile(rb"([\w.:-]*+)'[\w -]*+'")


class Parameter(NamedTuple):
    value: bytes
    charset: str = ""


Parameters = dict[str, Parameter]
_Section = tuple[bytes, bool]  # the text, and whether it is percent-encoded


def media_type(value: bytes) -> str:
    """The type/subtype in lower case, or "" when there is none."""
    found = _MEDIA_TYPE.match(COMMENT.sub(b"", value[:1000]))
    return b"/".join(found.groups()).decode().lower() if found else ""


def read_parameters(value: bytes) -> Parameters:
    plain: Parameters = {}
    sections: dict[str, dict[int, _Section]] = {}
    for name, text in _each_parameter(value):
        key = name[1].decode().lower()
        if name[2] or name[3]:
            sections.setdefault(key, {}).setdefault(int(name[2] or 0), (text, bool(name[3])))
        elif text:
            plain.setdefault(key, Parameter(text))
    joined = {key: _join([found[n] for n in sorted(found)]) for key, found in sections.items()}
    return plain | {key: parameter for key, parameter in joined.items() if parameter.value}


def _each_parameter(value: bytes) -> Iterator[tuple[re.Match[bytes], bytes]]:
    at = 0
    while name := _NAME.search(value, at):
        read = _quoted if value.startswith(b'"', name.end()) else _unquoted
        text, at = read(value, name.end())
        yield name, text


def _quoted(value: bytes, start: int) -> tuple[bytes, int]:
    """A quote closes the value only where a parameter can end: senders forget to escape them."""
    end = len(value)
    for mark in _QUOTE_OR_ESCAPE.finditer(value, start + 1):
        if mark[0] == b'"':
            end = mark.start()
            if mark["closes"] is not None:
                break
    text = value[start + 1 : end]
    if end == len(value):
        text = text.partition(b";")[0]
    return _ESCAPED.sub(rb"\1", text) if b"\\" in text else text, end + 1


def _unquoted(value: bytes, start: int) -> tuple[bytes, int]:
    word = _ENCODED_WORD.match(value, start)
    stop = _UNQUOTED_END.search(value, word.end() if word else start)
    end = stop.start() if stop else len(value)
    return value[start:end].strip().removesuffix(b'"'), end


def _join(sections: list[_Section]) -> Parameter:
    first, extended = sections[0]
    prefix = _CHARSET_PREFIX.match(first) if extended else None
    repeated = prefix[0] if prefix else b""  # some senders put it before every section
    data = b"".join(
        unquote_to_bytes(text.removeprefix(repeated)) if encoded else text
        for text, encoded in sections
    )
    return Parameter(data, prefix[1].decode() if prefix else "")
