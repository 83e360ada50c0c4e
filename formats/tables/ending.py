"""Whether a text that stops within its last line was cut short there."""

import re
from collections.abc import Sequence

from formats.tables.grid import Texts

ROWS_KEPT = 30
FEWEST_ALIKE = 5
_PLACES = re.compile(r"[-(]?\d[\d.,' ]*([.,]\d{2,})[-)]?")
_STUB = re.compile(r"[-(]?\d[\d.,' ]*")


class EndingWatch:
    def __init__(self) -> None:
        self._line = self._first_short = 0
        self._tails: list[Texts] = []  # The last cells of each column.

    def see(self, last_line: int, columns: Sequence[Texts]) -> None:
        above = self._tails if len(self._tails) == len(columns) else [()] * len(columns)
        pairs = zip(above, columns, strict=True)
        self._tails = [[*old, *new[-ROWS_KEPT:]][-ROWS_KEPT:] for old, new in pairs]
        self._line = last_line

    def see_short(self, line: int) -> None:
        self._first_short = self._first_short or line

    def is_cut_at(self, line: int) -> bool:
        """The row there is the only one that lacks cells, or its last amount lacks decimals."""
        if line != self._line or not self._tails or len(self._tails[0]) < 2:
            return False
        *above, last = next((each for each in self._tails[::-1] if each[-1]), [""])
        return self._first_short == line or _lacks_places(last, above)


def _lacks_places(cell: str, above: Texts) -> bool:
    found = [_PLACES.fullmatch(each) for each in above if each]
    places = [each[1] if each else "" for each in found]
    # Only a fixed number of places leaves a zero at the end.
    is_fixed = len({(each[:1], len(each)) for each in places}) == 1 and any(
        each.endswith("0") for each in places
    )
    if len(places) < FEWEST_ALIKE or not is_fixed or cell == "0" or not _STUB.fullmatch(cell):
        return False
    return len(cell.partition(places[0][0])[2]) < len(places[0]) - 1
