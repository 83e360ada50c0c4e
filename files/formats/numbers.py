"""Numbers as people write them, as exact decimals."""

import re
from decimal import Decimal

# Leads a cell that its file stores as a number, which no decimal mark can change.
# Readers remove this character from text, so text cannot pass for such a cell.
STORED = "\0"
CURRENCY = re.compile("[$€£¥₹]")
# A longer whole number is an identifier, and a spreadsheet would round it.
MOST_DIGITS = 15

_PLAIN_FORMS = {0xFF01 + n: 0x21 + n for n in range(94)} | str.maketrans(
    "\u2212\u2013\u2019\u00a0\u202f\u2009", "--'   "
)
_SIGNED = re.compile(r"\((?P<a>.+)\)|- ?(?P<b>.+)|(?P<c>.+)-")
_IDENTIFIER = re.compile(
    rf"-?0\d.*|\+\d[\d ]{{6,}}|\d{{{MOST_DIGITS + 1},}}|\d+E\d+|\d\d+e\d+|\d+\."
    # What a spreadsheet leaves of a long identifier. As a number it would gain false digits.
    r"|\d[.,]\d+[eE]\+(?:1[5-9]|[2-9]\d)"
)


def _spelling(mark: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<gap>[{thousands} '])(?:\d{{2,3}}(?P=gap))*\d{{3}}"
    return re.compile(
        rf"(?P<whole>{grouped}|\d*)(?:[{mark}](?P<part>\d*))?(?P<power>[eE][+-]?\d\d?)?", re.ASCII
    )


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}


def stored(number: str) -> str:
    """The cell for a number in a programmer's notation."""
    if "e" not in number.lower():
        return STORED + number
    short_power = len(number.lower().partition("e")[2].lstrip("+-0")) <= 2
    return f"{STORED}{Decimal(number):f}" if short_power else number


def number_in(text: str, mark: str) -> str | None:
    if text.startswith(STORED):
        return text[1:]
    text = CURRENCY.sub("", text.translate(_PLAIN_FORMS), count=1).strip()
    negative = _SIGNED.fullmatch(text)
    digits = negative[negative.lastgroup or 0].strip() if negative else text.removeprefix("+")
    found = _SPELLINGS[mark].fullmatch(digits)
    if not found or not (found["whole"] or found["part"]):
        return None
    whole = found["whole"].replace(found["gap"] or " ", "")
    sign = "-" if negative else ""
    return f"{Decimal(sign + whole + '.' + (found['part'] or '') + (found['power'] or '')):f}"


def amount_in(text: str, mark: str) -> str | None:
    """A number, unless becoming one would change it, as with 00123 or a telephone number."""
    return None if _IDENTIFIER.fullmatch(text) else number_in(text, mark)
