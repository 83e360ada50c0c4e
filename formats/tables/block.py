"""The rows under one header, without its sections, totals and remarks, up to the next header."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import starmap, takewhile
from typing import NamedTuple

from common.errors import listed
from common.text import folded
from formats.tables.balances import stated_on
from formats.tables.body import Body, Kind
from formats.tables.captions import BALANCE, NOTHING, ROW_COUNT
from formats.tables.cursor import Cursor, Line
from formats.tables.found_table import FoundTable
from formats.tables.grid import BATCH_ROWS, Batch, Sheet, Texts
from formats.tables.header import filled, only_words, types
from formats.tables.headings import (
    ROWS_BELOW,
    Header,
    header_at,
    is_heading,
    is_pair,
    tidy,
)
from formats.tables.options import ReadOptions
from formats.tables.total_lines import TotalLines
from formats.tables.totals import total_label
from formats.tables.values import quoted

MOST_TITLE_ROWS = 12
_CURRENCY_SIGNS = "$€£¥ \u00a0"
_MINUS_OR_EMPTY = {"-", "\u2212", "\u2013", ""}


class Rows(NamedTuple):
    table: FoundTable
    lines: Sequence[int]
    columns: dict[str, Texts]


def _are_signs(cells: Texts) -> bool:
    """Those of negative amounts. A bracket may share its column with the currency."""
    bare = {cell.strip(_CURRENCY_SIGNS) for cell in set(cells)}
    return _MINUS_OR_EMPTY.issuperset(cells) or bare - {""} == {"("}


def _is_next_level(line: Line) -> bool:
    own = filled(line.cells)
    return len(own) == 1 and not line.after_gap and not NOTHING.fullmatch(own[0])


@dataclass
class Block:
    """The stretch of a table under one header."""

    table: FoundTable
    names: list[str]
    given_names: list[str]
    header: list[list[str]]  # Its rows, to know them again.
    body: Body
    first_line: int
    last_line: int
    cursor: Cursor
    sheet: Sheet
    options: ReadOptions
    pass_over: Callable[[int], list[Line]]
    is_plain: bool  # Everything under the header is a row.
    may_spill: bool
    labels_above: Collection[str]  # They will stand above the next block too.
    waiting: Batch = field(default_factory=lambda: Batch.of([], []))
    is_first: bool = True
    is_apart: bool = False

    def __post_init__(self) -> None:
        self._totals = TotalLines(self.table, self.names, self.body, self.cursor, self.options)

    def rows(self) -> Generator[Rows, None, Header | None]:
        """Gives the header that ends them, if any."""
        cursor, following = self.cursor, None
        judged, odd = None, list[int]()
        while not following and cursor.fill():
            if judged is not cursor.batch:
                judged = cursor.batch
                odd = self._odd_places()
            next_odd = bisect_left(odd, cursor.at)
            if count := [*odd[next_odd : next_odd + 1], len(judged)][0] - cursor.at:
                self._keep(cursor.take(count))
            elif not (following := self._header_ahead()):
                yield from self._judge()
            if len(self.waiting) >= BATCH_ROWS // 2:
                yield from self._flush()
        yield from self._flush()
        return following

    def _odd_places(self) -> list[int]:
        batch = self.cursor.batch
        odd = set() if self.is_plain else set(self.body.odd_places(self.cursor))
        if len(self.names) > 1 or self.options.headers:
            for row in self.header:
                if row[0] in batch.column(0):
                    odd.update(at for at, own in enumerate(batch.rows) if own == row)
        return sorted(odd)

    def _keep(self, rows: Batch) -> None:
        self.waiting, self.last_line = self.waiting.plus(rows), rows.lines[-1]
        self.is_first = self.is_apart = False
        self._totals.see_row(rows.cells[-rows.widths[-1] :])

    def _header_ahead(self) -> Header | None:
        """That of a further block, if the next rows are it or its titles."""
        (line,) = self.cursor.peek(1)
        if self.is_plain or (
            self.body.is_alike(line.cells) and not only_words(line.cells) and not line.after_gap
        ):
            return None
        lines = self.cursor.peek(MOST_TITLE_ROWS + 2 * ROWS_BELOW)
        is_apart = line.after_gap or self.is_apart
        for at, each in enumerate(lines[:MOST_TITLE_ROWS]):
            if at and each.after_gap and not is_apart:
                return None  # It may be the last row, with only its name.
            if header := self._starts_block(lines, at, is_apart or bool(at)):
                return header
            own = filled(each.cells)
            is_short = len(own) < self.body.fewest and only_words(own[:1])
            is_expected = is_apart or own[0] in self.labels_above
            is_detail = is_pair(own) or (is_expected and is_short and len(own) == 2)
            is_detail &= not (self.body.is_named_sum(each.cells) and not each.cells[1].strip())
            if total_label(own[0]) or BALANCE.fullmatch(own[0]) or not (len(own) == 1 or is_detail):
                return None
        return None

    def _starts_block(self, lines: list[Line], at: int, is_apart: bool) -> Header | None:
        body, cells = self.body, lines[at].cells
        rows = [each.cells for each in lines[at : at + len(self.header)]]
        if rows == self.header:
            return Header(at, len(rows), self.given_names) if at else None
        names, own = filled(self.given_names), filled(cells)
        if own[: len(names)] == names and own[len(names) :] and is_pair(own[len(names) :]):
            return Header(at, 1, cells)  # With a label to its right.
        if self.is_first or (len(set(own)) < len(own) and not is_apart):
            return None
        if header := header_at(lines, at, self.sheet, fewest=1 if is_apart else 2):
            # A row of words among figures is a row, if those under it go on as before.
            below = next(e.cells for e in lines[header.end :] if len(filled(e.cells)) > 1)
            is_other = len(filled(header.names)) != len(names)
            is_same = list(map(folded, filled(header.names))) == list(map(folded, names))
            is_row = body.has_figures(cells) and body.is_alike(cells)
            is_new = body.is_renamed(cells) or (is_other and not body.is_alike(below))
            return header if not is_row and (is_apart or is_same or is_new) else None
        rows = [
            each.cells for each in lines[at : at + 3] if each is lines[at] or not each.after_gap
        ]
        are_words = len(rows) == 3 and all(
            (body.misfits(row) or len(row) < min(body.fewest, len(self.names)))
            and not body.has_figures(row)
            for row in rows
        )
        is_regular = len({len(filled(row)) for row in rows}) == 1 and len(filled(cells)) > 1
        if (
            is_apart
            and are_words
            and is_regular
            and is_heading(cells)
            and not any(map(is_pair, rows))
        ):
            return Header(at, 1, cells)
        return None

    def _judge(self) -> Iterator[Rows]:
        """Takes the next row."""
        cursor, table = self.cursor, self.table
        (line,) = cursor.peek(1)
        if line.cells in self.header:
            cursor.take(1)
            place = self.sheet.place(line.number)
            table.note("repeat", f"{place} repeats the header. Every such row was passed over.")
            return
        # Where every row stands apart, a gap says nothing.
        is_apart = self.is_apart or (line.after_gap and not self._is_double_spaced())
        kind = self.body.judge(line, is_apart, self.is_first, cursor.peek)
        if kind is Kind.TOTAL:
            # The rows of a group may name it in their first column, as in a pivot table.
            groups = set(self.waiting.column(0))
            yield from self._flush()
            kind = self._totals.kind_of(line, is_apart, self.is_first, groups)
        if kind is Kind.DATA and self._totals.may_be_closing_sum(line):
            yield from self._flush()
            kind = Kind.TOTAL if self._totals.is_closing_sum(line) else kind
        if kind is Kind.DATA:
            self.body.see_row(line.cells)
            self._keep(cursor.take(1))
            return
        if kind is Kind.SECTION:
            yield from self._flush()
            lone = takewhile(_is_next_level, cursor.peek(3)[1:])
            labels = [tidy(*filled(each.cells)[:1]) for each in self.pass_over(1 + len(list(lone)))]
            table.start_section(labels)
            table.note("section", f"{self.sheet.place(line.number)} and its like label sections.")
            self._totals.is_at_top = True
        else:
            self.pass_over(1)
        if kind is Kind.TOTAL:
            for each in self.pass_over(self._totals.lines_that_close(line)):
                table.note_passed_over(each, "a footer")
        if kind is Kind.BALANCE:
            table.balances += stated_on(line.cells, table.row_count + len(self.waiting))
        if kind in (Kind.BALANCE, Kind.REMARK):
            table.note_passed_over(line, "a balance" if kind is Kind.BALANCE else "a footer")
        if kind is Kind.REMARK:
            self._check_count(line)
        else:
            self.last_line = line.number
        self.is_apart = kind in (Kind.REMARK, Kind.TOTAL)

    def _check_count(self, line: Line) -> None:
        """A count may take in the header and the trailer, but not more lines than there are."""
        stated = ROW_COUNT.fullmatch(tidy(" ".join(line.cells)))
        if stated and int(stated[1]) > line.number and self.options.check_totals:
            self.table.refuse(
                f"{self.sheet.place(line.number)} counts {int(stated[1]):,} records, and there "
                "are fewer. Ask the sender for the whole report, or turn Check totals off.",
                "check_totals",
            )

    def _is_double_spaced(self) -> bool:
        at = self.cursor.at
        return at > 2 and all(map(self.cursor.is_after_gap, (at - 1, at - 2)))

    def _flush(self) -> Iterator[Rows]:
        batch, table, width = self.waiting, self.table, len(self.names)
        if not (batch and width):
            return
        self.waiting = Batch.of([], [])
        if batch.width != width:
            batch = Batch.of(batch.lines, list(starmap(self._fitted, batch)))
        columns: list[Texts] = [list(map(str.strip, batch.column(at))) for at in range(width)]
        named = dict(zip(self.names, columns, strict=True))
        table.row_count += len(batch)
        if not self.is_plain:
            kinds = zip(self.names, self.body.kinds, strict=True)
            table.totals.add({name: named[name] for name, kind in kinds if kind in ("number", "")})
        table.ending.see(batch.lines[-1], columns)
        if not (self.is_plain or all(self.given_names)):
            self._refuse_signs_apart(batch.lines, columns)
        if self.may_spill:
            table.spill.see(batch.lines, columns)
        if self.sheet.hidden and (hidden := [n for n in batch.lines if n in self.sheet.hidden]):
            lines = listed(map(str, hidden[:20]))
            table.note(
                "hidden",
                f"{self.sheet.place(hidden[0])} is hidden. Hidden rows were read: {lines}.",
            )
        yield Rows(table, batch.lines, named)

    def _refuse_signs_apart(self, lines: Sequence[int], columns: list[Texts]) -> None:
        """Accountants set a minus at the edge of its cell, where it passes for a column."""
        for at, (name, cells) in enumerate(zip(self.given_names, columns, strict=True)):
            if name or not any(cells) or not _are_signs(cells):
                continue
            row = next(row for row, cell in enumerate(cells) if cell.strip(_CURRENCY_SIGNS))
            if "number" in types([each[row] for each in columns[max(at - 1, 0) : at + 2]]):
                remedy = "Set Column edges" if self.sheet.spot else "Ask for it beside its amount"
                self.table.refuse(
                    f"{self.sheet.place(lines[row])} has a minus sign or a bracket in a column "
                    f"with no name, apart from any amount. {remedy} or, if it is no sign, give "
                    "Headers."
                )

    def _fitted(self, line: int, row: list[str]) -> list[str]:
        width, place = len(self.names), self.sheet.place
        if extra := filled(row[width:]):
            self.table.refuse(
                f"{place(line)} has more cells than the {width} in the header: "
                f"{quoted(extra[0])}. Put a value that holds the separator in quotes, or set "
                "Separator, Header row, Headers or Rows to skip at the foot."
            )
        if any(self.given_names[len(row) :]):
            self.table.ending.see_short(line)
            first = f"{place(line)} has fewer cells than the header."
            self.table.note("short", f"{first} In every such row, the last columns are empty.")
        return row[:width] + [""] * (width - len(row))
