"""Learns a column's type by trying every way to read it, and keeping those that fit every cell."""

import re
from collections.abc import Sequence
from datetime import date, timedelta
from itertools import chain, filterfalse, pairwise
from operator import eq
from typing import Any, NamedTuple

from common.text import counted
from formats.tables.cells import Cells
from formats.tables.grid import Sheet, Texts
from formats.tables.options import ReadOptions
from formats.tables.values import (
    CURRENCY,
    STORED,
    code_in,
    date_in,
    has_thousands_comma,
    is_missing,
    number_in,
    other_order_advice,
    quoted,
    side_in,
    two_readings,
    with_time,
)
from formats.tables.ways import DATES, KNOWN_DATES, NUMBERS, TRUTH, WAYS, Stretch, Way

# How an export keeps a spreadsheet from dropping an identifier's zeros.
_GUARDED = re.compile(r'\A="([^"]*)"\Z')
_DATE_NAME = re.compile(r"(?<![a-z])date(?![a-z])", re.IGNORECASE)
_DATE_HEADING = re.compile(
    r"\b(?:(?:trade|value|settle|settlement|report|pay|ex|start|end|book|nav)?date(?:time)?|dt|day"
    r"|dated|as ?(?:of|at)|maturity|expiry|settled|posted|dat[ao]|fecha|valuta|d[aá]tum|päivä"
    r"|\w+(?:datum|dato|stag|dag|päivä)|stichtag|échéance|tarih|дата)\b"
)
_CODE_HEADING = re.compile(
    r"(?:.*\b(?:id|code|ref|version)|(?:gl |g/l )?(?:account|acct|a/c|konto|depot|reference))"
    r"\W*(?:no|nr|number|nummer)?\W*"
)
_LABEL_HEADING = re.compile(
    r"(?:\b(?:id|code|ref|reference|no|nr|number|account|fund|portfolio|client|class|order|trade"
    r"|invoice|year|month|cusip|sedol|wkn|ticker|symbol|identifier|security)|#)\W*$"
)
_FUTURE_HEADING = re.compile(r"\b(?:maturity|matures|expiry|expires|expiration|fälligkeit)\b")
_POWER = re.compile(rb"\d+[eE]\d+")
_SHORT_DATE = re.compile(r"(\d\d)([-/.])(\d\d)\2(\d\d)")
_MOST_YEAR_FIRST = 1100  # The days of three years.
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|[_\d]")
_YEAR_AND_CODE = re.compile(r"(?:19|20)\d\d [A-Z]{3}|[A-Z]{3} (?:19|20)\d\d")
_DOTTED_DATE = re.compile(r"\d\d?\. ?\d\d?\.")
_LEADING_CURRENCY = re.compile(r"[-+( ]*(?:€|[A-Z]{3})")


class Draft(NamedTuple):
    """A stretch as its column was read so far. A cell further down may yet change the way."""

    size: int
    way: int | None  # Its place in WAYS, or None for text.
    values: bytes  # As JSON, like the next.
    written: bytes = b""


def _as_text(cells: Texts) -> Cells:
    text = Cells(cells if all(cells) else [cell or None for cell in cells])
    if b"\\" not in text.json:  # JSON escapes both the sign of a stored number and a quote.
        return text
    return Cells([_GUARDED.sub(r"\1", cell.removeprefix(STORED)) or None for cell in cells])


def type_of(cell: str) -> str:
    """Of one cell by itself, or "" if it has no value."""
    if is_missing(cell):
        return ""
    if _YEAR_AND_CODE.fullmatch(cell):  # More often a heading than an amount.
        return "text"
    return next((way.type for way in WAYS if way.read_one(cell) is not None), "text")


def as_text(cell: str) -> str:
    """The cell for what its format says is text, such as an account's number."""
    return cell if type_of(cell) in ("", "text") else f'="{cell}"'


def _words(name: str) -> str:
    return _WORD_BREAK.sub(" ", name).lower()


def names_a_label(heading: str) -> bool:
    """Whether digits under it are an identifier or a date, and no amount."""
    return bool(_LABEL_HEADING.search(words := _words(heading)) or _DATE_HEADING.search(words))


def _if_year_first(cell: str) -> date | None:
    found = _SHORT_DATE.fullmatch(cell)
    day = found and date_in(f"20{found[1]}-{found[3]}-{found[4]}", day_first=False)
    return date.fromisoformat(day) if day else None


def _in_this_century(read: Cells, written: Texts) -> Cells:
    pairs = zip(read.values, written, strict=True)
    return Cells([day and (day if day[:4] in cell else f"20{day[2:]}") for day, cell in pairs])


def _ways_for(name: str, options: ReadOptions) -> list[Way]:
    """Of those that fit a column, the first gives its type."""
    orders = DATES if options.day_first is None else [options.day_first]
    numbers = [NUMBERS[mark] for mark in options.decimal_mark or NUMBERS]
    if _DATE_HEADING.search(_words(name)):
        return [*(KNOWN_DATES[order] for order in orders), *numbers, TRUTH]
    return [*numbers, *(DATES[order] for order in orders), TRUTH]


