"""What a row under a header is: data, a section's label, a total or a remark."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from enum import Enum, auto
from itertools import takewhile

from formats.tables import captions
from formats.tables.cursor import Cursor, Line
from formats.tables.grid import Batch, Sheet, Texts
from formats.tables.header import filled, only_words, types
from formats.tables.headings import is_pair
from formats.tables.locales import currency_codes
from formats.tables.prose import is_sentence
from formats.tables.totals import names_a_whole, total_label
from formats.tables.values import UNCALCULATED, is_missing

_DIGIT = re.compile(r"\d")
_PERCENTAGE = re.compile(r"[\W\d]*%")
_NOT_DIGITS = bytes(set(range(256)) - set(b"0123456789\n"))
_LOWER_CASE = bytes(range(256)).lower()
FIGURES = ("number", "date")
SAMPLE_ROWS = 30
ROWS_AHEAD = 500
MOST_SPARSE_ROWS = 20  # With more, a row that lacks a value is nothing special.
LAST_LINES = 8  # A closing sum is among them, above any footnotes.
LABEL_COLUMNS = 3  # A total's or a balance's label is in one of the first so many of text.
# Or, if it is just one of these, next to the numbers: after the names of its group.
LATE_LABELS = frozenset(
    case(word)
    for word in ("Total", "Totals", "Subtotal", "Sub-total", "Sub total", "Grand total")
    for case in (str, str.title, str.upper)
)

Ahead = Callable[[int], list[Line]]  # So many lines, from the one that is being judged.


class Kind(Enum):
    DATA = auto()
    SECTION = auto()
    TOTAL = auto()  # Or it may be: its figures will tell.
    BALANCE = auto()
    REMARK = auto()


def values_in(cells: Texts) -> list[str]:
    return [cell for cell in filled(cells) if not is_missing(cell)]


def words_in(own: Texts) -> list[str]:
    return [cell for cell, kind in zip(own, types(own), strict=True) if kind == "text"]


def without_percentages(own: Texts) -> list[str]:
    """A label may end in one too, as does "Equities - 60.1%"."""
    return [cell for cell in own if not _PERCENTAGE.fullmatch(cell)]


def is_closing(label: str) -> bool:
    return bool(captions.CLOSING.fullmatch(label))


def net_assets_label(cells: Texts) -> str:
    return next(filter(captions.NET_ASSETS.fullmatch, filled(cells)[:LABEL_COLUMNS]), "")


def may_close(cells: Texts) -> bool:
    """Whether it is labelled like the net assets under a list, or like a trailer record."""
    return bool(net_assets_label(cells)) or any(map(captions.TRAILER.fullmatch, filled(cells)[:1]))


def _are_holdings(rows: list[list[str]]) -> bool:
    """Those above any net assets, unless most are named like the lines of a fund's accounts."""
    above = takewhile(lambda row: not net_assets_label(row), rows)
    texts = [" ".join(row) for row in above if not any(map(total_label, filled(row)[:1]))]
    return 2 * len([*filter(captions.LINE_ITEM.search, texts)]) <= len(texts) > 0


def _is_lone(cells: Texts) -> bool:
    return len(filled(cells)) == 1 and only_words(cells)


def _is_captioned(own: list[str]) -> bool:
    """It may well be no row, and so must not show what rows are like."""
    if len(own) == 2 and (is_pair(own) or captions.SIGN_OFF.fullmatch(own[0])):
        return True
    return any(
        total_label(text) or captions.BALANCE.fullmatch(text) or captions.AVERAGE.fullmatch(text)
        for text in words_in(own)[:LABEL_COLUMNS]
    )


def _usual_rows(sample: Sequence[Line], are_holdings: bool) -> list[list[str]]:
    """Without totals, balances, closing lines, and the labels and values under a gap."""
    lines = [line for line in sample if len(filled(line.cells)) > 1]
    gap = next((at for at, line in enumerate(lines) if at and line.after_gap), len(lines))
    values = [values_in(line.cells) for line in lines]
    closing = [are_holdings and any(map(is_closing, own[:1])) for own in values]
    return [
        line.cells
        for at, (line, own) in enumerate(zip(lines, values, strict=True))
        if not _is_captioned(own)
        and not (len(own) == 2 < len(values[0]) and (at >= gap or closing[at]))
    ]


def _is_no_value(cell: str) -> bool:
    """As in a total whose formulas have no results."""
    return cell == UNCALCULATED or bool((label := total_label(cell)) and names_a_whole(label))


