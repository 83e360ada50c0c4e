"""Finds the table on a sheet: its header, its rows, and what stands above and below them."""

import re
from collections.abc import Iterator, Sequence

from core.deadline import Deadline
from core.errors import InvalidInput
from files.formats.columns import Cells
from files.formats.grid import Batch, Sheet, check_size
from files.formats.header import filled, header_index, is_units, only_words, types
from files.formats.numbers import STORED
from files.formats.options import MOST_FOOTER_ROWS, ReadOptions
from files.formats.values import quoted

TOP_ROWS = 60
_TOTAL = re.compile(r"(grand |sub-?)?totals?:?|sum:?|summe:?|gesamt:?", re.IGNORECASE)
_FOOTNOTE = re.compile(
    r"[*©(\x1a]|# |```|--|(source|notes?|disclaimer):"
    r"|(generated|printed|exported|end of|page \d)\b",
    re.IGNORECASE,
)


def folded(name: str) -> str:
    return " ".join(name.casefold().split())


def _unique(names: Sequence[str]) -> list[str]:
    taken: dict[str, str] = {}
    for position, given in enumerate(names, 1):
        name, copy = given or f"Column {position}", 1
        while folded(name) in taken:
            copy += 1
            name = f"{given or f'Column {position}'} {copy}"
        taken[folded(name)] = name
    return list(taken.values())


