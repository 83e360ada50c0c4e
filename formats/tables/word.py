"""A Word document as one sheet: paragraphs and tables in reading order, a line apart."""

import io
import zipfile
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from lxml import etree

from common.deadline import Deadline
from common.errors import InvalidInput
from common.isolated_process import run_isolated
from common.iterables import batched
from formats.tables.grid import BATCH_ROWS, Batch, NotATable, Sheet, Source, Span, check_size, clean
from formats.tables.markup import BREAK, RAISED, cell_text

LARGEST_BODY_MB = 100
_MARKS = {"br": BREAK, "cr": BREAK, "tab": BREAK, "noBreakHyphen": "-"}
# An older copy of what stands beside it, text that was moved or struck out, and tab stops.
_UNSHOWN = ("Fallback", "moveFrom", "del", "pPr")


class _Block(NamedTuple):
    rows: list[list[str]]
    merged: list[Span]  # By row from 0.
    is_table: bool


def is_document(data: bytes) -> bool:
    """By the archive's directory, which comes last: either kind of file may embed the other."""
    return data.startswith(b"PK") and data.rfind(b"word/document") > data.rfind(b"xl/workbook")


def word_source(data: bytes, wanted: str, deadline: Deadline) -> Source:
    """A document of only paragraphs is given if a sheet is `wanted`, as for its fields."""
    rows: list[tuple[int, list[str]]] = []
    merged: list[Span] = []
    has_table, line = False, 1
    for blocks in run_isolated(block_batches, data, deadline=deadline):
        for block in blocks:
            rows += enumerate(block.rows, line)
            merged += [
                (line + top, left, line + end, right) for top, left, end, right in block.merged
            ]
            has_table |= block.is_table
            line += len(block.rows) + 1
    if not (has_table or wanted):
        raise NotATable(
            "The document has no table. To take values from its text, use Extract Fields."
        )

    def batches() -> Iterator[Batch]:
        for some in batched(rows, BATCH_ROWS):
            yield Batch.of([number for number, _ in some], [row for _, row in some])

    return Source([Sheet("", batches, merged=merged)], [], may_be_prose=not has_table)


def block_batches(data: bytes) -> Iterator[list[_Block]]:
    """Runs in a process of its own."""
    yield from map(list, batched(_counted(_blocks(_body(data))), BATCH_ROWS))


def _counted(blocks: Iterator[_Block]) -> Iterator[_Block]:
    cells = 0
    for block in blocks:
        cells += sum(map(len, block.rows))
        check_size(1, cells)
        yield block


def _body(data: bytes) -> Any:
    """What the document shows, with no namespaces: they differ between its two standards."""
    with zipfile.ZipFile(io.BytesIO(data)) as package:
        parts = [p for p in package.infolist() if fnmatchcase(p.filename, "word/document*.xml")]
        if not parts:
            raise NotATable("The file is an archive, not a table. Unpack it first.")
        if parts[0].file_size > LARGEST_BODY_MB << 20:
            raise InvalidInput(
                f"The document's text is over {LARGEST_BODY_MB} MB when unpacked. Split it."
            )
        parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
        root = etree.fromstring(package.read(parts[0]), parser)
    for element in root.iter(etree.Element):
        element.tag = element.tag.rpartition("}")[2]
    for row in root.xpath("//tr[trPr/del]"):
        row.getparent().remove(row)
    etree.strip_elements(root, *_UNSHOWN)
    return root


def _within(parent: Any, *tags: str) -> Iterator[Any]:
    """The outermost such elements, through content controls and other wrappers."""
    for child in parent:
        yield from [child] if child.tag in tags else _within(child, *tags)


def _blocks(parent: Any) -> Iterator[_Block]:
    for element in _within(parent, "p", "tbl"):
        if element.tag == "p":
            if text := _text(element):
                yield _Block([[text]], [], is_table=False)
            yield from _blocks(element)  # Those of its text boxes.
        elif any(len(inner.findall("tr")) > 1 for inner in element.iterfind(".//tbl")):
            yield from _blocks(element)  # It only lays out the page.
        elif (table := _table(element)).rows:
            yield table


def _setting(element: Any, path: str) -> str | None:
    """None if it is absent, and "" if it has no value."""
    found = element.find(path)
    return None if found is None else found.xpath("string(@*[local-name() = 'val'])")


def _count(element: Any, path: str) -> int:
    given = _setting(element, path) or ""
    count = int(given) if given.isdecimal() and len(given) < 10 else 0
    check_size(count)
    return count


def _text(element: Any) -> str:
    paragraphs = [element] if element.tag == "p" else _within(element, "p")
    texts = ("".join(map(_run_text, _within(each, "r"))) for each in paragraphs)
    return clean(cell_text(BREAK.join(texts)))


def _run_text(run: Any) -> str:
    unshown = (_setting(run, f"rPr/{name}") for name in ("vanish", "strike", "dstrike"))
    if any(each not in (None, "0", "false", "off") for each in unshown):
        return ""
    text = "".join(
        (each.text or "") if each.tag == "t" else _MARKS.get(each.tag, "") for each in run
    )
    # So that a footnote's mark does not run into a number.
    return text.translate(RAISED) if _setting(run, "rPr/vertAlign") == "superscript" else text


def _table(table: Any) -> _Block:
    rows: list[list[str]] = []
    spans: list[list[int]] = []
    above: dict[int, list[int]] = {}  # The last span that began in each column.
    for top, element in enumerate(_within(table, "tr")):
        row = [""] * _count(element, "trPr/gridBefore")
        for cell in _within(element, "tc"):
            left, width = len(row), _count(cell, "tcPr/gridSpan") or 1
            text = _text(cell)
            if _setting(cell, "tcPr/vMerge") in ("", "continue") and left in above and not text:
                above[left][2] = top
            elif _setting(cell, "tcPr/hMerge") in ("", "continue") and row and spans and not text:
                spans[-1][3] = left + width - 1
            else:
                above[left] = [top, left, top, left + width - 1]
                spans.append(above[left])
            row += [text, *[""] * (width - 1)]
            check_size(len(row), top + 1)
        rows.append(row)
    merged = [
        (top, left, end, right) for top, left, end, right in spans if (top, left) != (end, right)
    ]
    return _Block(rows, merged, is_table=True)
