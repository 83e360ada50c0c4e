"""Whether a line that looks like a total is one, by its label, its place and its figures."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import dropwhile, groupby, product, takewhile, zip_longest

from common.text import folded
from formats.tables.body import (
    LABEL_COLUMNS,
    LAST_LINES,
    ROWS_AHEAD,
    Body,
    Kind,
    is_closing,
    may_close,
    net_assets_label,
    values_in,
    without_percentages,
    words_in,
)
from formats.tables.captions import DETAIL, TRAILER
from formats.tables.cursor import Cursor, Line
from formats.tables.found_table import FoundTable, stated_in
from formats.tables.header import filled, only_words, types
from formats.tables.locales import currency_codes
from formats.tables.options import ReadOptions
from formats.tables.totals import Label, Totals, Verdict, names_a_whole, total_label
from formats.tables.values import STORED, quoted

_MOST_SUMS = 3
_NOT_ZERO = re.compile("[1-9]")


@dataclass
class TotalLines:
    """Those of one block. The table must have been given the rows above the line."""

    table: FoundTable
    names: list[str]
    body: Body
    cursor: Cursor
    options: ReadOptions
    last_row: list[str] = field(default_factory=list)  # Its values.
    is_at_top: bool = True  # Of the block or of a section: no row stands above.
    has_summed_labels: bool = False  # A section's label has its subtotal beside it.
    has_nameless_totals: bool = False
    has_late_totals: bool = False
    summed_as: str = ""  # The label of net assets that were the sum of their holdings.

    def see_row(self, cells: list[str]) -> None:
        self.last_row, self.is_at_top = values_in(cells), False

    def kind_of(self, line: Line, is_apart: bool, is_first: bool, groups: Collection[str]) -> Kind:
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
        elif words and self._is_summed_label(line, is_first):
            self._check_below(line, Verdict(), is_certain=True)
            return Kind.SECTION
        else:
            is_total = self._is_unlabelled_total(line, has_name=bool(words))
        return Kind.TOTAL if is_total else Kind.DATA

    def _own_words(self, line: Line) -> list[str]:
        """From a total's label on, if those before it, such as the account, are the rows' too."""
        words = without_percentages(words_in(values_in(line.cells)))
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
            place = table.sheet.place(line.number)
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

    def may_be_closing_sum(self, line: Line) -> bool:
        if self.body.lists_holdings and (label := net_assets_label(line.cells)):
            # After another name than the last row's, NAV is a value, such as a kind of price.
            before = takewhile(label.__ne__, words_in(values_in(line.cells)))
            if all(each in self.last_row for each in before):
                return True
            self.body.lists_holdings = bool(self.summed_as)
        return may_close(line.cells) and self._is_last_with_figures()

    def is_closing_sum(self, line: Line) -> bool:
        is_trailer = TRAILER.fullmatch(filled(line.cells)[0]) and self._is_last_with_figures()
        return self._is_trailer(line) if is_trailer else self._is_net_assets(line)

    def _is_net_assets(self, line: Line) -> bool:
        """The first tells whether its like, as under each of several funds, are sums."""
        table, label = self.table, net_assets_label(line.cells)
        is_expected = label == self.summed_as
        verdict = table.totals.check(stated_in(self.names, line.cells), is_expected)
        is_placed = is_expected or (verdict.rows > 1 and self._is_last_with_figures())
        if verdict.is_no_chance or (verdict.adds_up and is_placed):
            self.summed_as = label
            table.note_total(line, verdict, self.options.check_totals)
        elif is_expected:
            table.doubt_total(line, verdict, self.options.check_totals)
        elif not self.summed_as:
            self.body.lists_holdings = False
        return label == self.summed_as

    def lines_that_close(self, total: Line) -> int:
        """How many of the next go with these net assets, as the NAV per share does."""
        if not (self.body.lists_holdings and net_assets_label(total.cells)):
            return 0

        def closes(line: Line) -> bool:
            is_narrow = types(line.cells).count("number") <= types(total.cells).count("number")
            return is_narrow and any(map(is_closing, filled(line.cells)[:LABEL_COLUMNS]))

        return len([*takewhile(closes, self.cursor.peek(LAST_LINES))])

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

    def _is_summed_label(self, line: Line, is_first: bool) -> bool:
        """The first line of the block tells whether its like are labels."""
        if is_first and not self.has_summed_labels:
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
