"""The pages' blocks as one run of rows: furniture is left out, and tables go on over pages."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise, zip_longest
from typing import NamedTuple

from common.errors import InvalidInput
from formats.pdf.blocks import Block, Row
from formats.pdf.columns import Columns
from formats.pdf.finder import PAGE_NUMBER
from formats.pdf.records import Records, records_in
from formats.tables.grid import Box, Span, Spot

_EDGE_LINES = 12
_CONTINUED = re.compile(r"\W*\b(continued|cont'd|cont\.|fortsetzung|suite)\W*", re.IGNORECASE)


class ReadPage(NamedTuple):
    number: int
    blocks: list[Block]
    by_ocr: bool = False
    notes: Sequence[str] = ()


class PlacedRow(NamedTuple):
    line: int
    cells: list[str]
    spot: Spot


@dataclass
class _OpenTable:
    """The last table, which the next page may go on with."""

    block: Block
    columns: Columns
    figures: set[int]
    # Text that stood below it, and must not part it from the rest of it.
    waiting: list[tuple[Block, ReadPage]] = field(default_factory=list)
    label: int | None = None  # Which of those names a section, if more rows come.
    ends_in_stray: bool = False  # Its last row was found as a line of text.
    records: Records | None = None  # If they take two lines each.

    @property
    def header(self) -> list[list[str]]:
        return [row.cells for row in self.block.rows[: self.block.header_rows]]


class Joiner:
    def __init__(self, keeps_lines: bool = False) -> None:
        """With `keeps_lines`, a record of two lines stays two rows."""
        self._keeps_lines = keeps_lines
        self._titles: dict[int, list[Block]] = {}  # Of the tables side by side, by their places.
        self.merged: list[Span] = []
        self.notes: list[str] = []
        self._line = 0
        self._rows: list[PlacedRow] = []
        self._open: _OpenTable | None = None
        self._last_text: Block | None = None

    def rows(self, pages: Iterable[ReadPage]) -> Iterator[list[PlacedRow]]:
        """About a page of them at a time."""
        before = nothing = ReadPage(0, [])
        for page, after in pairwise(chain((page for page in pages if page.blocks), [nothing])):
            self._add_page(page, _edge_texts(before), _edge_texts(after))
            before = page
            if len(self._rows) > 1:  # The last may have more of its text on the next page.
                yield self._rows[:-1]
                del self._rows[:-1]
        self._close()
        if self._rows:
            yield self._rows

    def _add_page(self, page: ReadPage, before: set[str], after: set[str]) -> None:
        head, middle, foot = _edges(page)
        head = [each for each in head if _is_new(each, before)]
        foot = [each for each in foot if _is_new(each, before)]
        self._last_text = None
        above: list[Block] = head
        for block in middle:
            if not block.columns:
                if above or not self._add_stray_row(block, page):
                    above.append(block)
                continue
            is_first = block is middle[0]
            may_go_on = is_first or (len(above) < 3 and self._is_more_rows(block))
            if block.is_beside:
                # On a further page, each goes on under the title that it had.
                place = sum(_is_left_of(each, block) for each in middle if each.columns)
                self._titles[place] = above or self._titles.get(place, [])
                self._start(self._titles[place], block, page)
            elif not (may_go_on and self._goes_on(above, block, page)):
                self._titles.clear()
                self._start(above, block, page)
            above = []
        for block in foot if middle else head:
            is_furniture = _key(block) in after
            if is_furniture or not self._add_stray_row(block, page):
                if self._open and middle and block is foot[0] and not is_furniture:
                    is_label = _is_label(block, self._open.block)
                    self._open.label = len(self._open.waiting) if is_label else None
                self._add_below(block, page)

    def _is_more_rows(self, table: Block) -> bool:
        """A wide gap or a frame of its own parts a section from the one above."""
        if not self._open or table.header_rows or len(table.columns) < 3:
            return False
        return table.box[1] > self._open.block.box[3] and bool(_places(table, self._open, False))

    def _add_below(self, block: Block, page: ReadPage) -> None:
        if self._open and len(block.rows[0].cells) > 2 and len(block.rows[0].figures) > 1:
            self.notes.append(f'On page {page.number}, "{block.text[:80]}" is in no table.')
        if self._open and len(self._open.waiting) < 10 * _EDGE_LINES:
            self._open.waiting.append((block, page))
        else:
            self._close()
            self._add_text(block, page)

    def _start(self, above: list[Block], table: Block, page: ReadPage) -> None:
        for block in above:
            if not self._add_stray_row(block, page):
                self._add_below(block, page)
        self._close()
        self._line += bool(self._line)
        figures = {column for row in table.rows for column in row.figures}
        records = None if self._keeps_lines else records_in(table, page.number)
        self._open = _OpenTable(table, Columns(table.columns), figures, records=records)
        if records:
            self._add(Row(records.names, records.boxes_of(table.rows[0])), page)
            note = "Records of two lines were read as one row each."
            self.notes += [note] * (note not in self.notes)
        width = len(table.columns)
        self._add_rows(table, int(bool(records)), range(width), width, page)
        self._last_text = None

    def _close(self) -> None:
        table, self._open = self._open, None
        for block, page in table.waiting if table else ():
            self._add_text(block, page)

    def _add_text(self, block: Block, page: ReadPage) -> None:
        last, (_, top, _, bottom) = self._last_text, block.box
        is_near = last is not None and abs(top - last.box[3]) < 1.3 * (bottom - top)
        self._line += bool(self._line) and not is_near
        self._add(block.rows[0], page)
        self._last_text = block

    def _add(self, row: Row, page: ReadPage) -> None:
        self._line += 1
        self._rows.append(
            PlacedRow(self._line, row.cells, Spot(page.number, row.boxes, page.by_ocr))
        )

    def _add_rows(
        self, table: Block, first: int, places: Sequence[int], width: int, page: ReadPage
    ) -> None:
        shift = self._line + 1 - first
        self.merged += [
            (top + shift, places[left], bottom + shift, places[right])
            for top, left, bottom, right in table.merged
            if top >= first and not (self._open and self._open.records)
        ]
        rows = [_spread(row, places, width) for row in table.rows[first:]]
        for row, following in zip_longest(rows, rows[1:]):
            self._add_to_table(row, page, following)

    def _add_to_table(self, row: Row, page: ReadPage, following: Row | None = None) -> None:
        if not (records := self._open and self._open.records):
            self._add(row, page)
        elif records.is_second(row, page.number, following):
            last, second = self._rows[-1], records.spread(row, 1, page.number)
            boxes = list(last.spot.boxes)
            for index, cell in enumerate(second.cells):
                last.cells[index] = f"{last.cells[index]} {cell}".strip()
                if last.spot.page == page.number:
                    boxes[index] = boxes[index] or second.boxes[index]
            self._rows[-1] = last._replace(spot=last.spot._replace(boxes=boxes))
        else:
            self._add(records.spread(row, 0, page.number), page)

    def _goes_on(self, head: list[Block], table: Block, page: ReadPage) -> bool:
        """Adds a page's first table to the open one, if it is more of that."""
        if not (opened := self._open):
            return False
        width, header = len(opened.columns), opened.header
        # On a page of totals alone, a long label can make one column of two.
        own = "".join(_words(row.cells for row in table.rows[: len(header)]))
        is_repeat = bool(header) and own == "".join(_words(header))
        if not is_repeat and table.header_rows and _has_own_header(table, opened):
            return False
        if is_repeat and head:
            return False  # A new title or fund stands above it.
        if opened.block.is_beside and table.box[0] < opened.block.box[0] - 20:
            if table.header_rows or head:
                return False
            raise InvalidInput(
                f"Page {page.number} goes on with tables that stand side by side, and has no "
                "header to tell them by. Ask for the report with its headers on every page."
            )
        places = _places(table, opened, is_repeat)
        if places is None:
            self.notes.append(
                f"The table at the top of page {page.number} does not line up with the one "
                "before it, so it is read as another table."
            )
            return False
        if opened.label is not None:
            self._add_label(*opened.waiting.pop(opened.label), width)
            opened.label = None
        for block in head:
            if not self._add_stray_row(block, page):
                self._add_label(block, page, width)
        first = len(header) if is_repeat else 0
        if first < len(table.rows) and self._add_wrap(_spread(table.rows[first], places, width)):
            first += 1
        self._add_rows(table, first, places, width, page)
        opened.block.box, opened.ends_in_stray = table.box, False
        if len(places) == width:
            opened.columns = Columns(table.columns)
        return True

    def _add_label(self, block: Block, page: ReadPage, width: int) -> None:
        self._add_to_table(_spread(Row([block.text], [block.box]), [0], width), page)

    def _add_wrap(self, row: Row) -> bool:
        """The rest of a row that the page's end cut."""
        if self._open and self._open.records:
            return False
        last = self._rows[-1].cells
        filled = [index for index, cell in enumerate(row.cells) if cell]
        is_label = filled[0] == 0 and not row.cells[0][0].islower()
        if is_label or any(row.figures) or not all(last[index] for index in filled):
            return False
        if self._open and self._open.figures.intersection(filled):
            return False
        for index in filled:
            last[index] += f" {row.cells[index]}"
        return True

    def _add_stray_row(self, block: Block, page: ReadPage) -> bool:
        """A total below the rules, or the one row that is left for the last page."""
        opened, row = self._open, block.rows[0]
        if not opened or (opened.waiting and opened.waiting[-1][1] is page):
            return False
        is_same_page = self._rows[-1].spot.page == page.number
        if _words([row.cells]) in (_words([cells]) for cells in opened.header):
            return not is_same_page
        gap = _lines_between(opened.block, block)
        if is_same_page and not -0.5 < gap < 4:
            return False
        places = _places_of([box for box in row.boxes if box], row.figures, opened.columns)
        if places is None:
            return False
        if not any(row.figures):
            is_wrap = is_same_page and gap < 0.4 and opened.ends_in_stray
            return is_wrap and self._add_wrap(_spread(row, places, len(opened.columns)))
        if not {places[index] for index in row.figures if index} <= opened.figures:
            return False
        self._add_to_table(_spread(row, places, len(opened.columns)), page)
        opened.block.box, opened.ends_in_stray = block.box, True
        return True


