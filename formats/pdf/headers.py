"""The header of a table that has no drawn cells: where it ends, and what each name spans."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from formats.pdf.blocks import Cell
from formats.pdf.columns import Columns, columns_of
from formats.pdf.lines import Line, Phrase, rules_between
from formats.pdf.page import Rule
from formats.pdf.rows import figure_columns
from formats.tables.locales import currency_codes

_MOST_LINES = 10
_MONEY = re.compile(r"\d{3}[.,]\d\d\)?$")
# Names that say which of several things a column is, and leave what it is to the name above.
_KIN = [
    re.compile(each, re.IGNORECASE)
    for each in (
        r"local|base|\w+ (ccy|currency)",
        r"gross|net",
        r"debit|credit|dr|cr|in|out",
        r"bid|mid|ask|offer",
        r"long|short",
        r"issued|redeemed|subscriptions|redemptions",
        r"buys?|sells?|bought|sold|purchases|sales",
        r"opening|closing|start|end|from|to",
        r"current|previous|prior|(this|last) (day|week|month|quarter|year)",
        r"reali[sz]ed|unreali[sz]ed",
        r"high|low|min|max",
        r"actual|budget",
        r"daily|[wmqyi]td|\d+ ?(d|m|y|days?|months?|years?)",
        r"(19|20)\d\d|q[1-4]",
    )
]


def header_length(lines: list[Line], across: Sequence[Rule]) -> int:
    """In lines."""
    amounts = (n for n, line in enumerate(lines) if _is_row(line, lines[n + 1 :], n))
    first_row = next(amounts, None)
    left, right = min(line.left for line in lines), max(line.right for line in lines)
    ruled = [
        index
        for index, pair in enumerate(pairwise(lines[: _MOST_LINES + 1]), 1)
        if sum(rule.stop - rule.start for rule in rules_between(*pair, across))
        > 0.9 * (right - left)
    ]
    if first_row is None:
        return ruled[0] if ruled and ruled[0] < len(lines) / 2 else 1
    columns = columns_of(lines[first_row:])
    figures = figure_columns(lines[first_row:], columns)
    named = [
        index
        for index, line in enumerate(lines[: min(first_row, _MOST_LINES)], 1)
        if any(columns.place(each) in figures and _is_name(each) for each in line.phrases)
    ]
    if not named:
        return 0
    for index in ruled:  # A first row may have words where the others have figures.
        above, below = (
            {columns.place(each) for each in lines[n].phrases} for n in (index - 1, index)
        )
        is_whole = len(above) >= len(columns) - 1 and len(below) == len(columns)
        has_digits = any(map(str.isdigit, lines[index].phrases[-1].text))
        if (
            index < first_row
            and is_whole
            and has_digits
            and 0 not in above
            and index + 1 not in ruled
        ):
            return index
    closing = [index for index in ruled if named[-1] <= index <= min(first_row, named[-1] + 2)]
    return closing[0] if closing else named[-1]


def _is_name(phrase: Phrase) -> bool:
    return phrase.is_figure or not phrase.is_value


def _is_row(line: Line, rest: list[Line], index: int) -> bool:
    """Columns may be named 1, 2, 3, or by ranges."""
    if index and len(line.phrases) == 1 and _MONEY.search(line.phrases[0].text):
        return line.phrases[0].is_amount  # Its label wraps above and below it.
    amounts = [phrase.text for phrase in line.phrases[1:] if phrase.is_amount]
    counts = len(amounts) > 3 and amounts == [str(n + 1) for n in range(len(amounts))]
    return bool(amounts) and not (counts and rest and index < 3)


def add_empty_columns(header: list[Line], columns: Columns) -> None:
    """A name over nothing has a column of its own, unless a column beside it lacks a name."""
    for line in reversed(header[-2:]):
        for phrase in line.phrases:
            found = columns.under(phrase.left, phrase.right)
            if found or (line is not header[-1] and 0 < found.start < len(columns)):
                continue
            names = [each for other in header for each in other.phrases]
            spans = [columns.under(each.left, each.right) for each in names]
            named = {span.start for span in spans if len(span) == 1}
            beside = [n for n in (found.start - 1, found.start) if 0 <= n < len(columns)]
            bare = [n for n in beside if n not in named and n]
            if not bare:
                columns.add(phrase.left, phrase.right)
            elif bare[-1] == found.start:
                columns.add(phrase.left, columns.rights[found.start])
            else:
                columns.add(columns.lefts[bare[0]], phrase.right)
    for phrase in header[-1].phrases if header else ():
        columns.add(phrase.left, phrase.right)


def header_cells(header: list[Line], columns: Columns, across: Sequence[Rule]) -> list[Cell]:
    """Lines of one name are joined. A name over several columns has a row above theirs."""
    stacks: list[tuple[range, int, list[Phrase]]] = []  # With its row.
    lowest: dict[int, int] = {}  # The last stack in each column.
    for index, line in enumerate(header):
        rules = rules_between(line, header[index + 1], across) if line is not header[-1] else None
        spans = _spans(line, columns, rules)
        if line is not header[-1]:
            spans = _with_groups(spans, line, header[index + 1], columns)
        for phrase, span in zip(line.phrases, spans, strict=True):
            above = [stacks[lowest[column]] for column in span if column in lowest]
            if above and above[0][0] == span:
                above[0][2].append(phrase)
                continue
            stacks.append((span, max((row + 1 for _, row, _ in above), default=0), [phrase]))
            lowest |= dict.fromkeys(span, len(stacks) - 1)
    last = max((row for _, row, _ in stacks), default=0)
    cells = []
    for number, (span, row, phrases) in enumerate(stacks):
        row = last if len(span) == 1 and lowest[span.start] == number else row
        cells.append(Cell((row, span.start, row, span[-1]), phrases))
    return cells


def _spans(line: Line, columns: Columns, rules: Sequence[Rule] | None) -> list[range]:
    """`rules` are those under the line, or None if it is the header's last."""
    spans = []
    for phrase in line.phrases:
        nearest = columns.nearest(phrase.left, phrase.right)
        spans.append(columns.under(phrase.left, phrase.right) or range(nearest, nearest + 1))
    if rules is None:
        return spans
    for index, phrase in enumerate(line.phrases):
        low = spans[index - 1].stop if index else min(1, spans[0].start)
        high = spans[index + 1].start if index + 1 < len(spans) else len(columns)
        wider = _underlined(phrase, line, columns, rules) or _centred(
            phrase, spans[index], range(low, high), columns
        )
        if low <= wider.start and wider.stop <= high:
            spans[index] = wider
    return spans


