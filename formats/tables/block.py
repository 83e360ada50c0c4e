"""The rows under one header, without its sections, totals and remarks, up to the next header."""

import re
from bisect import bisect_left
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile, groupby, product, starmap, takewhile, zip_longest
from typing import NamedTuple

from common.errors import listed
from common.text import folded
from formats.tables.balances import stated_on
from formats.tables.body import LAST_LINES, ROWS_AHEAD, Body, Kind, may_close, values_in, words_in
from formats.tables.captions import BALANCE, DETAIL, NOTHING, ROW_COUNT, TRAILER
from formats.tables.cursor import Cursor, Line
from formats.tables.found_table import FoundTable, stated_in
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
from formats.tables.locales import currency_codes
from formats.tables.options import ReadOptions
from formats.tables.totals import Label, Totals, Verdict, names_a_whole, total_label
from formats.tables.values import STORED, quoted

MOST_TITLE_ROWS = 12
_MOST_SUMS = 3
_MINUS_OR_EMPTY = {"-", "\u2212", "\u2013", ""}
_NOT_ZERO = re.compile("[1-9]")


class Rows(NamedTuple):
    table: FoundTable
    lines: Sequence[int]
    columns: dict[str, Texts]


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
    last_row: list[str] = field(default_factory=list)  # Its values.
    is_first: bool = True
    is_apart: bool = False
    is_at_top: bool = True  # Of the block or of a section: no row stands above.
    has_summed_labels: bool = False  # A section's label has its subtotal beside it.
    has_nameless_totals: bool = False
    has_late_totals: bool = False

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
        self.is_first = self.is_apart = self.is_at_top = False
        self.last_row = values_in(rows.cells[-rows.widths[-1] :])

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
            kind = self._kind_of_sum(line, is_apart, groups)
        if kind is Kind.DATA and may_close(line.cells) and self._is_last_with_figures():
            yield from self._flush()
            is_trailer = TRAILER.fullmatch(filled(line.cells)[0])
            is_sum = self._is_trailer(line) if is_trailer else self._is_net_assets(line)
            kind = Kind.TOTAL if is_sum else kind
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
            self.is_at_top = True
        else:
            self.pass_over(1)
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

    def _kind_of_sum(self, line: Line, is_apart: bool, groups: Collection[str]) -> Kind:
        """Of a line that has the label or the shape of a total."""
        words = self._own_words(line)
        _, title, sections = self.table.headings[-1]
        label = words and (
            total_label(words[0]) or (words[0] in sections and Label(False, words[0]))
        )
        if self.body.has_late_label(line.cells) and self.body.is_alike(line.cells):
            is_total = self._is_late_total(line)
        elif label:
            # The total of something that stands above is as plain as a bare one.
            is_bare = label.is_bare or folded(label.of) in map(folded, [title, *sections, *groups])
            is_total = self._is_total(line, Label(is_bare, label.of), is_apart)
        elif words and not self.body.is_named_sum(line.cells):
            is_total = False
        elif words and self._is_summed_label(line):
            self._check_below(line, Verdict(), is_certain=True)
            return Kind.SECTION
        else:
            is_total = self._is_unlabelled_total(line, has_name=bool(words))
        return Kind.TOTAL if is_total else Kind.DATA

    def _own_words(self, line: Line) -> list[str]:
        """From a total's label on, if those before it, such as the account, are the rows' too."""
        words = [each for each in words_in(values_in(line.cells)) if not each.endswith("%")]
        rest = [*dropwhile(lambda each: each in self.last_row and not total_label(each), words)]
        return rest if rest and total_label(rest[0]) else words

    def _is_total(self, line: Line, label: Label, is_apart: bool) -> bool:
        """Its label could be the name of a fund or a company, so in doubt the figures decide."""
        table, options, own = self.table, self.options, values_in(line.cells)
        (name, *words), is_named = self._own_words(line), names_a_whole(label)
        lacks = len(own) < (len(self.last_row) or self.body.fewest)
        is_alone = all(lacks and word in currency_codes() for word in words)
        is_certain = is_named and is_alone and (lacks or is_apart or table.has_sections)
        verdict = table.totals.check(stated_in(self.names, line.cells), is_named or lacks)
        is_shown = verdict.adds_up and (
            is_named or lacks or verdict.is_no_chance or (verdict.rows > 1 and self._is_last())
        )
        is_short = len(own) < self.body.fewest - 1
        is_doubtful = options.skip_footer is None and bool(
            (is_alone and (label.is_bare or verdict.adds_up or is_short))
            or (is_named and verdict.agreed)
        )
        if self.is_at_top and not is_shown and (is_certain or is_doubtful):
            self._check_below(line, verdict, is_certain)
        elif is_shown or is_certain:
            table.note_total(line, verdict, options.check_totals)
        elif is_doubtful:
            table.doubt_total(line, verdict, options.check_totals)
        else:
            place = self.sheet.place(line.number)
            table.note("kept", f"{place} may be a total, and was kept: {quoted(name)}.")
        return is_shown or is_certain or is_doubtful

    def _is_late_total(self, line: Line) -> bool:
        """There the word may be a value too, as of an index's kind of return."""
        verdict = self.table.totals.check(stated_in(self.names, line.cells), self.has_late_totals)
        self.has_late_totals |= verdict.adds_up
        if self.has_late_totals:
            self.table.note_total(line, verdict, self.options.check_totals)
        return self.has_late_totals

    def _is_unlabelled_total(self, line: Line, has_name: bool) -> bool:
        table = self.table
        is_expected = self.has_nameless_totals and not has_name
        verdict = table.totals.check(stated_in(self.names, line.cells), is_expected)
        is_last = verdict.rows > 1 and self._is_last()
        is_at_end = (
            (is_last and verdict.digits > 1) if has_name else (is_last or table.has_sections)
        )
        if is_expected or verdict.is_no_chance or (verdict.adds_up and is_at_end):
            self.has_nameless_totals |= not has_name
            table.note_total(line, verdict, self.options.check_totals)
            return True
        is_larger = any(abs(stated) > abs(found) for _, stated, found in verdict.wrong)
        is_doubtful = is_at_end and is_larger and not has_name and self.body.fewest > 3
        if is_doubtful and self.options.skip_footer is None:
            table.doubt_total(line, verdict, self.options.check_totals)
            return True
        return False

    def _is_net_assets(self, line: Line) -> bool:
        verdict = self.table.totals.check(stated_in(self.names, line.cells), False)
        if is_sum := verdict.adds_up and verdict.rows > 1:
            self.table.note_total(line, verdict, self.options.check_totals)
        return is_sum

    def _is_trailer(self, line: Line) -> bool:
        """T is a ticker too. A trailer has a count and a sum, whatever columns they fall in."""
        table, figures = self.table, [each.lstrip(STORED) for each in filled(line.cells)[1:]]
        # The header and the trailer may be counted too.
        counts = {str(table.row_count + more) for more in range(3)}
        count = next((each for each in figures if each.lstrip("0") in counts), None)
        sums = [each for each in figures if each != count][:_MOST_SUMS] if count else []
        for name, figure in product(self.names, sums):
            verdict = table.totals.check({name: figure}, False)
            if verdict.adds_up and verdict.digits > 1:
                table.note_total(line, verdict, self.options.check_totals)
                return True
        is_typed = self.last_row and DETAIL.fullmatch(self.last_row[0])
        if not (is_typed and figures and figures[0].isdigit()) or self.body.is_alike(line.cells):
            return False
        if count and not sums:
            table.note_passed_over(line, "a footer")
        else:
            table.doubt_total(line, Verdict(), self.options.check_totals)
        return True

    def _is_last_with_figures(self) -> bool:
        below = self.cursor.peek(LAST_LINES)[1:]
        return self._is_last() and not any(self.body.has_figures(each.cells) for each in below)

    def _is_last(self) -> bool:
        return not self.body.data_follows(self.cursor.peek)

    def _is_summed_label(self, line: Line) -> bool:
        """The first line of the block tells whether its like are labels."""
        if self.is_first and not self.has_summed_labels:
            below, stated = Totals(), stated_in(self.names, line.cells)
            lines = [each.cells for each in self.cursor.peek(ROWS_AHEAD)]
            for is_label, rows in groupby(lines, self.body.is_named_sum):
                if not is_label:
                    columns = zip(self.names, zip_longest(*rows, fillvalue=""), strict=False)
                    below.add({name: [*map(str.strip, c)] for name, c in columns if name in stated})
                    below.end_group()
            verdict = below.check_below(stated, 0)
            self.has_summed_labels = bool(verdict and verdict.adds_up and verdict.digits > 1)
        return self.has_summed_labels and not self._is_last()

    def _check_below(self, line: Line, above: Verdict, is_certain: bool) -> None:
        """A total that stands above its rows waits for them."""
        table, stated = self.table, stated_in(self.names, line.cells)
        if not any(_NOT_ZERO.search(cell) for cell in stated.values() if not only_words([cell])):
            table.note_passed_over(line, "the total of no rows")
            return
        group = table.totals.end_group()

        def check() -> None:
            verdict = table.totals.check_below(stated, group) or above
            is_clear = verdict.adds_up or (is_certain and table.row_count)
            settle = table.note_total if is_clear else table.doubt_total
            settle(line, verdict, self.options.check_totals)

        table.checks.append(check)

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
            if name or not any(cells) or not _MINUS_OR_EMPTY.issuperset(cells):
                continue
            row = next(row for row, cell in enumerate(cells) if cell)
            if "number" in types([each[row] for each in columns[max(at - 1, 0) : at + 2]]):
                remedy = "Set Column edges" if self.sheet.spot else "Ask for it beside its amount"
                self.table.refuse(
                    f"{self.sheet.place(lines[row])} has a minus sign in a column with no name, "
                    f"apart from any amount. {remedy} or, if it is no sign, give Headers."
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
