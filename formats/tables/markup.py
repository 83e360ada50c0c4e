"""The tables within XML and HTML."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from lxml import etree

from common.errors import InvalidInput
from formats.mime.charsets import NOT_XML
from formats.tables.column_types import names_a_label, type_of
from formats.tables.documents import Found
from formats.tables.grid import MOST_COLUMNS, Span, check_size, clean
from formats.tables.totals import NO_SUM
from formats.tables.values import number_in, stored
from formats.tables.xml_lists import lists_in

_EXCEL = "{urn:schemas-microsoft-com:office:spreadsheet}"
_STYLE = re.compile(
    r"(?P<hidden>display\s*:\s*none|visibility\s*:\s*hidden)|(?P<struck>line-through)"
    r"|(?P<raised>vertical-align\s*:\s*super)",
    re.IGNORECASE,
)
_GRID = ("table", "thead", "tbody", "tfoot", "tr", "td", "th")
_HAS_HEADER = "boolean(thead | (tr | tbody/tr)[count(th) > 1])"
_HEADING_ROWS = 5
RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
BREAK = "\u2028"
# With a space for this break, 101 above 250 would read as 101 250.
_BREAK_IN_NUMBER = re.compile(rf"(?<=\d) *{BREAK}\s*(?=\d{{3}})")


def xml_root(data: bytes, encoding: str) -> Any:
    """An XML file names its own encoding, which only the setting overrides."""
    parser = etree.XMLParser(
        resolve_entities="internal",
        no_network=True,
        remove_comments=True,
        remove_pis=True,
        encoding=encoding or None,
    )
    try:
        return etree.fromstring(data, parser)
    except etree.XMLSyntaxError as error:
        raise InvalidInput(
            f"The file is not valid XML: {error.msg}. Correct it, or ask its sender for it again."
        ) from None


def xml_tables(root: Any, wanted: str) -> dict[str, Found]:
    if root.tag == f"{_EXCEL}Workbook":
        sheets = root.iter(f"{_EXCEL}Worksheet")
        return _held((sheet.get(f"{_EXCEL}Name", ""), _excel_rows(sheet)) for sheet in sheets)
    return lists_in(root, wanted)


def _whole(element: Any, attribute: str, default: int, most: int = MOST_COLUMNS) -> int:
    given = element.get(attribute, "").strip()
    return min(int(given), most) if given.isdecimal() and len(given) < 10 else default


def _held(tables: Iterable[tuple[str, Iterator[list[str]]]]) -> dict[str, Found]:
    """A few bytes can span many cells, so the limit is for the whole document."""
    found, cells = {}, 0
    for name, rows in tables:
        found[name] = Found([], False)
        for row in rows:
            cells += len(row)
            check_size(1, cells)
            found[name].items.append(row)
    return found


def _excel_rows(sheet: Any) -> Iterator[list[str]]:
    """Excel's XML of 2003, which report servers still send under the name .xls."""
    for height, element in enumerate(sheet.iter(f"{_EXCEL}Row"), 1):
        row: list[str] = []
        for cell in element.iter(f"{_EXCEL}Cell"):
            row += [""] * (_whole(cell, f"{_EXCEL}Index", 0) - 1 - len(row))
            row += [_excel_cell(cell), *[""] * _whole(cell, f"{_EXCEL}MergeAcross", 0)]
            check_size(len(row), height)
        yield row


def _excel_cell(cell: Any) -> str:
    data = cell.find(f"{_EXCEL}Data")
    if data is None:
        return ""
    text = clean("".join(data.itertext()))
    kind = data.get(f"{_EXCEL}Type")
    if kind == "Number" and (number := number_in(text, ".")):
        return stored(number)
    return text.removesuffix("T00:00:00.000") if kind == "DateTime" else text


def html_tables(*pages: str) -> dict[str, Found]:
    tables = {f"Table {n}": t for n, t in enumerate(chain.from_iterable(map(_tables, pages)), 1)}
    merged: dict[str, list[Span]] = {name: [] for name in tables}
    found = _held((name, _html_rows(table, merged[name])) for name, table in tables.items())
    return {
        name: rows._replace(has_header=tables[name].xpath(_HAS_HEADER), merged=merged[name])
        for name, rows in found.items()
    }


