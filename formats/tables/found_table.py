"""A table that was found on a sheet, perhaps as several blocks with the same header."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from common.errors import InvalidInput
from common.text import counted
from formats.tables.balances import Stated, bear_out, with_summary
from formats.tables.cursor import Line
from formats.tables.ending import EndingWatch
from formats.tables.grid import Sheet, Texts
from formats.tables.header import filled, only_words
from formats.tables.spill import SpillWatch
from formats.tables.totals import Totals, Verdict
from formats.tables.values import quoted

MOST_NOTES = 50
_CONTINUED = re.compile(r"\W*\b(continued|cont'?d?\.?|fortsetzung|suite)\W*$", re.IGNORECASE)


class Heading(NamedTuple):
    """What the table's rows stand under, after so many. Blocks side by side share their lines."""

    rows_before: int
    title: str
    sections: tuple[str, ...]


class Extent(NamedTuple):
    """Of a block: its lines, its columns and its title."""

    first: int
    last: int
    strip: slice
    title: str


@dataclass(eq=False)
class FoundTable:
    sheet: Sheet
    names: list[str]
    given_names: list[str]  # Without those that were made up for a column that has none.
    title: str = ""
    row_count: int = 0
    has_sections: bool = False  # Or blocks with different titles.
    # The first thing that is wrong with it, which matters only if it is the one to be read.
    fault: InvalidInput | None = None
    headings: list[Heading] = field(default_factory=list)
    blocks: list[Extent] = field(default_factory=list)
    totals: Totals = field(default_factory=Totals)
    spill: SpillWatch = field(default_factory=SpillWatch)
    ending: EndingWatch = field(default_factory=EndingWatch)
    # Of the totals that stand above their rows, to be made at the end.
    checks: list[Callable[[], None]] = field(default_factory=list)
    balances: list[Stated] = field(default_factory=list)
    _verdicts: list[Verdict] = field(default_factory=list)
    _notes: dict[object, str] = field(default_factory=dict)
    _agreed: list[Line] = field(default_factory=list)

    def refuse(self, message: str, setting: str = "") -> None:
        self.fault = self.fault or InvalidInput(message, field=setting)

    def note(self, kind: object, text: str) -> None:
        """Once for each kind."""
        if len(self._notes) <= MOST_NOTES:
            self._notes.setdefault(kind, text)

    def note_passed_over(self, line: Line, why: str) -> None:
        shown = quoted(", ".join(filled(line.cells)))
        self.note(
            line.number, f"{self.sheet.place(line.number)} was passed over as {why}: {shown}."
        )

    def note_margin(self, line: Line) -> None:
        place, shown = self.sheet.place(line.number), quoted(", ".join(line.cells))
        self.note("margin", f"{place}: labels to the right of the table were passed over: {shown}.")

    @property
    def notes(self) -> list[str]:
        if not self._agreed:
            return list(self._notes.values())
        last, more = self._agreed[-1], len(self._agreed) - 1
        also = f", as do {counted(more, 'other total')}" * bool(more)
        agreed = f"{self.sheet.place(last.number)} is a total that agrees with its rows{also}."
        return [agreed, *self._notes.values()]

    def note_total(self, line: Line, verdict: Verdict, must_agree: bool) -> None:
        self._verdicts.append(verdict)
        if verdict.adds_up:
            self._agreed.append(line)
            return
        self.note_passed_over(line, "a total, unchecked")
        for name, stated, found in verdict.wrong[:1] if must_agree else ():
            self.refuse(
                f"{self.sheet.place(line.number)} gives a total of {stated:,f} for {name}, but the "
                f"rows add up to {found:,f}. Ask the sender for the whole report. If it is not "
                "meant to be their sum, turn Check totals off.",
                "check_totals",
            )

    def is_confirmed(self, around: Iterable[Texts]) -> bool:
        """Whether totals or balances bear out every row. `around` has the lines beside it."""
        if any(each.wrong for each in self._verdicts):
            return False
        if self.totals.are_covered(self._verdicts):
            return True
        columns: dict[str, list[str]] = {}
        done = 0
        for _, stretch in self.totals.stretches():
            count = max(map(len, stretch.values()), default=0)
            for name in dict.fromkeys([*columns, *stretch]):
                columns.setdefault(name, [""] * done).extend(stretch.get(name, [""] * count))
            done += count
        stated = with_summary(self.balances, around, done)
        return done == self.row_count and bear_out(columns, stated)

    def doubt_total(self, line: Line, verdict: Verdict, must_agree: bool) -> None:
        """Its figures do not tell whether it is a total or a row."""
        if not must_agree:
            self.note_total(line, verdict, must_agree)
            return
        figures = "".join(
            f" It has {stated:,f} for {name}, and the rows add up to {found:,f}."
            for name, stated, found in verdict.wrong[:1]
        )
        name = filled(line.cells)[0]
        row = f"named {quoted(name)}" if only_words([name]) else "with no name"
        self.refuse(
            f"{self.sheet.place(line.number)} could be a total, or a row "
            f"{row}.{figures} Set Rows to skip at the foot: 0 keeps it. "
            "With Check totals off, it is left out.",
            "skip_footer",
        )

    def start_block(self, title: str) -> None:
        """Without a new title, as on a further page, its section goes on."""
        title = _CONTINUED.sub("", title)
        self.totals.end_group()
        if not self.headings or (title and title != self.headings[-1].title):
            self.has_sections |= bool(self.headings)
            self.headings.append(Heading(self.row_count, title, ()))

    def start_section(self, labels: Sequence[str]) -> None:
        """Labels under each other are levels, and fewer replace the lowest ones."""
        _, title, above = self.headings[-1]
        own = [_CONTINUED.sub("", label) for label in labels]
        self.totals.end_group()
        self.has_sections = True
        self.headings.append(
            Heading(self.row_count, title, (*above[: max(0, len(above) - len(own))], *own))
        )

    @cached_property
    def titles(self) -> list[str]:
        """Of its blocks, once the whole sheet has been read."""
        return list(dict.fromkeys(each.title for each in self.headings))

    def headings_of(self, rows: range) -> list[Heading]:
        """By their places in the table, from 0."""
        start = attrgetter("rows_before")
        return [self.headings[bisect_right(self.headings, row, key=start) - 1] for row in rows]

    def described(self, number: int) -> str:
        title = ", ".join(map(quoted, filter(None, self.titles[:3]))) or self.sheet.name
        names = ", ".join(filled(self.given_names)[:6])
        return f"{number}. {title + ' ' if title else ''}({names})"


def stated_in(names: Sequence[str], cells: Texts) -> Mapping[str, str]:
    return {name: cell.strip() for name, cell in zip(names, cells, strict=False) if cell.strip()}
