"""Finds the tables on a sheet: their headers, their rows, and what stands between them."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from common.deadline import Deadline
from common.errors import InvalidInput
from common.text import folded
from formats.tables.block import MOST_TITLE_ROWS, Block, Rows
from formats.tables.body import SAMPLE_ROWS, Body
from formats.tables.captions import PAGE_NUMBER, RULE
from formats.tables.cursor import Cursor, Line
from formats.tables.found_table import Extent, FoundTable
from formats.tables.grid import Batch, Sheet, Texts, check_size
from formats.tables.header import filled, header_index, is_units, with_scales
from formats.tables.headings import (
    ROWS_BELOW,
    Header,
    header_at,
    is_heading,
    is_pair,
    margin_of,
    strips_of,
    tidy,
)
from formats.tables.options import ReadOptions
from formats.tables.values import quoted

TOP_ROWS = 60
LONGEST_PREFACE = 500
TALLEST_STRIP = 2000
MOST_TABLES = 1000
MOST_ROWS_OUTSIDE = 20_000


def unique(names: Sequence[str]) -> list[str]:
    taken: dict[str, str] = {}
    copies: dict[str, int] = {}
    for position, given in enumerate(names, 1):
        name = stem = given or f"Column {position}"
        while folded(name) in taken:
            copies[stem] = copies.get(stem, 1) + 1
            name = f"{stem} {copies[stem]}"
        taken[folded(name)] = name
    return list(taken.values())


def _title_in(lines: Sequence[Line]) -> str:
    lone = [tidy(*filled(each.cells)) for each in lines[::-1] if len(filled(each.cells)) == 1]
    asides = (PAGE_NUMBER.fullmatch, RULE.fullmatch, lambda text: is_pair([text]))
    return next((text for text in lone if text and not any(test(text) for test in asides)), "")


class Layout:
    """Go through `rows` once. `tables` and `outside` are then complete."""

    def __init__(
        self, sheet: Sheet, options: ReadOptions, deadline: Deadline, may_spill: bool = False
    ) -> None:
        self.sheet, self._options, self._deadline = sheet, options, deadline
        self._may_spill = may_spill and not options.separator
        self._by_names: dict[frozenset[str], FoundTable] = {}
        self.outside: list[Line] = []  # Titles, labels and remarks, where fields are found.
        self._foot: list[Line] = []
        self._margin: list[Line] = []  # What stood beside the block that is about to be read.
        self._cursor = Cursor(self._batches(), counts_breaks=not (sheet.name or sheet.spot))
        self._strip = slice(None)
        # Records have no layout, and with a foot of 0 rows everything under the header is a row.
        self._is_plain = sheet.keys is not None or options.skip_footer == 0

    @property
    def tables(self) -> list[FoundTable]:
        return list(self._by_names.values())

    def _batches(self) -> Iterator[Batch]:
        """Without empty rows, and without the foot that was asked to be skipped."""
        held, skipped = Batch.of([], []), self._options.skip_footer
        for batch in self.sheet.batches():
            self._deadline.check()
            all_filled = all(map(str.strip, batch.column(0))) or all(
                map(str.strip, map("".join, batch.rows))
            )
            held = held.plus(batch if all_filled else batch.only(filled))
            if len(held) > (skipped or 0):
                yield held.part(0, -skipped) if skipped else held
                held = held.part(-skipped) if skipped else Batch.of([], [])
        self._foot = [Line(number, cells, False) for number, cells in held]

    def rows(self) -> Iterator[Rows]:
        header = self._first_header()
        while header:
            header = self._without_titles(self._without_margin(header))
            if strips := self._side_by_side(header):
                yield from self._rows_of_strips(header, strips)
                header = self._next_header()
            else:
                header = yield from self._rows_under(header)
        for table in self.tables:
            self._finish(table)

    def _finish(self, table: FoundTable) -> None:
        for check in table.checks:
            self._deadline.check()
            check()
        for line in self._foot:
            table.note_passed_over(line, "a footer")
        last = self.sheet.unended()
        if self._options.skip_footer is None and table.ending.is_cut_at(last):
            table.refuse(
                f"The file stops within {self.sheet.place(last).lower()}, and seems to be cut "
                "short. Ask its sender for it again. If it is whole, set Rows to skip at the foot "
                "to 0.",
                "skip_footer",
            )
        if found := table.spill.found:
            table.refuse(
                f"{self.sheet.place(found[0])} has {quoted(found[1])}, which may be one amount "
                "that has spilled into the last column. Put such amounts in quotes or, if they "
                "are two values, set Separator.",
                "separator",
            )

    def _pass_over(self, count: int) -> list[Line]:
        lines = self._cursor.peek(count)
        self._cursor.take(len(lines))
        self.outside += lines[: MOST_ROWS_OUTSIDE - len(self.outside)]
        return lines

    def _first_header(self) -> Header | None:
        options, cursor = self._options, self._cursor
        if self.sheet.keys is not None or (options.headers and not options.header_row):
            return Header(0, 0, list(options.headers or self.sheet.keys or ()))
        if options.header_row:
            return self._header_in_row(options.header_row)
        if self.sheet.spot:
            return self._next_header()
        if not (top := cursor.peek(TOP_ROWS)):
            return None
        is_preface = len(top) == TOP_ROWS and all(len(filled(line.cells)) == 1 for line in top)
        lines = cursor.peek(LONGEST_PREFACE) if is_preface else top
        first = self._header_among(lines, 0)
        if first and (first.depth > 1 or is_preface):
            return first
        # A wider table further down must not make a title of this one.
        if second := first and self._header_among(lines, first.end + 1):
            top = top[: second.start]
        index = header_index(Batch.of([e.number for e in top], [e.cells for e in top]), self.sheet)
        return Header(index, 1, top[index].cells)

    def _header_in_row(self, wanted: int) -> Header:
        while (lines := self._cursor.peek(2 * TOP_ROWS)) and lines[-1].number < wanted:
            self._pass_over(max(len(lines) - TOP_ROWS, 1))
        for index, line in enumerate(lines):
            if line.number == wanted:
                return Header(index, 1, line.cells)
        raise InvalidInput(
            f"{self.sheet.place(wanted)} is empty. Set Header row to the row of column names.",
            field="header_row",
        )

    def _header_among(
        self, lines: Sequence[Line], start: int, stop: int | None = None
    ) -> Header | None:
        found = (header_at(lines, at, self.sheet) for at in range(len(lines))[start:stop])
        return next(filter(None, found), None)

    def _next_header(self) -> Header | None:
        """Among text that is no table's, as in a document."""
        while lines := self._cursor.peek(TOP_ROWS + 2 * ROWS_BELOW):
            if header := self._header_among(lines, 0, TOP_ROWS) or self._header_of_words(lines):
                return header
            self._pass_over(TOP_ROWS - MOST_TITLE_ROWS if len(lines) > TOP_ROWS else TOP_ROWS)
        return None

    def _header_of_words(self, lines: Sequence[Line]) -> Header | None:
        """Of a table that has no figures: it is known by being regular."""
        for at, line in enumerate(lines[:TOP_ROWS]):
            rows, count = lines[at : at + 3], len(filled(line.cells))
            is_regular = [len(filled(each.cells)) for each in rows] == [count] * 3 and count > 2
            is_whole = not any(each.after_gap for each in rows[1:])
            if (
                is_regular
                and is_whole
                and is_heading(line.cells)
                and not any(is_pair(e.cells) for e in rows)
            ):
                return Header(at, 1, line.cells)
        return None

    def _without_margin(self, header: Header) -> Header:
        """Labels to the right of a table count as standing above it."""
        if self._is_plain or self._options.headers or all(map(str.strip, header.names)):
            return header
        first, *rest = self._cursor.peek(header.end + SAMPLE_ROWS)[header.start :]
        lines = [first, *takewhile(lambda line: not line.after_gap, rest)]
        if (edge := margin_of(header, lines)) is None:
            return header
        beside = [cell for line in lines for cell in filled(line.cells[edge:])]
        self._margin = [Line(first.number, beside, False)]
        self.outside += self._margin

        def cleared(cells: list[str]) -> list[str]:
            return cells[:edge] + [""] * len(cells[edge:])

        self._cursor.rewrite(header.start, [e._replace(cells=cleared(e.cells)) for e in lines])
        return header._replace(names=cleared(header.names))

    def _without_titles(self, header: Header) -> Header:
        """Over like blocks that stand side by side, the upper row has their titles."""
        if header.depth != 2:
            return header
        lower = Header(header.start + 1, 1, self._cursor.peek(header.end)[-1].cells)
        strips = self._side_by_side(lower)
        return lower if len({tuple(filled(lower.names[each])) for each in strips}) == 1 else header

    def _side_by_side(self, header: Header) -> list[slice]:
        if self._is_plain or self._options.headers or "" not in filled_between(header.names):
            return []
        return strips_of(header, self._block_lines(header))

    def _block_lines(self, header: Header) -> list[Line]:
        lines = self._cursor.peek(TALLEST_STRIP)
        own = [*lines[: header.end], *takewhile(lambda e: not e.after_gap, lines[header.end :])]
        return own if len(own) < TALLEST_STRIP else own[: header.end]

    def _rows_of_strips(self, header: Header, strips: list[slice]) -> Iterator[Rows]:
        lines = self._block_lines(header)
        has_titles = header.start and all(filled(lines[header.start - 1].cells[s]) for s in strips)
        lines = lines[len(self._pass_over(header.start - bool(has_titles))) :]
        self._cursor.take(len(lines))
        whole = self._cursor, self.sheet, self._strip
        for self._strip in strips:
            own = [line for line in lines if filled(line.cells[self._strip])]
            batch = Batch.of([e.number for e in own], [e.cells[self._strip] for e in own])
            left = self._strip.start
            spans = [(t, l - left, b, r - left) for t, l, b, r in whole[1].merged if l >= left]  # noqa: E741
            self._cursor, self.sheet = Cursor(iter([batch]), False), replace(whole[1], merged=spans)
            found: Header | None = Header(
                int(bool(has_titles)), header.depth, header.names[self._strip]
            )
            while found:
                found = yield from self._rows_under(found)
        self._cursor, self.sheet, self._strip = whole

    def _open(self, header: Header) -> Block:
        """Passes over all up to its first row."""
        options, above = self._options, self._pass_over(header.start)
        own = self._cursor.peek(header.depth)
        self._cursor.take(header.depth)
        is_named = bool(options.headers) and not self._by_names
        given = list(map(tidy, options.headers if is_named else header.names))
        check_size(len(given))
        below = self._cursor.peek(SAMPLE_ROWS)
        has_units = own and below and is_units(below[0].cells, [e.cells for e in below[1:4]])
        if has_units and not is_named:
            given = with_scales(given, below[0].cells)
        names = unique(given)
        key = frozenset(folded(name) for name, text in zip(names, given, strict=True) if text)
        if (table := self._by_names.get(key)) is None:
            if len(self._by_names) == MOST_TABLES:
                raise InvalidInput(f"The file has over {MOST_TABLES:,} different tables. Split it.")
            table = self._by_names[key] = FoundTable(self.sheet, names, given, _title_in(above))
        for line in above:
            table.note_passed_over(line, "a title")
        while self._margin:
            table.note_margin(self._margin.pop())
        if has_units:
            own += self._pass_over(1)  # It comes again with the header.
            table.note_passed_over(own[-1], "units")
            below = below[1:]
        first = own[0].number if own else below[0].number if below else 0
        table.start_block(_title_in(above))
        following = self._header_among(below, 1)
        labels = {cells[0] for line in above if len(cells := filled(line.cells)) == 2}
        sample = below[: following.start] if following else below
        body = Body(len(names), [e for e in sample if filled(e.cells)[0] not in labels], self.sheet)
        rows = [line.cells for line in own] or ([given] if self.sheet.keys is None else [])
        return Block(
            table,
            names,
            given,
            rows,
            body,
            first,
            own[-1].number if own else first,
            self._cursor,
            self.sheet,
            options,
            self._pass_over,
            self._is_plain,
            self._may_spill,
            labels,
        )

    def _rows_under(self, header: Header) -> Generator[Rows, None, Header | None]:
        """Gives the header that ends them, if any."""
        block = self._open(header)
        following = yield from block.rows()
        title = block.table.headings[-1].title
        block.table.blocks.append(Extent(block.first_line, block.last_line, self._strip, title))
        return following


def filled_between(names: Texts) -> Texts:
    """From the first that is filled to the last."""
    places = [at for at, name in enumerate(names) if name.strip()]
    return [name.strip() for name in names[places[0] : places[-1]]] if places else []