class Layout:
    def __init__(self, sheet: Sheet, options: ReadOptions, deadline: Deadline) -> None:
        self.sheet, self._options, self._deadline = sheet, options, deadline
        self._notes: dict[int, str] = {}
        self._header: list[str] = []
        self._last_line_above = 0
        self.given_names = list(options.headers or sheet.keys or ())
        top = self._top()
        if top.rows and sheet.keys is None and (options.header_row or not options.headers):
            self._find_header(top)
        width = len(self.given_names)
        if self._header and not options.headers:
            width = max(width, len(self._header))
        check_size(width)
        self.given_names = [" ".join(name.replace(STORED, "").split()) for name in self.given_names]
        self.names = _unique(self.given_names + [""] * (width - len(self.given_names)))

    @property
    def notes(self) -> list[str]:
        return [self._notes[line] for line in sorted(self._notes)]

    def _pass_over(self, batch: Batch, why: str) -> None:
        for line, row in zip(*batch, strict=True):
            shown = quoted(", ".join(filled(row)))
            self._notes[line] = f"{self.sheet.place(line)} was passed over as {why}: {shown}."

    def _filled_batches(self) -> Iterator[Batch]:
        for batch in self.sheet.batches():
            self._deadline.check()
            all_filled = all(map(str.strip, map("".join, batch.rows)))
            yield batch if all_filled else batch.only(filled)

    def _top(self) -> Batch:
        top, header_row = Batch([], []), self._options.header_row
        for batch in self._filled_batches():
            top = top.plus(batch)
            above = sum(line < (header_row or 0) for line in top.lines)
            top = top.part(max(0, above - TOP_ROWS), above + TOP_ROWS)
            if len(top.rows) == min(above, TOP_ROWS) + TOP_ROWS:
                break
        return top

    def _find_header(self, top: Batch) -> None:
        wanted = self._options.header_row
        if wanted and wanted not in top.lines:
            raise InvalidInput(
                f"{self.sheet.place(wanted)} is empty. Set Header row to the row of column names.",
                field="header_row",
            )
        index = top.lines.index(wanted) if wanted else header_index(top, self.sheet)
        self._pass_over(top.part(0, index), "a title")
        self._header, self._last_line_above = top.rows[index], top.lines[index]
        self.given_names = self.given_names or self._header
        if index + 1 == len(top.rows):
            return
        first = top.rows[index + 1]
        has_values_below = not all(map(only_words, top.rows[index + 2 : index + 5]))
        if has_values_below and is_units(first):
            self._pass_over(top.part(index + 1, index + 2), "units")
            self._last_line_above = top.lines[index + 1]

    def batches(self) -> Iterator[tuple[Sequence[int], list[Cells]]]:
        """The table's row numbers and columns, a stretch at a time."""
        if not self.names:
            return
        held = Batch([], [])  # Rows that may turn out to be the foot.
        for batch in self._filled_batches():
            if batch.rows and batch.lines[0] <= self._last_line_above:
                batch = batch.part(sum(line <= self._last_line_above for line in batch.lines))
            if len(batch.rows) >= MOST_FOOTER_ROWS:
                yield from self._columns(held)
                held = batch
            else:
                held = held.plus(batch)
                if len(held.rows) > 3 * MOST_FOOTER_ROWS:
                    yield from self._columns(held.part(0, -MOST_FOOTER_ROWS))
                    held = held.part(-MOST_FOOTER_ROWS)
        end = self._end_of(held)
        self._pass_over(held.part(end), "a footer")
        yield from self._columns(held.part(0, end))

    def _end_of(self, last: Batch) -> int:
        end = len(last.rows)
        if self._options.skip_footer is not None or self.sheet.keys is not None:
            return max(0, end - (self._options.skip_footer or 0))
        # Footnotes are lone cells of words, from the first one that a gap or its wording marks.
        lone = end
        while lone > 1 and self._is_lone_text(last.rows[lone - 1]):
            lone -= 1
        if lone > 1 and self._is_total(last.part(lone - 2, lone)):
            return lone - 1
        if len(filled(last.rows[lone - 1] if lone else [])) < 2:
            return end
        for index in range(lone, end):
            words = filled(last.rows[index])[0]
            after_gap = last.lines[index] > last.lines[index - 1] + 1
            if _FOOTNOTE.match(words) or (after_gap and len(words.split()) > 3):
                return index
        return end

    @staticmethod
    def _is_lone_text(row: Cells) -> bool:
        return len(filled(row)) == 1 and only_words(row)

    def _is_total(self, pair: Batch) -> bool:
        above, row = pair.rows
        label, *sums = filled(row)
        if not _TOTAL.fullmatch(label) or set(types(sums)) != {"number"}:
            return False
        if len(sums) + 1 < len(filled(above)) or pair.lines[1] > pair.lines[0] + 1:
            return True
        raise InvalidInput(
            f"{self.sheet.place(pair.lines[1])} could be a total, or a row named {quoted(label)}. "
            "Set Rows to skip at the foot: 0 keeps it.",
            field="skip_footer",
        )

    def _columns(self, batch: Batch) -> Iterator[tuple[Sequence[int], list[Cells]]]:
        header, width = self._header or self.given_names, len(self.names)
        if self.sheet.keys is None and (width > 1 or not self._header) and header in batch.rows:
            self._note_repeats(batch.only(header.__eq__))
            batch = batch.only(header.__ne__)
        if not batch.rows:
            return
        if set(map(len, batch.rows)) != {width}:
            batch = Batch(batch.lines, list(map(self._fitted, *batch)))
        yield batch.lines, [list(map(str.strip, cells)) for cells in zip(*batch.rows, strict=True)]

    def _note_repeats(self, repeats: Batch) -> None:
        first = f"{self.sheet.place(repeats.lines[0])} repeats the header."
        self._notes.setdefault(-1, f"{first} Every such row was passed over.")

    def _fitted(self, line: int, row: list[str]) -> list[str]:
        width = len(self.names)
        if extra := filled(row[width:]):
            raise InvalidInput(
                f"{self.sheet.place(line)} has more cells than the {width} in the header: "
                f"{quoted(extra[0])}. Put a value that holds the separator in quotes, or set "
                "Separator, Header row, Headers or Rows to skip at the foot."
            )
        if any(self.given_names[len(row) :]):
            first = f"{self.sheet.place(line)} has fewer cells than the header."
            self._notes.setdefault(0, f"{first} In every such row, the last columns are empty.")
        return row[:width] + [""] * (width - len(row))