def _are_half_swapped(stretch: Stretch, read: Cells) -> bool:
    """Opened in another country, 12/03 becomes 3 December, and 13/03 stays as it was written."""
    if b"-" not in stretch.text or not (b"/" in stretch.text or b"." in stretch.text):
        return False
    days = {cell: day for cell, day in zip(stretch.cells, read.values, strict=True) if day}
    taken = {day[:10] for cell, day in days.items() if cell[:10] == day[:10]}
    left = {day[:10] for cell, day in days.items() if cell[:10] != day[:10]}
    if not (taken and left and max(e[8:] for e in taken) <= "12" < min(e[8:] for e in left)):
        return False

    def spread(own: set[str]) -> timedelta:
        return date.fromisoformat(max(own | left)) - date.fromisoformat(min(own | left))

    return 2 * spread({f"{day[:4]}-{day[8:]}-{day[5:7]}" for day in taken}) < spread(taken)


class ColumnStudy:
    def __init__(self, name: str, options: ReadOptions) -> None:
        self.name, self.filled = name, False
        self.ways, self._day_first = _ways_for(name, options), options.day_first
        # By type: the first cell that its two ways read differently, and where it is.
        self.doubts: dict[str, tuple[str, str]] = {}
        self._first: Any = None
        self._has_times = False
        self._is_future = bool(_FUTURE_HEADING.search(_words(name)))
        self._currencies: set[str] = set()
        self._codes: set[str] = set()
        self._sides: set[str] = set()
        # By cell, the day that it is if the year comes first. None once a cell cannot be so.
        self.year_first: dict[str, date] | None = {}
        self._blanked = 0
        self._why_text = ""

    @property
    def type(self) -> str:
        if not self.ways or self._first is None:
            return "text"
        return "datetime" if self._has_times else self.ways[0].type

    @property
    def has_codes(self) -> bool:
        return self.type == "number" and bool(self._codes)

    @property
    def sign(self) -> str:
        """That of its currency, if its amounts have one."""
        return "".join(self._currencies).removeprefix("US")

    def see(self, cells: Texts, lines: Sequence[int], sheet: Sheet) -> Draft:
        self.filled = self.filled or any(cells)
        stretch = Stretch(cells)
        read = {way: values for way in self.ways if (values := way.read(stretch)) is not None}
        if self.ways and not read:
            self._explain(cells, lines, sheet)
        self.ways = list(read)
        if not read:
            return Draft(len(cells), None, _as_text(cells).json)
        for first, second in pairwise(read):
            is_open = first.type == second.type and first.type not in self.doubts
            if is_open and read[first].json != read[second].json:
                at = list(map(eq, read[first].values, read[second].values)).index(False)
                where = f"{sheet.place(lines[at])}, column {quoted(self.name)}: "
                self.doubts[first.type] = cells[at], where
        one = read[self.ways[0]]
        draft = Draft(len(cells), WAYS.index(self.ways[0]), one.json, Cells(cells).json)
        self._count(stretch, one)
        return draft

    def _count(self, stretch: Stretch, read: Cells) -> None:
        if self._first is None:
            self._first = next((value for value in read.values if value is not None), None)
        if b"n" in read.json:  # Of null: no number, date or truth has that letter.
            self._blanked += read.json.count(b"n") - stretch.cells.count("")
        if self.type == "date":
            self._has_times = b"T" in read.json
            self._try_year_first(stretch.cells)
            if _are_half_swapped(stretch, read):
                self.ways = []
                self._why_text = "a spreadsheet seems to have swapped some days and months"
        elif self.type == "number":
            self._see_marks(stretch, read)
            if names_a_label(self.name) and any(map(_POWER.fullmatch, stretch.distinct_shapes)):
                self.ways = []

    def _try_year_first(self, cells: Texts) -> None:
        if self.year_first is None:
            return
        for cell in sorted(filterfalse(is_missing, set(cells).difference(self.year_first))):
            if len(self.year_first) > _MOST_YEAR_FIRST or not (day := _if_year_first(cell)):
                self.year_first = None
                return
            self.year_first[cell] = day

    def _see_marks(self, stretch: Stretch, read: Cells) -> None:
        shapes = [shape.decode() for shape in stretch.distinct_shapes]
        amounts = [shape for shape in shapes if not is_missing(shape)]
        self._currencies.update(CURRENCY.findall(" ".join(shapes)))
        self._codes.update(filter(None, map(code_in, amounts)))
        for shape in amounts:
            # Zero is on neither side, and has the shape of any amount under one.
            if (side := side_in(shape)) not in self._sides and any(
                own == shape.encode() and value.strip("-0.")
                for own, value in zip(stretch.shapes, read.values, strict=True)
            ):
                self._sides.add(side)
        if self._currencies and len(self._currencies) + len(self._codes) > 1:
            self.ways, self._why_text = [], "it holds several currencies"

    def conclude(self) -> None:
        """Once the whole column has been seen."""
        self.ways = [way for way in self.ways if way.type == self.ways[0].type]
        if self.ways and self._sides == {"CR", ""}:
            self.ways = []
            self._why_text = "only some amounts are marked CR, and the sign of the rest is unknown"

    def _explain(self, cells: Texts, lines: Sequence[int], sheet: Sheet) -> None:
        """Name the cell that makes text of a column that is mostly something else."""
        sample = [cell for cell in cells[:50] if not is_missing(cell)]
        fits = {way: sum(way.read_one(cell) is not None for cell in sample) for way in self.ways}
        way = max(fits, key=fits.__getitem__)
        if self._first is None and fits[way] * 2 < max(len(sample), 1):
            if sample and all(date_in(cell, not self._day_first) for cell in sample):
                odd = next((e for e in sample if not date_in(e, bool(self._day_first))), "")
                if advice := other_order_advice(odd, self._day_first):
                    self._why_text = f"{quoted(odd)} is not a date. {advice.removesuffix('.')}"
            return
        line, cell = next(
            (line, cell)
            for line, cell in zip(lines, cells, strict=True)
            if way.read_one(cell) is None and not is_missing(cell)
        )
        is_identifier = cell.isdigit() and number_in(cell, ".")
        if not is_identifier:
            self._why_text = (
                f"{quoted(cell)} is not a {way.type} like the rest ({sheet.place(line)})"
            )
            if way.type == "date" and (advice := other_order_advice(cell, self._day_first)):
                self._why_text += f". {advice.removesuffix('.')}"

    def notes(self) -> list[str]:
        column = f"Column {quoted(self.name)}"
        if self.type == "text":
            return [f"{column} is text, because {self._why_text}."] if self._why_text else []
        notes = [f"{column} is in {symbol}." for symbol in self._currencies]
        if self._blanked:
            notes.append(f"{column}: read {counted(self._blanked, 'cell')} like n/a or - as empty.")
        if self.type == "number" and _DATE_NAME.search(self.name):
            notes.append(
                f"{column} holds numbers, such as {self._first}. "
                "If they are a spreadsheet's dates, give it the type date in Map Columns."
            )
        return notes

    def values(self, drafts: Sequence[Draft]) -> Cells:
        """Once the whole column has been seen, and its doubt is settled."""
        return Cells.joined(list(map(self._final, drafts)), is_text=self.type != "boolean")

    def codes(self, drafts: Sequence[Draft]) -> Cells:
        """The currency code beside each amount."""
        cells = (Cells.from_json(draft.written, draft.size).values for draft in drafts)
        return Cells([code_in(cell) for cell in chain.from_iterable(cells)])

    def _final(self, draft: Draft) -> Cells:
        way = None if self.type == "text" else self.ways[0]
        read: Cells | None = Cells.from_json(draft.values, draft.size)
        if draft.way != (way and WAYS.index(way)):
            cells = Cells.from_json(draft.written, draft.size).values
            read = way.read(Stretch(cells)) if way else _as_text(cells)
        assert read
        if way and way.type == "date" and self._is_future and b'"19' in read.json:
            read = _in_this_century(read, Cells.from_json(draft.written, draft.size).values)
        if self.type == "datetime" and read.json.count(b"T") < draft.size:
            return Cells([value and with_time(value) for value in read.values])
        return read


