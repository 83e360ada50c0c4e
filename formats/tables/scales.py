"""The ways in which a title, or a unit under a column's name, says "in thousands" and the like."""

import re

_MONEY = r"(?:\b(?-i:[A-Z]{3})|(?:US|HK|[ACS])?\$|[€£¥])"
_WORD = (
    r"(?:(?P<thousands>thousands?|tsd|tausend)|(?P<millions>millions?|mio|millionen)"
    r"|(?P<billions>billions?|mrd))\b"
)
_LETTERS = r"(?:(?P<thousands_>(?-i:k)|(?<=[$€£])K)|(?P<millions_>m[mn]?)|(?P<billions_>bn))\b"
_PREFIXED = r"\b(?-i:T(?:(?:EUR|CHF|USD)\b|€))"
# Among other words, a letter is a scale only after the best known currencies.
_IN_TITLE = re.compile(
    rf"(?:\bin (?:\S{{1,3}} )?|\(|{_MONEY} ?){_WORD}"
    rf"|(?:\b(?-i:USD|EUR|GBP|CHF|JPY)|[$€£¥]) ?{_LETTERS}"
    rf"|(?P<thousands__>(?:(?<!\d)['\u2019(]|(?:{_MONEY}|\bin) ?)000s?\b|{_PREFIXED})",
    re.IGNORECASE,
)
_ALONE = re.compile(
    rf"\(?(?:in )?(?:(?:{_MONEY} ?)?{_WORD}\.?(?: {_MONEY})?"
    rf"|{_MONEY} ?(?-i:{_LETTERS}|['\u2019]?000(?:'?s)?)|['\u2019]000s?|000'?s|{_PREFIXED})\)?",
    re.IGNORECASE,
)


def scale_in(title: str) -> str:
    """Such as "thousands", or "" if it names none."""
    found = _IN_TITLE.search(title)
    return str(found.lastgroup).rstrip("_") if found else ""


def is_scale(cell: str) -> bool:
    return bool(_ALONE.fullmatch(cell))
