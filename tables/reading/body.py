"""The table in an email's body, if it has one."""

import html
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from common.deadline import Deadline
from common.errors import InvalidInput
from formats.detection import open_source
from formats.mime import TEXT_CUT
from formats.mime.body import html_to_text
from formats.reader import ReadOptions, cells_as_they_stand, is_table
from formats.tables.grid import sheets_named
from formats.tables.markup import html_tables
from formats.tables.prose import ROWS_JUDGED, is_data, is_spaced, without_letter
from records.bodies import html_of, plain_text_of
from records.lookups import facts_of
from tables.reading.inputs import HEAD_BYTES, Input

_TAGGED = r"\s*(\[[^\]]*\]\s*|ext(ernal)?:\s*)*"
_FORWARD = re.compile(rf"{_TAGGED}(fwd?|wg|tr|rv|enc|i|doorst|vb|vl|pd|转发)\s*[:：]", re.I)
_REPLY = re.compile(rf"{_TAGGED}(re|aw|sv|vs|r|res|antw|odp|回复|答复)(\[\d+\])?\s*[:：]", re.I)
_FORWARDED = re.compile(r"-+ ?forwarded message ?-+|begin forwarded message:", re.I)
_ATTRIBUTION = re.compile(
    r"-{2,} ?(original message|ursprüngliche nachricht|message d'origine|mensaje original) ?-{2,}"
    r"|(on|am|le|el|op|il) .{0,300}"
    r"\b(wrote|schrieb|a écrit|escribió|schreef|ha scritto)\b.{0,200}:",
    re.I,
)
_FROM, _SENT = "from|von|de|van|da|från|fra", "sent|date|gesendet|datum|envoyé|enviado( el)?"
_SUBJECT = "subject|betreff|objet|asunto|assunto|onderwerp|oggetto|ämne|emne"
_OTHER = "to|cc|reply-to|importance|an|à|para|aan|a|till|til|verzonden|inviato|skickat|sendt"
_FIELD = re.compile(
    rf"\*?((?P<sender>{_FROM})|(?P<subject>{_SUBJECT})|{_SENT}|{_OTHER}) ?:\*?(?P<value>.*)", re.I
)
MOST_FIELDS = 8
_BLOCK = re.compile(r"(?=</?(?:blockquote|br|div|hr|li|p|table|tr)[\s/>])", re.I)
_TAG = re.compile(r"<[^<>]*>")
_QUOTE_TAG = re.compile(r"<(/?)blockquote([^<>]*)", re.I)
_INDENT = re.compile(r"border: ?none;\s*padding: ?0", re.I)  # Gmail indents with a blockquote.
_MARKED = re.compile(
    r"<div[^<>]*(divRplyFwdMsg|gmail_quote|yahoo_quoted|OLK_SRC_BODY|reference-message)", re.I
)
_MORE_THAN = re.compile(r">=? ?\d")


class Line(NamedTuple):
    number: int
    source: str
    text: str
    depth: int  # How many times over it is quoted.
    is_marked: bool = False  # By a mail program, as the start of an earlier message.


def html_messages(source: str, subject: str) -> Iterator[str]:
    """The sender's own part, and then that of each message that is forwarded."""
    for lines in _cut_into_messages(list(_html_lines(source)), subject):
        yield "".join(line.source for line in lines)


def plain_messages(text: str, subject: str) -> Iterator[str]:
    """Like `html_messages`. Lines keep their numbers."""
    every = list(_plain_lines(text))
    for lines in _cut_into_messages(every, subject):
        kept = {line.number: line.source for line in lines}
        yield "\n".join(kept.get(line.number, "") for line in every)


def _html_lines(source: str) -> Iterator[Line]:
    depths = [0]
    for number, piece in enumerate(_BLOCK.split(source)):
        if tag := _QUOTE_TAG.match(piece):
            if not tag[1]:
                depths.append(depths[-1] + (not _INDENT.search(tag[2])))
            elif len(depths) > 1:
                depths.pop()
        text = " ".join(html.unescape(_TAG.sub("", piece)).split())
        yield Line(number, piece, text, depths[-1], bool(_MARKED.match(piece)))


def _plain_lines(text: str) -> Iterator[Line]:
    in_table = False
    for number, line in enumerate(text.split("\n")):
        # Under a row, ">5 years" is another row.
        is_quoted = line.startswith(">") and not (in_table and _MORE_THAN.match(line))
        rest = line.lstrip("> ") if is_quoted else line
        in_table = not is_quoted and bool(line.strip()) and not line.rstrip().endswith(":")
        yield Line(number, rest, rest.strip(), line[: len(line) - len(rest)].count(">"))


def _cut_into_messages(lines: list[Line], subject: str) -> Iterator[list[Line]]:
    while lines:
        own, earlier = _split(lines)
        yield own
        end = _heading_end(earlier, 0)
        heading = [line.text for line in earlier[:end]]
        says_so = any(map(_FORWARDED.fullmatch, heading)) and not _REPLY.match(subject)
        if not (says_so or _FORWARD.match(subject)):
            return
        subject = next((each["value"] for each in _fields(heading) if each["subject"]), "")
        # A line with no text may open the table.
        blank = [line for line in earlier[:end] if not line.text]
        lines = [line._replace(is_marked=False) for line in blank + earlier[end : end + 1]]
        lines += earlier[end + 1 :]


