"""Text whose columns are lined up with spaces. A header's names say how many there are."""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from common.iterables import batched
from formats.tables.grid import BATCH_ROWS, Batch, Sheet, Source, Span, check_size

WIDEST_HEADER = 2000
_LINES_JUDGED = 120
_LINES_MEASURED = 500
_LINE_END = re.compile(r"\r\n?|\n")
_PIECE = re.compile(r"\S++(?: \S++)*+")
_WORD = re.compile(r"\S+")
_RULE = re.compile(r"[ +]*+[-=_─═]{2}[-=_─═+ ]*+")
_FIGURE = re.compile(
    r"(?!(?:19|20)\d\d\Z)(?:[A-Z]{3} )?[-+($€£¥ ]{0,4}\d[\d.,' /:-]*+[)%€]?(?: ?[A-Z]{2,3})?"
    r"|\d\d?[- ]?[A-Za-z]{3}[- ]?\d{2,4}"
)
_AMOUNT_THEN_WORDS = re.compile(r"[-(]?\d[\d.,']*[.,]\d\d[-)]?(?= [^\W\d])")
_DAY = re.compile(r"\d{1,4}([-./ ])\w{1,3}\1\d{2,4}(?<! \d{3})(?<!\.\d{3})")
_PAGE_NUMBER = re.compile(r"\b(?:page|seite|pagina|página)[ :.]{0,9}\d+", re.IGNORECASE)
_SENTENCE_END = re.compile(r" [a-z]{4,}[.!?](?: |$)")
_SEPARATOR = re.compile(r"[;|\t]|(?<!\d),|,(?!\d)")
_TIGHT_SEPARATOR = re.compile(r"[;|\t]|(?<!\d),\S|,[^\d\s]")

_Extent = tuple[int, int]


class _Line(NamedTuple):
    text: str
    pieces: list[_Extent]  # What two spaces or more set apart.
    figures: list[_Extent]
    is_rule: bool

    @property
    def is_label(self) -> bool:
        return any(self.text[end - 1] == ":" for _, end in self.pieces[:1])

    @property
    def is_data(self) -> bool:
        return len(self.pieces) > 1 and bool(self.figures) and not self.is_label

    @property
    def is_words(self) -> bool:
        return len(self.pieces) > 1 and not self.figures and not self.is_label

    @property
    def dashes(self) -> list[_Extent]:
        """Of a rule that is drawn column by column."""
        runs = [run.span() for run in re.finditer(r"[^ +]+", self.text)] if self.is_rule else []
        return runs if len(runs) > 1 else []


_BLANK = _Line("", [], [], is_rule=False)


@dataclass
class _Table:
    names: list[_Extent]
    header: _Line
    is_ruled: bool  # The names' extents are those of whole columns.
    body: list[_Line] = field(default_factory=list)


def _line(text: str) -> _Line:
    text = text.replace("\f", "").replace("\x1a", "").rstrip()
    if _RULE.fullmatch(text):
        return _Line(text, [], [], is_rule=True)
    pieces = [piece.span() for piece in _PIECE.finditer(text)]
    found = (_FIGURE.fullmatch(text, *p) or _AMOUNT_THEN_WORDS.match(text, *p) for p in pieces)
    return _Line(text, pieces, [each.span() for each in found if each], is_rule=False)


def is_fixed_width(head: str) -> bool:
    texts = _LINE_END.split(head[:30_000], _LINES_JUDGED)[:_LINES_JUDGED]
    if not any("  " in text or _RULE.fullmatch(text) for text in texts):
        return False
    lines = list(map(_line, texts))
    tables = _tables(lines)
    at = next((at for at, table in enumerate(tables) if table), None)
    if at is None or not (table := tables[at]):
        return False
    below = [line for line in lines[at + 1 :] if line.pieces]
    separated = sum(bool(_SEPARATOR.search(line.text)) for line in below)
    if "\t" in table.header.text or (
        2 * separated >= len(below)
        and (
            _SEPARATOR.search(table.header.text)
            or any(_TIGHT_SEPARATOR.search(line.text) for line in lines[:at])
        )
    ):
        return False
    if table.is_ruled:
        return True
    cuts = _cuts(table)
    fitting = sum(_fits(line, cuts) for line in table.body)
    # A title may hold two spaces, and so may the cells of a CSV file under it.
    has_csv = sum(bool(_TIGHT_SEPARATOR.search(line.text)) for line in below) > fitting
    return 2 * fitting > len(table.body) and not has_csv


def _fits(line: _Line, cuts: list[int]) -> bool:
    return sum(map(bool, _cells(line, cuts))) > 1 and not any(
        line.text[cut : cut + 1].strip() for cut in cuts
    )


def fixed_width_source(text: str) -> Source:
    lines = list(map(_line, _LINE_END.split(text)))
    merged: list[Span] = []
    rows, cells = [], 0
    for number, row in _rows(lines, merged):
        cells += len(row)
        check_size(len(row))
        check_size(1, cells)
        rows.append((number, row))

    def batches() -> Iterator[Batch]:
        for some in batched(rows, BATCH_ROWS):
            yield Batch.of([number for number, _ in some], [row for _, row in some])

    sheet = Sheet("", batches, merged=merged, unended=lambda: len(lines))
    return Source([sheet], ["The columns are lined up with spaces."])


