"""Find a header block and cut it into fields, without decoding them."""

import re
from collections.abc import Iterable, Iterator

COMMENT = re.compile(rb"\([^()]*+\)")
_NAME = rb"(?!--)[!-9;-~]{1,200}+[ \t]{0,20}+:"
_WELL_KNOWN = (
    rb"(?i:content-[a-z-]{1,40}|x-[!-9;-~]{1,100}|mime-version|from|to|cc|subject|date"
    rb"|message-id|received|return-path|reply-to|delivered-to)[ \t]{0,20}:"
)
_FIELD = re.compile(_NAME)
_KNOWN_FIELD = re.compile(rb"(?m)^" + _WELL_KNOWN)
_RUN_END = re.compile(rb"\n(?![ \t]|" + _NAME + rb")")
_NEXT_FIELD_OR_END = re.compile(rb"\n(?:\r*+\n|--|(?P<field>" + _WELL_KNOWN + rb"))")
_PARAMETER = re.compile(rb"(?i)(?:boundary|charset|(?:file)?name|format)[*\d]{0,6}=")
_BLANK_LINE = re.compile(rb"\r*+\n")
_VALUE_END = re.compile(rb"\n(?=" + _NAME + rb")")
_LEAD_IN = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:\s++(?=From |" + _WELL_KNOWN + rb"))?(?:>?From (?![ \t]*+:)[^\n]*+\n)?"
)
_CR_HEADER_BLOCK = re.compile(rb"[^\r\n]*+\r(?:\r(?!\r*+\n)|[ \t]|" + _NAME + rb")")
_BARE_CR = re.compile(rb"\r(?!\n)")

Fields = dict[str, bytes]


def split_message(raw: bytes) -> tuple[list[tuple[str, bytes]], int]:
    """The top-level fields as (lower-case name, unfolded value), and the offset of the body."""
    raw = with_line_feeds(raw)
    start, end, body = message_header(raw, 0, len(raw))
    return list(each_field(raw, start, end)), body


def header_values(raw: bytes, names: Iterable[str]) -> dict[str, list[bytes]]:
    """Every value that is not empty, of each top-level field with one of these names."""
    return values_between(with_line_feeds(raw), 0, len(raw), names)


def values_between(
    raw: bytes, start: int, end: int, names: Iterable[str]
) -> dict[str, list[bytes]]:
    found: dict[str, list[bytes]] = {name: [] for name in names}
    start, end, _ = message_header(raw, start, end)
    for name, value in each_field(raw, start, end):
        if value and name in found:
            found[name].append(value)
    return found


def with_line_feeds(raw: bytes) -> bytes:
    """Turn a message whose lines end in a bare CR into one with LF. Offsets stay the same."""
    if not _CR_HEADER_BLOCK.match(raw):
        return raw
    first_feed = raw.find(b"\n")
    if first_feed < 0:
        return raw.replace(b"\r", b"\n")
    return _BARE_CR.sub(b"\n", raw) if raw.find(b"\r\r", 0, first_feed - 1) >= 0 else raw


def message_header(raw: bytes, start: int, end: int) -> tuple[int, int, int]:
    """Where a message's fields start and end, and where its body starts."""
    if lead_in := _LEAD_IN.match(raw, start, end):
        start = lead_in.end()
    return start, *_header_end(raw, start, end)


def part_header(raw: bytes, start: int, end: int) -> tuple[int, int, int]:
    """The same for a part, which may have no header and open with text like "Note: ..."."""
    fields_end, body = _header_end(raw, start, end)
    first_is_field = _FIELD.match(raw, start, end)
    if fields_end > start and not (first_is_field and _KNOWN_FIELD.search(raw, start, fields_end)):
        return start, start, start
    return start, fields_end, body


def _header_end(raw: bytes, start: int, end: int) -> tuple[int, int]:
    at = start
    while at < end:
        if blank := _BLANK_LINE.match(raw, at, end):
            return at, blank.end()
        if _FIELD.match(raw, at, end) or (at > start and _PARAMETER.match(raw, at, end)):
            run_end = _RUN_END.search(raw, at, end)
            at = run_end.end() if run_end else end
            continue
        # A stray line is a badly folded field if the header goes on. If not, it opens the body.
        ahead = _NEXT_FIELD_OR_END.search(raw, at, end)
        if raw.startswith(b"--", at) or not ahead or not ahead["field"]:
            break
        at = ahead.start("field")
    return at, at


def each_field(raw: bytes, start: int, end: int) -> Iterator[tuple[str, bytes]]:
    while start < end:
        following = _VALUE_END.search(raw, start, end)
        stop = following.end() if following else end
        if name := _FIELD.match(raw, start, stop):
            value = raw[name.end() : stop].translate(None, b"\r\n").strip(b" \t")
            yield name[0][:-1].rstrip().lower().decode(), value
        start = stop


def content_fields(raw: bytes, start: int, end: int) -> Fields:
    """The first value of each Content-* field, by the rest of its name."""
    fields: Fields = {}
    for name, value in each_field(raw, start, end):
        if value and name.startswith("content-"):
            fields.setdefault(name.removeprefix("content-"), value)
    return fields
