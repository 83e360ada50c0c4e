"""Words into lines, and lines into phrases: the stretches of text between wide gaps."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise, zip_longest
from statistics import median

from formats.pdf.page import UNSPACED, Rule, Word, around

_FIGURE = re.compile(
    r"(?:[A-Z]{3} )?[-−–+(\[<>≤≥±~*†$€£¥ ]*[.,]?\d[-−–\d.,'’/:%$()\[\] ]*"
    r"(?:[A-Z]{1,3}|[a-z]{1,2}|[€£¥*†‡§¶]+)?\)?"
)
_NO_FIGURE = re.compile(r"[-−–—.*†‡#]+|\(?(n[./]?a\.?|x|nil)\)?", re.IGNORECASE)
_PERIOD = re.compile(r"(19|20)\d\d([-–/]\d{2,4})?\D?|\d\d?[./-]\d\d?[./-]\d{2,4}|\(\d\)")
_DATE = re.compile(r"\d{1,4}[-./ ](\d\d?|[^\W\d]{3})[-./ ]\d{2,4}")
_THOUSANDS = re.compile(r"[-(]?\d{1,3}( \d{3})+([.,]\d+)?\)?")
_SIGNS = {"$", "€", "£", "¥", "(", "$(", "US$", "-$", "-€", "-£"}
_MINUSES = {"-", "−", "-$", "-€", "-£"}
_BULLET = re.compile(r"[•●○▪■◦·❖➢\ue000-\uf8ff]")
_DECIMAL = re.compile(r"\(?-?[\d,.]*\d[.,]\d+\)?")


class Phrase:
    def __init__(self, words: list[Word]) -> None:
        self.words = words
        self.left, self.top, self.right, self.bottom = self.box = around(w.box for w in words)
        self.x = (self.left + self.right) / 2
        self.text = words[0].text
        for before, word in pairwise(words):
            touches = word.left - before.right < 0.08 * word.size and word.size == before.size
            self.text += word.text if touches else f" {word.text}"
        self.is_figure = bool(_FIGURE.fullmatch(self.text))
        self.is_value = self.is_figure or bool(_NO_FIGURE.fullmatch(self.text))

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def is_amount(self) -> bool:
        """Unlike a year or a date, which may head a column."""
        return self.is_figure and not _PERIOD.fullmatch(self.text)

    @property
    def is_date(self) -> bool:
        return bool(_DATE.fullmatch(self.text))

    @property
    def is_prose(self) -> bool:
        return len(self.words) >= 5 and sum(w.text.islower() for w in self.words) >= 3


class Line:
    def __init__(self, phrases: list[Phrase]) -> None:
        self.phrases = phrases
        words = [word for phrase in phrases for word in phrase.words]
        self.size = max(median(word.size for word in words), 1)
        self.y = median(word.y for word in words)
        self.left, self.right = phrases[0].left, phrases[-1].right
        self.bold = all(word.bold for word in words)

    @cached_property
    def text(self) -> str:
        return " ".join(phrase.text for phrase in self.phrases)

    def ems_to(self, other: "Line") -> float:
        return abs(other.y - self.y) / min(self.size, other.size)


def lines_of(words: Iterable[Word], down: Sequence[Rule] = ()) -> list[Line]:
    groups: list[list[Word]] = []
    main = None
    for word in sorted(words, key=lambda word: word.bottom):
        if main and _level(main, word):
            groups[-1].append(word)
            main = word if word.size > 1.1 * main.size else main
        else:
            groups.append([main := word])
    groups = [sorted(group) for group in groups]
    starts = Counter(
        round(word.left)
        for group in groups
        for before, word in pairwise(group)
        if _is_unspaced(before, word)
    )
    return [Line(_phrases(group, down, starts)) for group in groups]


def _is_unspaced(before: Word, word: Word) -> bool:
    """A gap with no space in it parts two cells, however narrow, if other lines have it too."""
    return before.reach == UNSPACED and word.left - before.right > 0.2 * word.size


def _level(one: Word, other: Word) -> bool:
    small, large = sorted((one.size, other.size))
    is_raised = small < 0.8 * large
    return abs(one.y - other.y) <= (0.5 if is_raised else 0.33) * min(large, 1.6 * small)


def _phrases(words: list[Word], down: Sequence[Rule], starts: Counter[int]) -> list[Phrase]:
    groups = [[words[0]]]
    for word, following in zip_longest(words[1:], words[2:]):
        before = groups[-1][-1]
        is_prefix = len(groups[-1]) == 1 and _leads(before, word)
        is_next_sign = word.text in _SIGNS and groups[-1][0].text == word.text
        is_next_sign |= word.text in _MINUSES and _signs(before, word, following)
        is_aligned = starts[round(word.left)] > 2 and _is_unspaced(before, word)
        is_near = _adjoins(before, word, 0 if is_aligned else before.reach)
        if is_next_sign or _walled(before, word, down) or not (is_prefix or is_near):
            groups.append([])
        groups[-1].append(word)
    return [Phrase(group) for group in groups]


def _leads(mark: Word, word: Word) -> bool:
    """Accountants set a currency sign at the left of its cell."""
    if mark.text in _SIGNS:
        return bool(_FIGURE.fullmatch(word.text) or _NO_FIGURE.fullmatch(word.text))
    return bool(_BULLET.fullmatch(mark.text)) and word.left - mark.right < 3 * word.size


def _signs(before: Word, minus: Word, word: Word | None) -> bool:
    """At the left of its cell, a minus is nearer to the figure before than to its own."""
    if not (word and _FIGURE.fullmatch(before.text) and _FIGURE.fullmatch(word.text)):
        return False
    is_spaced_off = minus.left - before.right > 0.4 * minus.size or _is_unspaced(before, minus)
    return word.left - minus.right > minus.size and (is_spaced_off or minus.text in _SIGNS)


def _adjoins(before: Word, word: Word, reach: float) -> bool:
    gap = (word.left - before.right) / max(before.size, word.size, 1)
    if gap > 0.15 and _DECIMAL.fullmatch(before.text) and _DECIMAL.fullmatch(word.text):
        return False
    if gap < 0.45 and _THOUSANDS.fullmatch(f"{before.text} {word.text}"):
        return True
    return gap <= (1 if word.text in ("CR", "DR", "%", ")") else reach)


def _walled(before: Word, word: Word, down: Sequence[Rule]) -> bool:
    first, last = bisect_left(down, (before.right - 1,)), bisect_right(down, (word.left + 1,))
    return any(rule.start < word.y < rule.stop for rule in down[first:last])


def rules_between(upper: Line, lower: Line, across: Sequence[Rule]) -> Sequence[Rule]:
    return across[bisect_left(across, (upper.y,)) : bisect_left(across, (lower.y,))]


def text_of(phrases: Sequence[Phrase]) -> str:
    """A word that was broken at its hyphen is mended, and keeps the hyphen."""
    text = ""
    for phrase in phrases:
        is_broken = len(text) > 1 and text[-1] == "-" and text[-2].isalnum()
        text += phrase.text if is_broken or not text else f" {phrase.text}"
    if len(phrases) > 1 and _THOUSANDS.fullmatch(text):  # Two figures must not pass for one.
        return "; ".join(phrase.text for phrase in phrases)
    return text