def _rows(lines: list[_Line], merged: list[Span]) -> Iterator[tuple[int, list[str]]]:
    """Rules, and a page's title when it comes again, are left out."""
    tables = _tables(lines)
    cuts_of = {key: _cuts(t) for key, t in {id(t): t for t in tables if t}.items()}
    cuts: list[int] = []
    page_titles = set()
    for at, line in enumerate(lines):
        if not line.pieces:
            continue
        if _PAGE_NUMBER.search(line.text):
            title = " ".join(_PAGE_NUMBER.sub("", line.text).split())
            if title in page_titles:
                continue
            page_titles |= set() if cuts else {title}
        below = tables[at + 1] if at + 1 < len(lines) else None
        if table := tables[at]:
            cuts = cuts_of[id(table)]
        elif below and not (line.is_data or line.is_label) and line.pieces[-1][0]:
            yield at + 1, _upper_names(line, cuts_of[id(below)], at + 1, merged)
            continue
        is_apart = not cuts or (line.is_label and not line.figures)
        yield at + 1, [line.text[a:b] for a, b in line.pieces] if is_apart else _cells(line, cuts)


def _upper_names(line: _Line, cuts: list[int], number: int, merged: list[Span]) -> list[str]:
    """The line above a header, where a name may stand over several columns."""
    spans = [(bisect(cuts, start), bisect(cuts, end - 1)) for start, end in line.pieces]
    texts = [line.text[start:end] for start, end in line.pieces]
    if any(right >= left for (_, right), (left, _) in pairwise(spans)):
        return texts
    row = [""] * (len(cuts) + 1)
    for (left, right), text in zip(spans, texts, strict=True):
        row[left] = text.strip("-= ")
        merged += [(number, left, number, right)] if right > left else []
    return row


def _tables(lines: list[_Line]) -> list[_Table | None]:
    """For each line that is a header, its table. A header that comes again has the same one."""
    found: list[_Table | None] = []
    known: dict[str, _Table] = {}
    table = None
    for at, line in enumerate(lines):
        new = known.get(line.text) or _table_at(lines, at, table)
        if new:
            table = known[line.text] = new
        elif table and (line.is_data or line.is_words):
            table.body.append(line)
        found.append(new)
    return found if table else [_headless(lines), *found[1:]]


def _headless(lines: list[_Line]) -> _Table | None:
    """Rows from the first line on, for which a setting gives the names."""
    body = [line for line in lines if line.pieces]
    if len(body) < 3 or not all(line.is_data and len(line.text) <= WIDEST_HEADER for line in body):
        return None
    names = _union(list({piece for line in body for piece in line.pieces}))
    return _Table(names, body[0], is_ruled=True, body=body) if len(names) > 1 else None


def _table_at(lines: list[_Line], at: int, current: _Table | None) -> _Table | None:
    line, above, below = lines[at], lines[at - 1] if at else _BLANK, lines[at + 1 : at + 7]
    if not line.pieces or not below or len(line.text) > WIDEST_HEADER or line.is_label:
        return None
    if (current and above.is_data) or _SENTENCE_END.search(line.text):
        return None
    dashes = below[0].dashes
    # Under a table's last row, a rule comes before the total.
    is_row = bool(line.figures) if current else len(line.figures) == len(line.pieces)
    if (
        dashes
        and not is_row
        and dashes[0][0] <= line.pieces[0][1]
        and len(dashes) >= len(line.pieces)
    ):
        return _Table(dashes, line, is_ruled=True)
    first = next((each for each in below if len(each.pieces) > 1), _BLANK)
    if not current and _names_days(line, first):
        return _Table(line.pieces, line, is_ruled=False)
    if not line.is_words or (current and _lines_up(line, current.header)):
        return None
    if not (_names_figures(line, first) or (not current and _heads_words(line, below[:2]))):
        return None
    is_fuller = above.is_words and len(above.pieces) > len(line.pieces)
    return _Table(_union(line.pieces + above.pieces) if is_fuller else line.pieces, line, False)


def _names_figures(line: _Line, first: _Line) -> bool:
    last = max((start for start, _ in first.figures), default=0)
    reaches = len(line.pieces) >= len(first.pieces) or line.pieces[-1][1] > last
    return first.is_data and reaches


def _names_days(line: _Line, first: _Line) -> bool:
    """A column for each date."""
    days = [piece for piece in line.pieces[1:] if _DAY.fullmatch(line.text, *piece)]
    has_days = any(_DAY.fullmatch(first.text, *piece) for piece in first.figures)
    return len(days) > 1 and days == line.figures and first.is_data and not has_days


def _heads_words(line: _Line, below: list[_Line]) -> bool:
    starts = [[start for start, _ in each.pieces] for each in (line, *below)]
    return len(starts) > 2 and len(starts[0]) > 2 and starts.count(starts[0]) == len(starts)


