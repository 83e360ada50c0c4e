"""Tells a file's format from its content, since names lie, and opens it."""

import io
import re
from collections.abc import Iterator
from functools import partial
from typing import IO

from common.deadline import Deadline
from common.errors import InvalidInput
from common.text import has_extension
from formats.bank import camt, swift
from formats.containers.encrypted_mail import is_encrypted
from formats.mime.charsets import UNICODE, guess_codec
from formats.mime.filenames import type_by_content
from formats.pdf.source import paged_source
from formats.tables import documents, fixed_width, markup, web_archive, word
from formats.tables.delimited import delimited
from formats.tables.grid import NotATable, Source, clean
from formats.tables.options import ReadOptions
from formats.tables.workbooks import workbook

LARGEST_WORKBOOK_MB = 100
LARGEST_DOCUMENT_MB = 30
LONGEST_LINE = 1_000_000
TABLE_EXTENSIONS = (
    *("mht", "mhtml", "prn"),
    *("sta", "mt940", "mt942", "mt535", "940", "942", "535", "camt", "c52", "c53", "c54"),
)
_CHUNK = 1 << 18
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*[\[{\]"])')
_HTML = re.compile(r"<(!doctype html|html|body|table[^<>]*>\s*<(tr|thead|tbody|col|caption))", re.I)
_TAG = re.compile(r"\s*<[?!a-z_][^,;>]*[>\s]", re.IGNORECASE)
_BINARY = re.compile("[\x01-\x08\x0e-\x19]")
ENCRYPTED = "encrypted"
# By OpenSSL and age, which SPARK does not open.
_ENCRYPTED = re.compile(rb"\s*-----BEGIN AGE ENCRYPTED|Salted__|age-encryption\.org/")


def open_source(file: IO[bytes], name: str, options: ReadOptions, deadline: Deadline) -> Source:
    file.seek(0)
    start = file.read(_CHUNK)
    if start.startswith(_WORKBOOK_STARTS):
        data = whole(file, LARGEST_WORKBOOK_MB)
        if word.is_document(data):
            return word.word_source(data, options.sheet, deadline)
        return workbook(data, options.sheet, deadline)
    if web_archive.is_archive(start):
        pages = web_archive.pages(whole(file, LARGEST_DOCUMENT_MB), options.encoding)
        return documents.chosen_from(markup.html_tables(*pages), options.sheet)
    if other_kind(start) in ("a PDF", "a picture"):
        data = whole(file, LARGEST_WORKBOOK_MB)
        return paged_source(data, deadline, options.skip_footer == 0, options.edges)
    encoding = options.encoding or encoding_of(file, start, deadline)
    head = start.decode(encoding, "replace").removeprefix("\ufeff")
    if kind := other_kind(start) or ("not a table" if is_binary(head) else ""):
        if kind == ENCRYPTED:
            raise InvalidInput(
                "The file is encrypted. SPARK opens PGP and S/MIME files that come by email, with "
                "a private key from Vaults. Otherwise, ask its sender for a plain file."
            )
        what = kind if kind == "not a table" else f"{kind}, not a table"
        raise NotATable(f"The file is {what}. Give a CSV, Excel, ODS, JSON, XML or HTML file.")
    is_html = has_extension(name, ["html", "htm"]) or (_TAG.match(head) and _HTML.search(head))
    is_xml = _TAG.match(head) and (has_extension(name, ["xml"]) or "</" in head or "/>" in head)
    if is_html:
        source = documents.chosen_from(markup.html_tables(_text(file, encoding)), options.sheet)
    elif is_xml:
        return _xml_source(whole(file, LARGEST_DOCUMENT_MB), options)
    else:
        source = _text_source(file, name, head, encoding, options)
    is_sure = options.encoding or encoding in UNICODE
    doubt = "" if is_sure else ", as its letters suggest. If one is wrong, set Encoding"
    source.notes.insert(0, f"Encoding: {encoding}{doubt}.")
    return source


def _xml_source(data: bytes, options: ReadOptions) -> Source:
    root = markup.xml_root(data, options.encoding)
    if camt.is_camt(root):
        return camt.camt_source(root, options.sheet)
    return documents.chosen_from(markup.xml_tables(root, options.sheet), options.sheet)


def _text_source(
    file: IO[bytes], name: str, head: str, encoding: str, options: ReadOptions
) -> Source:
    if not options.separator and swift.is_swift(head):
        return swift.swift_source(_text(file, encoding), options)
    if _JSON.match(head) or (has_extension(name, ["json"]) and _has_braces(head)):
        is_lines = has_extension(name, ["jsonl", "ndjson"])
        found = documents.json_tables(_text(file, encoding), options.sheet, is_lines)
        return documents.chosen_from(found, options.sheet)
    if not options.separator and fixed_width.is_fixed_width(head):
        return fixed_width.fixed_width_source(_text(file, encoding))
    return delimited(partial(_chunks, file, encoding), clean(head), options.separator)


def is_table_content(head_bytes: bytes) -> bool:
    """Whether a file's first bytes show a bank's statement or a fixed-width table."""
    is_wide = head_bytes.startswith((b"\xff\xfe", b"\xfe\xff"))
    head = head_bytes.decode("utf-16" if is_wide else "utf-8-sig", "replace")
    if other_kind(head_bytes) or is_binary(head):
        return False
    if _TAG.match(head):
        return any(name in head for name in camt.MESSAGES)
    return swift.is_swift(head) or fixed_width.is_fixed_width(head)


def other_kind(start: bytes) -> str:
    """What a file is, if its first bytes show it to be no table."""
    kind = type_by_content(start)
    if kind == "application/pdf" or kind.startswith("image/"):
        return "a PDF" if kind == "application/pdf" else "a picture"
    return ENCRYPTED if _ENCRYPTED.match(start) or is_encrypted(start) else ""


def is_binary(head: str) -> bool:
    return len(_BINARY.findall(head[:1000])) > 10


def _has_braces(head: str) -> bool:
    return "{" in head or "[" in head


def encoding_of(file: IO[bytes], start: bytes, deadline: Deadline) -> str:
    """The first letter that tells one encoding from another may be far down."""
    sample = start
    while sample.isascii() and b"\0" not in start and (more := file.read(_CHUNK)):
        deadline.check()
        sample = more if more.isascii() else sample[-200:] + more + file.readline(_CHUNK)
    is_plain = sample.isascii() and b"\0" not in start
    return "utf-8" if is_plain else guess_codec(sample, also=UNICODE)


def whole(file: IO[bytes], largest_mb: int) -> bytes:
    file.seek(0, io.SEEK_END)
    if file.tell() > largest_mb << 20:
        raise InvalidInput(
            f"The file is over {largest_mb} MB, the most for its format. Split it, or use CSV."
        )
    file.seek(0)
    return file.read()


def _text(file: IO[bytes], encoding: str) -> str:
    data = io.BytesIO(whole(file, LARGEST_DOCUMENT_MB))
    return "".join(_chunks(data, encoding, longest=LARGEST_DOCUMENT_MB << 20))


def _chunks(file: IO[bytes], encoding: str, longest: int = LONGEST_LINE) -> Iterator[str]:
    file.seek(0)
    text = io.TextIOWrapper(_Borrowed(file), encoding, newline="")
    try:
        while chunk := text.read(_CHUNK):
            rest = text.readline(longest)
            if len(rest) == longest:
                raise InvalidInput(
                    f"A line is over {longest:,} characters long. Check that the file is a table."
                )
            yield clean(chunk + rest).replace("\ufeff", "")
    except UnicodeError:
        raise InvalidInput(
            f"The file is not all in {encoding}. Set Encoding to the one that it was saved in.",
            field="encoding",
        ) from None


class _Borrowed(io.BufferedIOBase):
    """A stream that stays open when its reader is closed."""

    name = ""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def readable(self) -> bool:
        return True

    def read1(self, size: int = -1, /) -> bytes:
        return self._file.read(size)
