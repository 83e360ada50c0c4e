"""Tells what an email says, or forwards, from what it only quotes."""

import html
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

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
    for lines in _messages(list(_html_lines(source)), subject):
        yield "".join(line.source for line in lines)


def plain_messages(text: str, subject: str) -> Iterator[str]:
    """Like `html_messages`. Lines keep their numbers."""
    every = list(_plain_lines(text))
    for lines in _messages(every, subject):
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


def _messages(lines: list[Line], subject: str) -> Iterator[list[Line]]:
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