def _with_groups(spans: list[range], line: Line, below: Line, columns: Columns) -> list[range]:
    """A group's name that is set flush with one of its columns looks like that column's own."""
    own = {columns.place(each): each.text for each in below.phrases}
    # A word in lower case or in brackets is the rest of the name above it.
    names = {n: text for n, text in own.items() if text[0].isupper() or text[0].isdigit()}
    groups = _kindred({column: name for column, name in names.items() if column})
    if spans[0].start == 0 and 0 not in own:
        # A column's own name is on the upper line, so one on the lower line alone is a group's.
        ends = [*(span.start for span in spans[1:]), len(columns)]
        runs = (range(span.start, end) for span, end in zip(spans, ends, strict=True))
        flush = [
            abs(e.left - columns.lefts[s.start]) < 1
            for e, s in zip(line.phrases, spans, strict=True)
        ]
        groups += [
            r for r, ok in zip(runs, flush, strict=True) if ok and all(n in names for n in r)
        ]
    spans = list(spans)
    for group in filter(None, groups):
        left = columns.rights[group.start - 1] if group.start else 0
        over = [
            index
            for index, (phrase, span) in enumerate(zip(line.phrases, spans, strict=True))
            if set(span) & set(group) or left < phrase.left < columns.rights[group[-1]]
        ]
        if (
            len(over) == 1
            and len(spans[over[0]]) < len(group)
            and line.phrases[over[0]].left > left
        ):
            spans[over[0]] = group
    return spans


def _kindred(names: dict[int, str]) -> list[range]:
    """Runs of columns whose names come again in another run, or are of one kind."""
    counts = Counter(names.values())

    def kind(name: str) -> object:
        if counts[name] > 1:
            return "repeated"
        return name in currency_codes() or next((k for k in _KIN if k.fullmatch(name)), None)

    runs: list[list[int]] = []
    for column, name in names.items():
        last = [names[each] for each in runs[-1]] if runs and runs[-1][-1] == column - 1 else []
        if last and name not in last and kind(name) and kind(name) == kind(last[0]):
            runs[-1].append(column)
        else:
            runs.append([column])
    return [range(run[0], run[-1] + 1) for run in runs if len(run) > 1]


def _underlined(phrase: Phrase, line: Line, columns: Columns, rules: Sequence[Rule]) -> range:
    for _, start, stop in rules:
        if [each for each in line.phrases if start < each.x < stop] == [phrase]:
            found = columns.under(start + 2, stop - 2)
            if len(found) < len(columns):
                return found
    return range(0)


def _centred(phrase: Phrase, span: range, room: range, columns: Columns) -> range:
    """The most columns over whose middle it stands, unless it lines up with one of them."""
    size = phrase.words[0].size
    left, right = columns.lefts[span.start], columns.rights[span[-1]]
    lines_up = min(abs(phrase.left - left), abs(phrase.right - right)) < 1
    if len(span) == 1 and (lines_up or (abs(phrase.x - (left + right) / 2) < 2 and len(room) < 3)):
        return span
    choices = [
        range(first, last + 1)
        for first in range(max(room.start, span.start - 6), span.start + 1)
        for last in range(span[-1], min(room.stop, span.stop + 6))
        if abs((columns.lefts[first] + columns.rights[last]) / 2 - phrase.x) < 1.2 * size
    ]
    return max(choices, key=len, default=span)
