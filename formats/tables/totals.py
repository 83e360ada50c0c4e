"""Which rows are totals, and whether the rows above them bear them out."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Context, Decimal, localcontext
from itertools import accumulate, chain
from math import isqrt
from typing import NamedTuple

from formats.tables.grid import Spool, Texts
from formats.tables.locales import currency_codes
from formats.tables.values import number_in
from formats.tables.ways import NUMBERS, Stretch

_WORD = (
    r"(?:(?:grand[- ]?|sub[- ]?|sous[- ]?)?tota(?:l[set]?|al|ux)|t o t a l(?: s)?"
    r"|(?:zwischen|gesamt|end)?summe|gesamt(?:ergebnis|betrag|wert)?"
    r"|sum|summ?a|razem|celkem|[合小总總総][计計])"
)
_BARE = re.compile(rf"{_WORD}(?: g[ée]n[ée]rale?)?:?", re.IGNORECASE)
_NAMED = re.compile(
    rf"{_WORD}\b(?! return)(?: for| of|:| -)? ?(.*?):?|(.*?)(?: -)? (?!sum\b){_WORD}"
    r"(?: \(?(?-i:[A-Z]{3})\)?)?:?|all ((?:fund|account|portfolio|classe)s)",
    re.IGNORECASE,
)
# What a total is of, where no company would be named so.
_OF_ALL = re.compile(
    r"\(?\d+ \w+\)?|(?!.*\b(fund|etf|index|trust|inc|ltd|plc|llc|lp|corp)\b)"
    r"((net|gross|all|market) )?(portfolio|assets?|value|account|holdings?|amount|investments?"
    r"|positions?|securities|net|due|payable|transactions|movements|equities|bonds|cash"
    r"|income|liabilities|expenses|fees|debits|credits)\b.*",
    re.IGNORECASE,
)
NO_SUM = re.compile(
    r"%|\b(price|rate|yield|avg|average|mean|return|ratio|per|pct|percent\w*|duration|coupon|fx"
    r"|kurs|change|weight\w*|bps|days|spread)\b",
    re.IGNORECASE,
)
# Those of several accounts add up, and those of one account do not.
_LEVEL = re.compile(r"\b(balance|saldo|nav)\b", re.IGNORECASE)
# In lower case, a part of each of the words above.
SIGNS = ("tota", "sum", "gesamt", "razem", "celkem", "计", "計")
_ORNAMENTS = "*=<>#-_. "  # As in "*** TOTAL ***".
GROUPS_LOOKED_AT = 200
GROUPS_IN_DOUBT = 5  # A company named Total may be held by each of a thousand funds.
EXACT = Context(200)
_DIGIT = re.compile(r"\d")


class Label(NamedTuple):
    is_bare: bool  # Only the word, such as Total.
    of: str


def total_label(text: str) -> Label | None:
    text = text.strip(_ORNAMENTS)
    if _BARE.fullmatch(text):
        return Label(True, "")
    found = _NAMED.fullmatch(text)
    return Label(False, found[1] or found[2] or found[3] or "") if found else None


def names_a_whole(label: Label) -> bool:
    is_currency = label.of.strip("() ") in currency_codes()
    return label.is_bare or is_currency or bool(_OF_ALL.fullmatch(label.of))


@dataclass
class _Sum:
    total: Decimal = Decimal(0)
    count: int = 0
    least: Decimal = Decimal("Infinity")
    most: Decimal = Decimal("-Infinity")

    def plus(self, other: "_Sum") -> "_Sum":
        least, most = min(self.least, other.least), max(self.most, other.most)
        return _Sum(self.total + other.total, self.count + other.count, least, most)


# By column and decimal mark. None where a cell is no number.
_Sums = dict[tuple[str, str], _Sum | None]


def _added(one: _Sums, other: _Sums) -> _Sums:
    both = {
        key: a and b and a.plus(b)
        for key in one.keys() & other.keys()
        for a, b in [(one[key], other[key])]
    }
    return one | other | both


@dataclass
class Verdict:
    agreed: list[str] = field(default_factory=list)
    # The column, the figure that is stated, and that which its rows give.
    wrong: list[tuple[str, Decimal, Decimal]] = field(default_factory=list)
    rows: int = 0
    columns: int = 0  # That could be added up.
    digits: int = 0  # In the figures that agree, without zeros.
    groups: range = range(0)  # Those that it was checked against.
    is_partial: bool = False  # It has a figure under a column that could not be added up.

    @property
    def is_no_chance(self) -> bool:
        """As 1 + 1 = 2 might be."""
        return self.adds_up and self.rows > 1 and self.digits > 2

    @property
    def adds_up(self) -> bool:
        return bool(self.agreed) and not self.wrong


class Totals:
    """Rows wait in a spool, and are added up only if a total turns up."""

    def __init__(self) -> None:
        self._spool, self._last = Spool(), 0
        self._is_open = False  # Whether the last group has rows.
        self._groups: list[_Sums] = []
        self._all: _Sums = {}

    def add(self, columns: Mapping[str, Texts]) -> None:
        self._spool.add(self._last, {name: "\x1f".join(cells) for name, cells in columns.items()})
        self._is_open = True

    def end_group(self) -> int:
        """At a section or a total, which may be of any number of whole groups. Gives the next."""
        self._last, self._is_open = self._last + self._is_open, False
        return self._last

    def check(self, stated: Mapping[str, str], is_certain: bool) -> Verdict:
        """`stated` has a total's figures, by column. Gives the best that any stretch above does."""
        with localcontext(EXACT):
            self._add_up()
            count = GROUPS_LOOKED_AT if is_certain else GROUPS_IN_DOUBT
            stretches = accumulate(self._groups[: -count - 1 : -1], _added)
            end = len(self._groups)
            spans = [range(start, end) for start in reversed(range(max(end - count, 0), end))]
            each = chain(zip(spans, stretches, strict=True), [(range(end), self._all)])
            return _best(stated, each, is_certain)

    def check_below(self, stated: Mapping[str, str], group: int) -> Verdict | None:
        """For a total that stands above that group, if there is one."""
        with localcontext(EXACT):
            self._add_up()
            if not (groups := self._groups[group : group + GROUPS_LOOKED_AT]):
                return None
            whole = [(range(len(self._groups)), self._all)] * (len(groups) == GROUPS_LOOKED_AT)
            spans = (range(group, group + count + 1) for count in range(len(groups)))
            stretches = zip(spans, accumulate(groups, _added), strict=True)
            return _best(stated, chain(stretches, whole), True)

    def stretches(self) -> Iterator[tuple[int, dict[str, list[str]]]]:
        """All rows in order, by column, each stretch with its group."""
        for group in range(self.end_group()):
            for columns in self._spool.items(group):
                yield group, {name: text.split("\x1f") for name, text in columns.items()}

    def are_covered(self, verdicts: Iterable[Verdict]) -> bool:
        """Whether each row has a figure in a sum that agreed. Shares of 100 prove little."""
        summed: dict[int, set[str]] = defaultdict(set)
        for verdict in verdicts:
            for group in () if verdict.is_partial else verdict.groups:
                summed[group].update(name for name in verdict.agreed if not NO_SUM.search(name))
        for group, columns in self.stretches():
            for row in zip(*columns.values(), strict=True):
                own = {name for name, cell in zip(columns, row, strict=True) if _DIGIT.search(cell)}
                if not own & summed[group]:
                    return False
        return any(summed.values())

    def _add_up(self) -> None:
        for group in range(len(self._groups), self.end_group()):
            self._groups.append(self._sums_of(group))
            self._all = _added(self._all, self._groups[-1])

    def _sums_of(self, group: int) -> _Sums:
        sums: _Sums = {}
        for columns in self._spool.items(group):
            stretches = {name: Stretch(text.split("\x1f")) for name, text in columns.items()}
            own = {(name, mark): _sum(stretches[name], mark) for name in columns for mark in ".,"}
            sums = _added(sums, own)
        return sums