def _lines_up(line: _Line, header: _Line) -> bool:
    starts, ends = map(set, zip(*header.pieces, strict=True))
    return all(start in starts or end in ends for start, end in line.pieces)


def _union(extents: list[_Extent]) -> list[_Extent]:
    joined: list[_Extent] = []
    for start, end in sorted(extents):
        if joined and start <= joined[-1][1]:
            start, end = joined[-1][0], max(end, joined.pop()[1])
        joined.append((start, end))
    return joined


def _cuts(table: _Table) -> list[int]:
    """Between each two names, the place that the fewest rows write on."""
    body = [line for line in table.body if line.is_data] or table.body
    body = body[:: len(body) // _LINES_MEASURED + 1]
    inked = _covered([extent for line in body for extent in _solids(line)])
    spanned = _covered([piece for line in body for piece in line.pieces])
    names = table.names if table.is_ruled else list(_split_names(table, body, inked, spanned))
    start = names[0][0]
    has_own = any(spanned[at] for at in range(*names[0]))
    if has_own and spanned[0] and not all(spanned[at] for at in range(start)):
        names = [(0, 1), *names]  # Row labels, under no name.
    return [
        min(range(end, following), key=lambda at: (inked[at], spanned[at], -at), default=end)
        for (_, end), (following, _) in pairwise(_with_signs(names, body))
    ]


def _with_signs(names: list[_Extent], body: list[_Line]) -> Iterator[_Extent]:
    """A column's minus signs or brackets may stand apart from its figures, left of its name."""
    apart = [
        (before, sign, line.text[sign[0]] == "-" and before in line.figures)
        for line in body
        for before, sign, after in zip(line.pieces, line.pieces[1:], line.pieces[2:], strict=False)
        if line.text[slice(*sign)] in ("-", "(") and after in line.figures
    ]
    yield from names[:1]
    for left, (start, end) in pairwise(names):
        # If the column to the left has nothing else, a dash is its nil.
        own = [
            (at, may_trail)
            for before, (at, _), may_trail in apart
            if left[1] < at < start and before[1] > left[0]
        ]
        if any(may_trail for _, may_trail in own):
            yield min(own)[0], max(own)[0] + 1  # It could be of either, so it is of neither.
        elif own:
            start = min(own)[0]
        yield start, end


def _solids(line: _Line) -> Iterator[_Extent]:
    """What no column's edge runs through: words, and figures with any spaces in them."""
    figures = set(line.figures)
    for piece in line.pieces:
        text = line.text[slice(*piece)]
        if piece in figures and re.fullmatch(r"\D*\d{1,3}(?: \d{3})+(?:[.,]\d+)?\D*", text):
            yield piece
        else:
            yield from (word.span() for word in _WORD.finditer(line.text, *piece))


def _covered(extents: Sequence[_Extent]) -> Counter[int]:
    return Counter(at for start, end in extents for at in range(start, min(end, WIDEST_HEADER)))


def _split_names(
    table: _Table, body: list[_Line], inked: Counter[int], spanned: Counter[int]
) -> Iterator[_Extent]:
    """One space parts two names if it runs down the table, with values on both sides."""
    text = table.header.text
    for start, end in table.names:
        for at in [x for x in range(start + 1, end) if text[x : x + 1] == " "]:
            if inked[at] or not any(inked[x] for x in range(at, end)):
                continue
            ends_figure = all(line.text[at - 1 : at] in "0123456789 " for line in body)
            if any(inked[x] for x in range(start, at)) and (
                not spanned[at] or (ends_figure and inked[at - 1])
            ):
                yield start, at
                start = at + 1
        yield start, end


def _cells(line: _Line, cuts: list[int]) -> list[str]:
    """A figure that is too wide runs out to the left, and words to the right."""
    cells: list[list[str]] = [[] for _ in range(len(cuts) + 1)]
    for piece in line.pieces:
        for start, end in _parts(line, piece, cuts):
            is_figure = _FIGURE.fullmatch(line.text, start, end)
            cells[bisect(cuts, end - 2 if is_figure and end - start > 1 else start)].append(
                line.text[start:end]
            )
    return ["  ".join(parts) for parts in cells]


def _is_tight_row(text: str, crossed: list[int], cuts: list[int]) -> bool:
    return crossed == cuts and any(map(_FIGURE.fullmatch, text.split()))


def _parts(line: _Line, piece: _Extent, cuts: list[int]) -> list[_Extent]:
    """Values may be one space apart, but a sentence that runs across the columns stays whole."""
    (start, end), text = piece, line.text
    crossed = cuts[bisect(cuts, start) : bisect(cuts, end - 1)]
    if not crossed or (len(line.pieces) == 1 and not _is_tight_row(text, crossed, cuts)):
        return [piece]
    if all(text[cut] == " " for cut in crossed):
        return [(before + 1, after) for before, after in pairwise([start - 1, *crossed, end])]
    last = text.rfind(" ", start, end)
    if line.is_data and last >= crossed[-1] and _FIGURE.fullmatch(text, last + 1, end):
        return [piece] if piece in line.figures else [(start, last), (last + 1, end)]
    return [piece]