def _is_left_of(one: Block, other: Block) -> bool:
    return one.box[2] < other.box[0] and one.box[1] < other.box[3] and one.box[3] > other.box[1]


def _lines_between(upper: Block, line: Block) -> float:
    return (line.box[1] - upper.box[3]) / max(line.box[3] - line.box[1], 1)


def _is_label(line: Block, table: Block) -> bool:
    is_short = len(line.text.split()) < 6 and not line.text.endswith(".")
    is_placed = abs(line.box[0] - table.box[0]) < 2 and 0 < _lines_between(table, line) < 2
    return (
        is_short and is_placed and len(line.rows[0].cells) == 1 and not _CONTINUED.search(line.text)
    )


def _has_own_header(table: Block, opened: _OpenTable) -> bool:
    """With no figures to tell by, a first row is taken for a header only if it stands elsewhere."""
    return bool(opened.figures) or _places(table, opened, False) is None


def _places(table: Block, opened: _OpenTable, is_repeat: bool) -> Sequence[int] | None:
    """The open table's column for each of this one's."""
    figures = {column for row in table.rows for column in row.figures}
    is_as_wide = len(table.columns) == len(opened.columns)
    if is_as_wide and is_repeat:
        return range(len(table.columns))
    boxes = [(left + 1, 0.0, right - 1, 0.0) for left, right in table.columns]
    places = _places_of(boxes, figures, opened.columns)
    if places is None and is_as_wide and figures == opened.figures:
        return range(len(table.columns))
    return places