def _split(lines: list[Line]) -> tuple[list[Line], list[Line]]:
    """The sender's lines, and those of the message before."""
    own: list[Line] = []
    earlier: list[Line] = []
    at = 0
    while at < len(lines):
        line, end = lines[at], at + 1
        if line.depth:
            earlier.append(line._replace(depth=line.depth - 1))
        elif _opens_message(lines, at):
            end = _heading_end(lines, at)
            is_set_off = end < len(lines) and lines[end].depth
            if not is_set_off or _fields([each.text for each in lines[at:end]]):
                end = len(lines)  # Nothing shows where it ends.
            earlier += lines[at:end]
        else:
            own.append(line)
        at = end
    return own, earlier


def _opens_message(lines: Sequence[Line], at: int) -> bool:
    line = lines[at]
    if line.is_marked or _introduces(line.text):
        return True
    if not any(each["sender"] for each in _fields([line.text])):
        return False
    # A report may give its period as From and To, but has no Subject under them.
    texts = (lines[each].text for each in range(at, len(lines)) if lines[each].text)
    return any(each["subject"] for each in _fields(list(islice(texts, MOST_FIELDS))))


def _heading_end(lines: Sequence[Line], start: int) -> int:
    """Past the lines that say who wrote a message, and when."""
    has_sender = False
    for at in range(start, len(lines)):
        text, field = lines[at].text, _FIELD.match(lines[at].text)
        is_sender = bool(field and field["sender"])
        is_next_message = has_sender and (is_sender or _introduces(text))
        if lines[at].depth or is_next_message or (text and not (field or _introduces(text))):
            return at
        has_sender |= is_sender
    return len(lines)


def _introduces(text: str) -> bool:
    return bool(_ATTRIBUTION.fullmatch(text) or _FORWARDED.fullmatch(text))


def _fields(texts: Sequence[str]) -> list[re.Match[str]]:
    return [found for text in texts if (found := _FIELD.match(text))]


MOST_FORWARDS = 10


def require_whole(text: str) -> None:
    if text.endswith(TEXT_CUT):
        raise InvalidInput("It is too long to be read whole. Ask the sender to attach it.")


def body_of(email: int, subject: str, options: ReadOptions, deadline: Deadline) -> Input | None:
    """The sender's own table, or else that of the message which is forwarded."""
    whole = plain_text_of(email)
    messages = islice(_messages(email, whole), MOST_FORWARDS)
    tables = (_table_in(html, plain, options, deadline) for html, plain in messages)
    if not (table := next(filter(None, tables), None)):
        return None
    text, sheet = table
    # With the mark, the reader ignores any other encoding that the page declares.
    data = f"{text}\n".encode("utf-8-sig")  # Without a last line break, it might be cut short.

    def opened() -> io.BytesIO:
        require_whole(whole)
        return io.BytesIO(data)

    name = "body.html" if sheet else "body"
    return Input(f"The body of {subject}", name, len(data), opened, None, email, sheet)


def only_quotes_a_table(email: int, options: ReadOptions, deadline: Deadline) -> bool:
    has_table = _table_in(html_of(email), plain_text_of(email), options, deadline)
    return bool(has_table) and not body_of(email, "", options, deadline)


def _messages(email: int, plain: str) -> Iterator[tuple[str, str]]:
    """The HTML and the text of each."""
    html, subject = html_of(email), facts_of([email])[email].subject
    pages = list(islice(html_messages(html, subject), MOST_FORWARDS))
    if pages == [html]:
        for at, text in enumerate(plain_messages(plain, subject)):
            yield "" if at else html, text
    else:  # Text that was made from HTML no longer shows what is quoted.
        yield from ((page, html_to_text(page)) for page in pages)


def _table_in(
    html: str, plain: str, options: ReadOptions, deadline: Deadline
) -> tuple[str, str] | None:
    """The text to read, and which of its HTML tables."""
    has_grid = "<table" in html.lower()
    if has_grid and (sheet := _data_table(html, options.sheet)):
        return html, sheet
    text = without_letter(plain, keep_foot=options.skip_footer is not None)
    return (text, "") if _is_delimited(text, has_grid, deadline) else None


def _data_table(html: str, wanted: str) -> str:
    """Its name. A signature or a letter is laid out as a table too, and may be the largest."""
    try:
        found = html_tables(html)
    except InvalidInput:
        return wanted or "all"  # Reading it reports the fault.
    data = [
        name
        for name, table in found.items()
        if is_data(table.items, table.has_header, in_grid=True)
    ]
    if not data or not wanted:
        return max(data, key=lambda name: found[name].size, default="")
    try:
        return wanted if set(sheets_named(wanted, found)) & set(data) else ""
    except InvalidInput:
        return wanted


def _is_delimited(text: str, has_grid: bool, deadline: Deadline) -> bool:
    if not is_table("body", text.encode()[:HEAD_BYTES]):
        return False
    first = text.strip().partition("\n")[0]
    # Beside HTML tables that hold no data, tabs only stand for the cells of those.
    tight = not is_spaced(first) and not (has_grid and "\t" in first)
    try:
        source = open_source(io.BytesIO(text.encode("utf-8-sig")), "body", ReadOptions(), deadline)
        rows = cells_as_they_stand(source, deadline)
        return is_data(list(islice(filter(any, rows), ROWS_JUDGED)), tight)
    except InvalidInput:
        return tight