def settle(studies: list[ColumnStudy], comma_separated: bool, decimal_mark: str) -> None:
    """A column with two readings follows the columns that have only one, or else custom."""
    for study in studies:
        study.conclude()
    # The points in an account's number say nothing of how amounts are written.
    sure = (s for s in studies if len(s.ways) == 1 and not _CODE_HEADING.fullmatch(_words(s.name)))
    proven = {study.ways[0].setting for study in sure}
    proven |= set(decimal_mark)
    doubted = [s for s in studies if len(s.ways) == 2 and s.ways[0].type in s.doubts]
    doubts = [study.doubts[study.ways[0].type] for study in doubted]
    if proven.isdisjoint(NUMBERS) and any(_has_point(cell, comma_separated) for cell, _ in doubts):
        proven.add(".")
    for study, (cell, where) in zip(doubted, doubts, strict=True):
        ways = [way for way in study.ways if way.setting in proven]
        if not ways and study.type == "number" and comma_separated and "." in cell:
            ways = [
                NUMBERS["."]
            ]  # Programs that write decimal commas separate with something else.
        elif not ways and "," in proven and _DOTTED_DATE.match(cell):
            ways = [way for way in study.ways if way.setting is True]
        if len(ways) != 1:
            raise two_readings(cell, study.ways[0].type, where)
        study.ways = ways


def _has_point(cell: str, comma_separated: bool) -> bool:
    """Whether an amount's currency shows that decimals follow a point."""
    is_led = comma_separated and "," in cell and _LEADING_CURRENCY.match(cell)
    return has_thousands_comma(cell) or bool(is_led and number_in(cell, "."))