def _best(
    stated: Mapping[str, str], stretches: Iterable[tuple[range, _Sums]], is_certain: bool
) -> Verdict:
    verdicts = []
    for groups, sums in stretches:
        both = [_verdict(stated, sums, mark, is_certain) for mark in ".,"]
        # The wrong decimal mark reads the whole numbers only, and would miss a wrong amount.
        verdicts.append(max(both, key=lambda each: (each.columns, each.adds_up)))
        if verdicts[-1].adds_up:
            verdicts[-1].groups = groups
            return verdicts[-1]
    return min(verdicts, key=_distance)


def _distance(verdict: Verdict) -> tuple[bool, Decimal]:
    """A stretch that could not be added up comes last."""
    gaps = (abs(stated - found) / (abs(stated) + 1) for _, stated, found in verdict.wrong)
    return not verdict.rows, sum(gaps, Decimal(0))


def _sum(cells: Stretch, mark: str) -> _Sum | None:
    if (read := NUMBERS[mark].read(cells)) is None:
        return None
    numbers = list(map(Decimal, filter(None, read.values)))
    return (
        _Sum(sum(numbers, Decimal(0)), len(numbers), min(numbers), max(numbers))
        if numbers
        else _Sum()
    )


def _last_place(number: Decimal) -> Decimal:
    return Decimal(1).scaleb(int(number.as_tuple().exponent))


def _verdict(stated: Mapping[str, str], sums: _Sums, mark: str, is_certain: bool) -> Verdict:
    verdict, between = Verdict(), list[tuple[str, Decimal, Decimal]]()
    figures = {name: text for name, cell in stated.items() if (text := number_in(cell, mark))}
    for name, text in figures.items():
        if not (found := sums.get((name, mark))) or not found.count:
            verdict.is_partial |= (name, mark) in sums and not found
            continue
        total, verdict.rows = Decimal(text), max(verdict.rows, found.count)
        verdict.columns += 1
        is_between = found.least <= total <= found.most
        if _is_sum(total, found, is_certain):
            verdict.agreed += [name] * bool(total or is_certain)
            verdict.digits += len(text.strip("-0.").replace(".", ""))
        elif not (
            (NO_SUM.search(name) and (is_between or len(figures) > 1))
            or (_LEVEL.search(name) and is_between)
            or (is_certain and _is_mean_or_count(total, found))
        ):
            (between if is_between else verdict.wrong).append((name, total, found.total))
    # Beside a sum that is right, a figure within its column's range is some kind of average.
    verdict.wrong += [] if verdict.agreed else between
    return verdict


def _is_sum(total: Decimal, found: _Sum, is_certain: bool) -> bool:
    # Each figure may have been rounded, and many such errors mostly cancel out.
    rounded = min(found.count, 4 * isqrt(found.count)) * _last_place(found.total)
    slack = (rounded + _last_place(total)) / 2
    slack = max(slack, abs(total) / 10**13) if is_certain else min(slack, abs(total) / 10_000)
    return abs(abs(found.total) - abs(total)) <= slack and (is_certain or found.total * total >= 0)


def _is_mean_or_count(total: Decimal, found: _Sum) -> bool:
    return abs(found.total / found.count - total) <= _last_place(total) or total == found.count
