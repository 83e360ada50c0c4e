"""What calamine is slow at or omits in an XLSX sheet, such as merged cells and hidden rows."""

import io
import posixpath
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from formats.tables.grid import Span
from formats.tables.locales import currency_codes
from formats.tables.values import CURRENCY

MOST_MARKS = 100_000
STYLES = "xl/styles.xml"
_CHUNK = 1 << 20
_LONGEST_CELL = 1 << 16  # A formula has 8,192 characters at most.
_MERGED = re.compile(rb"mergeCell\s+ref=[\"']([A-Z]{1,3})(\d{1,7}):([A-Z]{1,3})(\d{1,7})")
_HIDDEN = re.compile(rb" hidden=[\"'](?:1|true)")
_ROW = re.compile(rb"<(?:\w+:)?row\b[^>]*? r=[\"'](\d{1,7})")
_FORMULA = (
    rb"<(?:\w+:)?c(?=\s)(?![^<>]*\st=[\"']str)[^<>]*?\sr=[\"']([A-Z]{1,3})(\d{1,7})[^<>]*>"
    rb"<(?:\w+:)?f\b[^<>]*(?:/>|>[^<]*</(?:\w+:)?f>)"
)
_NO_RESULT = re.compile(_FORMULA + rb"(?:<(?:\w+:)?v ?/>|<(?:\w+:)?v></(?:\w+:)?v>)?</(?:\w+:)?c>")
_ZERO_RESULT = re.compile(_FORMULA + rb"<v>0</v>")
# That pattern is slow, and each match has one of these.
_SIGNS_OF_NO_RESULT = (b"f></", b"/></c>", b"<v></", b":c>")
_DOLLAR_FORMATS = ("5", "6", "7", "8", "42", "44")  # Built in, unless the workbook has its own.
# Spacing, colours and locales, and the marks around literal text.
_UNSHOWN = re.compile(r'[_*].|\[(?!\$)[^\]]*\]|\[\$|-[^\]\[]*\]|["\\]')
_CODE = re.compile(r"(?<![A-Za-z])[A-Z]{3}(?![A-Za-z])")


class Marks(NamedTuple):
    merged: list[Span]  # By line, and by column from 0.
    hidden: list[int]
    uncalculated: list[tuple[int, int]]  # Formulas with no result, by line and column from 1.
    left: int = 0


def marks_in(data: bytes, name: str) -> Marks:
    found = Marks([], [], [])
    # A program that cannot calculate gives every formula 0, and asks Excel to do it on opening.
    zeros: list[tuple[int, int]] | None = [] if _awaits_calculation(data) else None
    for xml in _pieces(data, name):
        for left, top, right, bottom in _MERGED.findall(xml) if b"mergeCell" in xml else ():
            found.merged.append((int(top), _column(left), int(bottom), _column(right)))
        for each in _HIDDEN.finditer(xml):
            if row := _ROW.match(xml, xml.rfind(b"<", 0, each.start())):
                found.hidden.append(int(row[1]))
        del found.merged[MOST_MARKS:], found.hidden[MOST_MARKS:]
        has_formulas = b"<f" in xml or b":f" in xml
        if has_formulas and any(sign in xml for sign in _SIGNS_OF_NO_RESULT):
            for letters, line in _NO_RESULT.findall(xml):
                found.uncalculated.append((int(line), _column(letters) + 1))
        if has_formulas and zeros is not None:
            if xml.count(b"</f><v>") > xml.count(b"</f><v>0<"):
                zeros = None
            elif b"</f><v>0<" in xml:
                zeros += ((int(line), _column(at) + 1) for at, line in _ZERO_RESULT.findall(xml))
    found.uncalculated.extend(zeros or ())
    return found


def _awaits_calculation(data: bytes) -> bool:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")


def currencies_in(data: bytes, name: str) -> dict[tuple[int, int], str]:
    """What number formats show, by line and column from 1, in the columns where that differs."""
    by_style = _currencies_by_style(data)
    if len(set(by_style.values())) < 2:
        return {}
    styled = re.compile(
        rb"<(?:\w+:)?c(?=\s)(?=[^<>]*?\ss=[\"'](%b)[\"'])[^<>]*?\sr=[\"']([A-Z]{1,3})(\d{1,7})"
        % b"|".join(by_style)
    )
    columns: dict[bytes, dict[int, str]] = defaultdict(dict)
    for xml in _pieces(data, name):
        for style, letters, line in styled.findall(xml):
            columns[letters][int(line)] = by_style[style]
    return {
        (line, _column(letters) + 1): currency
        for letters, cells in columns.items()
        if len(set(cells.values())) > 1
        for line, currency in cells.items()
    }


def _currencies_by_style(data: bytes) -> dict[bytes, str]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if STYLES not in archive.namelist():
            return {}
        styles = _parsed(archive, STYLES)
    shown = dict.fromkeys(_DOLLAR_FORMATS, "$")
    for each in styles.iterfind("{*}numFmts/{*}numFmt"):
        shown[each.get("numFmtId")] = _currency_of(each.get("formatCode", ""))
    used = (shown.get(each.get("numFmtId")) for each in styles.iterfind("{*}cellXfs/{*}xf"))
    return {b"%d" % style: currency for style, currency in enumerate(used) if currency}


def _currency_of(number_format: str) -> str:
    text = _UNSHOWN.sub("", number_format[:255].partition(";")[0])
    if (code := _CODE.search(text)) and code[0] in currency_codes():
        return code[0]
    return sign[0] if (sign := CURRENCY.search(text)) else ""


def _parsed(archive: zipfile.ZipFile, part: str) -> Any:
    from lxml import etree

    parser = etree.XMLParser(resolve_entities=False, recover=True)
    return etree.fromstring(archive.read(part), parser)


def _column(letters: bytes) -> int:
    return sum((letter - 64) * 26**at for at, letter in enumerate(letters[::-1])) - 1


def part_of(archive: zipfile.ZipFile, name: str) -> str:
    """Where the sheet's XML is in the archive."""
    book = _parsed(archive, "xl/workbook.xml")
    links = _parsed(archive, "xl/_rels/workbook.xml.rels")
    (key,) = book.xpath("//*[local-name()='sheet'][@name=$n]/@*[local-name()='id']", n=name)
    (target,) = links.xpath("//*[@Id=$key]/@Target", key=key)
    return posixpath.normpath(posixpath.join("/xl", target))[1:]


def _pieces(data: bytes, name: str) -> Iterator[bytes]:
    """Of the sheet's XML, cut between cells or, where there are none, between tags."""
    with (
        zipfile.ZipFile(io.BytesIO(data)) as archive,
        archive.open(part_of(archive, name)) as sheet,
    ):
        rest = b""
        while chunk := sheet.read(_CHUNK):
            xml = rest + chunk
            cut = _cut_in(xml)
            yield xml[:cut]
            rest = xml[cut:]
        yield rest


def _cut_in(xml: bytes) -> int:
    tail = max(0, len(xml) - _LONGEST_CELL)
    if (end := max(xml.rfind(b"/c>", tail), xml.rfind(b":c>", tail))) >= 0:
        return end + len(b"/c>")
    return at if (at := xml.rfind(b"<", 0, tail)) > 0 else tail