class Body:
    """Judges by the first rows under the header, which show what the table's rows are like."""

    def __init__(self, width: int, sample: Sequence[Line], sheet: Sheet) -> None:
        self._width, self._sheet = width, sheet
        # Then net assets may be their sum wherever they stand, and not only in the last line.
        self.lists_holdings = _are_holdings([line.cells for line in sample])
        usual = _usual_rows(sample, self.lists_holdings)
        rows = usual or [line.cells for line in sample if len(filled(line.cells)) > 1]
        kinds = [
            Counter(filter(None, column)) for column in _columns(list(map(types, rows)), width)
        ]
        self.kinds = [each.most_common(1)[0][0] if each else "" for each in kinds]
        self._figures = [at for at, kind in enumerate(self.kinds) if kind in FIGURES]
        self._labels = [at for at, kind in enumerate(self.kinds) if kind == "text"][:LABEL_COLUMNS]
        texts = [at for at, kind in enumerate(self.kinds[:-1]) if kind == "text"][LABEL_COLUMNS:]
        self._late = next((at for at in texts if self.kinds[at + 1] == "number"), None)
        self._first = next((at for at, kind in enumerate(self.kinds) if kind), 0)
        # The column of figures that is filled most often.
        self._anchor = max(self._figures, key=lambda at: (kinds[at].total(), at), default=None)
        # One that rows fill and that a line with a sum would not.
        others = [
            at
            for at in range(width)
            if at not in (self._first, self._anchor) and 2 * kinds[at].total() > len(rows)
        ]
        self._detail = min(others, key=lambda at: self.kinds[at] == "number", default=None)
        whole = [row for row in rows if not self.is_named_sum(row)] or rows
        self.fewest = min((len(values_in(row)) for row in whole), default=width)
        self._is_ledger = bool(usual) and "date" in self.kinds
        self._has_sections = False
        self._sparse_rows = self._nameless_rows = 0

    def _lacks_detail(self, cells: Texts) -> bool:
        at = self._detail
        return at is not None and not (at < len(cells) and cells[at].strip())

    def has_late_label(self, cells: Texts) -> bool:
        at = self._late
        return at is not None and at < len(cells) and cells[at] in LATE_LABELS

    def is_named_sum(self, cells: Texts) -> bool:
        """In its shape: a name and numbers, without the details that rows have."""
        if not self._lacks_detail(cells):
            return False
        kinds = types(values_in(cells))
        return kinds[:1] == ["text"] and set(kinds[1:]) == {"number"}

    def see_row(self, cells: Texts) -> None:
        """One that looked odd and is data. The more there are, the less their looks mean."""
        self._sparse_rows += self._lacks_detail(cells)
        self._nameless_rows += self._is_nameless(cells)
        if self._sparse_rows > MOST_SPARSE_ROWS:
            self._detail = None

    def odd_places(self, cursor: Cursor) -> list[int]:
        """In the cursor's batch, those of the rows that may be anything but data."""
        batch = cursor.batch
        last = enumerate(batch.last_rows(LAST_LINES), max(len(batch) - LAST_LINES, 0))
        closing = [at for at, row in last if may_close(row)]
        closing += self._net_assets_in(batch) if self.lists_holdings else []
        if self._is_even(batch):
            return closing
        rows = enumerate(batch.rows)
        return closing + [at for at, row in rows if self._is_odd(row) or cursor.is_after_gap(at)]

    def _net_assets_in(self, batch: Batch) -> list[int]:
        found = []
        for cells in map(batch.column, self._labels):
            text = "\n".join(cells).lower()
            if any(sign in text for sign in captions.SIGNS_OF_NET_ASSETS):
                labels = set(filter(captions.NET_ASSETS.fullmatch, map(str.strip, set(cells))))
                found += [at for at, cell in enumerate(cells) if cell.strip() in labels]
        return found

    def _is_even(self, batch: Batch) -> bool:
        """A column at a time, which is what makes a long file quick."""
        if batch.width != self._width or batch.lines[-1] - batch.lines[0] >= len(batch):
            return False
        if not all(all(batch.column(at)) for at in (self._first, self._detail) if at is not None):
            return False
        texts = "\n".join(map("\n".join, map(batch.column, {self._first, *self._labels})))
        labels = texts.encode().translate(_LOWER_CASE, b"0123456789 \n").decode()
        if any(sign in labels for sign in captions.SIGNS_OF_A_SUM):
            return False
        if self._late is not None and not LATE_LABELS.isdisjoint(batch.column(self._late)):
            return False
        if self._anchor is None:
            return all(batch.column(min(self._first + 1, self._width - 1)))
        digits = (
            "\n".join(["", *batch.column(self._anchor), ""]).encode().translate(None, _NOT_DIGITS)
        )
        return b"\n\n" not in digits and not self._is_odd(batch.cells[-self._width :])

    def _is_odd(self, row: Texts) -> bool:
        if len(row) != self._width or not row[self._first].strip() or self._lacks_detail(row):
            return True
        if self.has_late_label(row) or captions.ANY_SIGN.search(
            "\n".join(row[at] for at in {self._first, *self._labels}).lower()
        ):
            return True
        if not self._figures:
            return len(filled(row)) < min(2, self._width)
        return not any(_DIGIT.search(row[at]) for at in self._figures if at != self._first) and (
            self._figures != [self._first] or not _DIGIT.search(row[self._first])
        )

    def has_figures(self, cells: Texts) -> bool:
        """Where the table has them."""
        kinds = types(cells[: self._width])
        return any(kinds[at] == self.kinds[at] for at in self._figures if at < len(kinds))

    def misfits(self, cells: Texts) -> list[str]:
        """Its words in the columns of figures."""
        return words_in([cells[at].strip() for at in self._figures if at < len(cells)])

    def is_renamed(self, cells: Texts) -> bool:
        """Whether each column of figures has a name of its own here, and not a word like TBC."""
        names = {text for text in self.misfits(cells) if text[0].isupper() and not text.isupper()}
        return len(names) == len(self._figures) > 1

    def is_alike(self, cells: Texts) -> bool:
        pairs = zip(types(cells), self.kinds, strict=False)
        fits = all(own == kind or not (own and kind) for own, kind in pairs)
        return fits and not filled(cells[self._width :]) and len(values_in(cells)) >= self.fewest

    def judge(self, line: Line, is_apart: bool, is_first: bool, ahead: Ahead) -> Kind:
        """`is_apart` if a gap or a remark stands between it and the last row of data."""
        own = values_in(line.cells) or filled(line.cells)
        if self._width < 2:
            return Kind.DATA
        if all(map(captions.RULE.fullmatch, own)) or (len(own) == 2 and self._is_label(own[0])):
            return Kind.REMARK
        if UNCALCULATED in own and all(map(_is_no_value, own)):
            return Kind.REMARK
        if len(own) == 1 and only_words(own):
            return self._lone(line, own[0], is_apart, is_first, ahead)
        words, is_short = words_in(own), len(own) < self.fewest
        if words and is_short and captions.SIGN_OFF.fullmatch(own[0]):
            return Kind.DATA if self.data_follows(ahead) else Kind.REMARK
        # In a ledger of several accounts, a balance has its account before it.
        if words and self._is_balance(words, is_short, has_account=words[0] == own[0]):
            return Kind.BALANCE
        if len(words) == 1 and (is_short or is_apart) and captions.AVERAGE.fullmatch(own[0]):
            return Kind.REMARK
        if "number" in types(own) and any(map(total_label, words[:LABEL_COLUMNS])):
            return Kind.TOTAL
        if self._is_nameless(line.cells) and self._nameless_rows < 2:
            return Kind.TOTAL
        if self._is_remark(line, own, is_apart, ahead):
            return Kind.REMARK
        may_be_sum = self.is_named_sum(line.cells) or self.has_late_label(line.cells)
        return Kind.TOTAL if may_be_sum else Kind.DATA

    def _is_label(self, text: str) -> bool:
        """Such as "Fund:" between the rows."""
        is_sum = total_label(text) or captions.BALANCE.fullmatch(text)
        return self.fewest > 2 and text.endswith(":") and not is_sum

    def _is_balance(self, words: list[str], is_short: bool, has_account: bool) -> bool:
        own = [each for each in words if each not in currency_codes()]
        if not own or len(own) > 1 + (has_account and self._is_ledger):
            return False
        text = own[-1]
        if is_short:
            return bool(captions.BALANCE.fullmatch(text))
        known = captions.LEDGER_BALANCE if self._is_ledger else captions.CARRIED
        return bool(known.fullmatch(text))

    def _is_nameless(self, cells: Texts) -> bool:
        if not self._labels or filled(cells[: self._first + 1]):
            return False
        return set(types(without_percentages(values_in(cells)))) == {"number"}

    def _is_remark(self, line: Line, own: list[str], is_apart: bool, ahead: Ahead) -> bool:
        if self.is_alike(line.cells):
            return False
        is_short, is_cut = len(own) < self.fewest, len(line.cells) != self._width
        is_labelled = is_short and len(own) == 2 and only_words(own[:1])
        is_like_a_sum = self.fewest > 3 and (is_cut or bool(filled(line.cells[self._anchor :])))
        if is_labelled and is_closing(own[0]) and (is_apart or is_like_a_sum):
            return not self.data_follows(ahead)
        if not is_apart:
            return False
        if self._sheet.spot and (is_cut or not self.has_figures(line.cells)):
            return True  # In a document, a table's rows are all as wide as it is.
        if only_words(own):
            is_prose = (
                is_sentence(own) or len(own[0].split()) > 5 or captions.FOOTNOTE.match(own[0])
            )
            return bool(is_prose or is_pair(own)) and bool(self._figures or is_cut)
        if is_pair(own) and (is_short or own[0].endswith(":")):
            return True
        # A holding such as cash has only a name and a value too, but under the other values.
        is_beside = bool(filled(line.cells[self._first + 1 : self._first + 2]))
        is_astray = not self.has_figures(line.cells) or (is_beside and not self.data_follows(ahead))
        return is_labelled and is_astray

    def data_follows(self, ahead: Ahead) -> bool:
        return any(self.is_alike(each.cells) for each in ahead(SAMPLE_ROWS)[1:])

    def _lone(self, line: Line, text: str, is_apart: bool, is_first: bool, ahead: Ahead) -> Kind:
        """One cell of words may also be a row that has only its name."""
        at = next(n for n, cell in enumerate(line.cells) if cell.strip() == text)
        is_spread = any(left < right for _, left, _, right in self._sheet.spans_from(line.number))
        is_no_row = at in self._figures or is_spread or bool(self._sheet.spot)
        is_no_row |= len(line.cells) == 1 and self._width > 2 and bool(self._figures)
        is_prose = len(text.split()) > 3 and (is_sentence([text]) or text.endswith("."))
        below = [each for each in ahead(4)[1:] if len(filled(each.cells)) > 1][:1]
        if captions.PAGE_NUMBER.fullmatch(text) or captions.NOTHING.fullmatch(text):
            return Kind.REMARK
        # No name is so long.
        is_no_row |= (
            is_prose and len(text.split()) > 7 and bool(self._figures) and at == self._first
        )
        if not self.data_follows(ahead) and not any(self.has_figures(e.cells) for e in below):
            is_note = (
                captions.FOOTNOTE.match(text)
                or captions.SIGN_OFF.fullmatch(text)
                or is_pair([text])
            )
            is_foot = is_note or (is_apart and (len(text.split()) > 3 or not line.after_gap))
            return Kind.REMARK if is_foot or (is_no_row and (is_apart or is_prose)) else Kind.DATA
        if at > self._first and not (is_spread or self._sheet.spot):
            return Kind.DATA
        if is_prose or is_pair([text]):
            return Kind.REMARK if is_no_row or is_apart or is_pair([text]) else Kind.DATA
        if (
            is_no_row
            or self._has_sections
            or self._heads_a_section(text, is_apart, is_first, ahead)
        ):
            self._has_sections = True
            return Kind.SECTION
        return Kind.DATA

    def _heads_a_section(self, text: str, is_apart: bool, is_first: bool, ahead: Ahead) -> bool:
        """It has a total of its name or, where a section would start, others of its kind."""
        if not (is_first or is_apart) or not self._figures:
            return False
        below = ahead(ROWS_AHEAD)[1:]
        firsts = [filled(each.cells)[0].casefold() for each in below]
        if any(each and each.of == text.casefold() for each in map(total_label, firsts)):
            return True
        if self.fewest < 3 or below[0].after_gap:
            return False
        rest = list(takewhile(lambda each: not _is_lone(each.cells), below[1:]))
        following = below[len(rest) + 1 : len(rest) + 5]
        has_subtotal = any(e.startswith("sub") and total_label(e) for e in firsts[: len(rest) + 1])
        return is_apart or has_subtotal or any(self.is_alike(each.cells) for each in following)


def _columns(rows: list[list[str]], width: int) -> list[list[str]]:
    return [[row[at] for row in rows if at < len(row)] for at in range(width)]