def _places_of(boxes: list[Box], figures: Iterable[int], columns: Columns) -> list[int] | None:
    places, figures = [], set(figures)
    for index, (left, _, right, _) in enumerate(boxes):
        found = columns.under(left, right)
        if not found or (index in figures and len(found) > 1):
            return None
        places.append(found[0])
    return places if len(set(places)) == len(places) else None


def _spread(row: Row, places: Sequence[int], width: int) -> Row:
    spread = Row(
        [""] * width, [None] * width, [places[index] for index in row.figures], row.is_ruled_off
    )
    for place, cell, box in zip(places, row.cells, row.boxes, strict=True):
        spread.cells[place], spread.boxes[place] = cell, box
    return spread


def _words(rows: Iterable[list[str]]) -> list[str]:
    texts = ("".join(_CONTINUED.sub("", cell).casefold().split()) for row in rows for cell in row)
    return [text for text in texts if text]


def _edges(page: ReadPage) -> tuple[list[Block], list[Block], list[Block]]:
    """The text above the first table, all from there to the last table, and the text below."""
    blocks = [_unnumbered(block, page) for block in page.blocks]
    blocks = [block for block in blocks if block.text]
    tables = [index for index, block in enumerate(blocks) if block.columns]
    if not tables:
        return blocks, [], []
    return blocks[: tables[0]], blocks[tables[0] : tables[-1] + 1], blocks[tables[-1] + 1 :]


def _unnumbered(block: Block, page: ReadPage) -> Block:
    if block.columns or not any(block is each for each in page.blocks[:3] + page.blocks[-3:]):
        return block
    row = block.rows[0]
    texts = [PAGE_NUMBER.sub("", cell).strip() for cell in row.cells]
    kept = [n for n, text in enumerate(texts) if text and texts != [str(page.number)]]
    figures = [kept.index(index) for index in row.figures if index in kept]
    return Block(block.box, [Row([texts[n] for n in kept], [row.boxes[n] for n in kept], figures)])


def _key(block: Block) -> str:
    return " ".join(_words([block.rows[0].cells]))


def _edge_texts(page: ReadPage) -> set[str]:
    head, middle, foot = _edges(page)
    edges = head[:_EDGE_LINES] + foot[-_EDGE_LINES:] if middle else head[:3] + head[-3:]
    return {_key(block) for block in edges}


def _is_new(block: Block, before: set[str]) -> bool:
    """Only the page before counts, since a fund that comes back must be named again."""
    return len(block.rows[0].figures) > 1 or _key(block) not in {"", *before}