def _require_whole(page: str) -> None:
    """The parser would close whatever is open, and so make a cell of half a number."""
    if not page.rstrip().endswith(">") and (low := page.lower()).rfind("</td") > max(
        low.rfind("</table"), low.rfind("</body")
    ):
        raise InvalidInput("It stops within a table, and so is cut short. Ask for it again.")


def _tables(page: str) -> list[Any]:
    _require_whole(page)
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, huge_tree=True)
    root = etree.fromstring(page.encode(), parser)
    if root is None:
        return []
    etree.strip_elements(root, "script", "style", with_tail=False)
    _as_shown(root)
    return [table for table in root.iter("table") if not _is_frame(table)]


def _as_shown(root: Any) -> None:
    """So that no footnote mark, sort key, struck-out figure or second line runs into a number."""
    unshown = list(root.iter("s", "strike", "del"))
    for element in root.xpath("//*[@style]"):
        found = _STYLE.search(element.get("style"))
        is_inline = found and element.tag not in _GRID
        if found and found["raised"]:
            element.tag = "sup" if is_inline else element.tag
        elif found and (is_inline or found["struck"]):
            unshown.append(element)
    for element in unshown:
        if element.find(".//table") is None:
            _empty(element)
    for element in root.xpath("//*[self::sup or parent::sup]"):
        element.text = _settable(element.text).translate(RAISED)
    for element in root.iter("br", "p", "div", "li", "td"):
        element.tail = BREAK + _settable(element.tail)


def _empty(element: Any) -> None:
    """Its cells stay, so that the others keep their columns."""
    element.text = None
    for inner in element.iterdescendants():
        inner.text = inner.tail = None


def _settable(text: str | None) -> str:
    """lxml reads control characters from HTML, but refuses to be given them."""
    return NOT_XML.sub(lambda found: " " if found[0].isspace() else "\ufffd", text or "")


def cell_text(text: str) -> str:
    """On one line, unless that would join two numbers."""
    lines = _BREAK_IN_NUMBER.split(text)
    return "\n".join(" ".join(line.split()) for line in lines)


def _is_frame(table: Any) -> bool:
    """Emails are laid out with tables, and the one that holds the figures is innermost."""
    return any(len(inner.findall(".//tr")) > 1 for inner in table.iterfind(".//table"))


def _is_amount(text: str, column: int, above: list[list[str]]) -> bool:
    """Unlike an account's number or a price, it would count again in each row that it spans."""
    if type_of(text) != "number":
        return False
    cells = (row[column] for row in above if column < len(row))
    heading = " ".join(cell for cell in cells if type_of(cell) == "text")
    is_label = text.isdigit() and (not column or names_a_label(heading))
    return not (is_label or NO_SUM.search(heading))


def _html_rows(table: Any, merged: list[Span]) -> Iterator[list[str]]:
    """Adds the cells that span others to `merged`."""
    spanning: dict[int, tuple[str, int]] = {}  # By column: a cell, and the row where it ends.
    elements = table.xpath("tr | thead/tr | tbody/tr") + table.xpath("tfoot/tr")
    top: list[list[str]] = []
    for number, element in enumerate(elements):
        spanning = {column: span for column, span in spanning.items() if span[1] > number}
        row = {column: text for column, (text, _) in spanning.items()}
        column = 0
        for cell in element.iterchildren("td", "th"):
            while column in row:
                column += 1
            text = cell_text("".join(cell.itertext()))
            end = number + _whole(cell, "rowspan", 1, most=65534)
            width, bottom = (
                _whole(cell, "colspan", 1) or 1,
                min(max(end, number + 1), len(elements)),
            )
            if width > 1 or bottom > number + 1:
                merged.append((number + 1, column, bottom, column + width - 1))
            below = "" if end > number + 1 and _is_amount(text, column, top) else text
            for offset in range(width):
                row[column + offset] = "" if offset else text
                spanning[column + offset] = "" if offset else below, end
            check_size(len(row), number + 1)
        cells = [row.get(column, "") for column in range(max(row, default=-1) + 1)]
        top += [cells] * (number < _HEADING_ROWS)
        yield cells
