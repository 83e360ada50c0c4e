"""Numbers, dates and times as people write them, as exact values."""

import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from common.errors import InvalidInput
from formats.tables.locales import currency_codes, month_number

# Leads a cell that its file stores as a number, which no decimal mark can change.
# A space and a currency may follow the number.
# Readers remove this character from text, so text cannot pass for such a cell.
STORED = "\0"
CURRENCY = re.compile(r"(?:US|CA|AU|NZ|HK|NT|MX|[ACRS])?\$|[€£¥₹₩₪₺₽]|zł|Kč|(?<![a-z])kr\b\.?")
# A longer whole number is an identifier, and a spreadsheet would round it.
MOST_DIGITS = 15
# A formula that was saved with no result. Like Excel's errors, it is no number and is not empty.
UNCALCULATED = "#UNCALCULATED"

_PLAIN_FORMS = {0xFF01 + n: 0x21 + n for n in range(94)} | str.maketrans(
    "\u2212\u2013\u2010\u2011\u2012\u2019\u00a0\u202f\u2009", "-----'   "
)
_SIGNED = re.compile(r"\((?P<a>.+)\)|- ?(?P<b>.+)|(?P<c>.+)-")
_NO_CENTS = re.compile(r"(?<=\d[.,])--?\Z")  # 15.- is fifteen francs, and no debit.
_SIDE = re.compile(r"(?P<amount>.*[.,]\d\d|.*\S(?= )) *(?P<side>DR|CR|Dr|Cr)\.?")
_CODE = re.compile(r"(?<![A-Za-z])[A-Z]{2}[A-Zpc](?![A-Za-z])")
_WORD_CODES = {"ALL", "AMD", "BOB", "CUP", "GEL", "MAD", "MOP", "PEN", "PHP", "SOS", "TOP"}
_SIGN_WITHIN = re.compile(rf"\d ?(?:{CURRENCY.pattern}|[A-Z]{{3}}) ?\d")  # 12€50 is not 1250.
_FRACTION = re.compile(r"\d[.,]\d")
_PADDED = re.compile(r"(?<![\d.,])(?<!\d[ '])0\d")
# Where these stand before an amount, a comma groups thousands.
_POINT_CURRENCY = re.compile(r"[-+( ]*(?:(?:US|AU|NZ|HK|[AS])?\$|[£¥₹]|USD|GBP|JPY)[-( ]*\d+,")
_IDENTIFIER = re.compile(
    rf"-?0\d.*|\+\d[\d ]{{6,}}|\d{{{MOST_DIGITS + 1},}}|\d+E\d+|\d\d+e\d+|\d+\."
    # What a spreadsheet leaves of a long identifier. As a number it would gain false digits.
    r"|\d[.,]\d+[eE]\+(?:1[5-9]|[2-9]\d)|\d[.,]\d{3,5}E\+1[1-4]"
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
        return text[1:].partition(" ")[0]
    text = text.translate(_PLAIN_FORMS).strip()
    if marked := _SIDE.fullmatch(text):
        text = marked["amount"]
    if _SIGN_WITHIN.search(text):
        return None
    code = code_in(text)
    text = (text.replace(code, "", 1) if code else CURRENCY.sub("", text, count=1)).strip()
    text = _NO_CENTS.sub("00", text)
    negative = _SIGNED.fullmatch(text)
    if marked and negative:
        return None
    digits = (negative[negative.lastgroup or 0] if negative else text.removeprefix("+")).strip()
    found = _SPELLINGS[mark].fullmatch(digits)
    if not found or not (found["whole"] or found["part"]):
        return None
    whole = found["whole"].replace(found["gap"] or " ", "")
    sign = "-" if negative or (marked and marked["side"][0] == "D") else ""
    return f"{Decimal(sign + whole + '.' + (found['part'] or '') + (found['power'] or '')):f}"


def side_in(text: str) -> str:
    """DR or CR, if an amount is marked as a debit or a credit."""
    marked = _SIDE.fullmatch(text.translate(_PLAIN_FORMS).strip())
    return marked["side"].upper() if marked else ""


def code_in(text: str) -> str | None:
    """The currency code beside an amount. CAD123, EUR 000 and TOP 10 are no amounts."""
    found = _CODE.search(text)
    rest = text.replace(found[0], "", 1) if found else ""
    if not found or not re.fullmatch(r"[\W\d]*\d[\W\d]*(?:[DC][Rr]\.?)?", rest[:60]):
        return None
    is_apart = len(text.split()) > 1 and (found[0] not in _WORD_CODES or text.startswith(STORED))
    if _PADDED.search(" ".join(rest.split())) or not (is_apart or _FRACTION.search(text)):
        return None
    return found[0] if found[0] in currency_codes() else None


def has_thousands_comma(text: str) -> bool:
    """Whether its currency leaves one reading, as in $250,000."""
    return bool(_POINT_CURRENCY.match(text))


def amount_in(text: str, mark: str) -> str | None:
    """A number, unless becoming one would change it, as with 00123 or a telephone number."""
    return None if _IDENTIFIER.fullmatch(text) else number_in(text, mark)


_TIME = (
    r"(?:(?:T|; ?|,? +)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:\.\d{1,9})?)?)"
    r" ?(?P<half>[ap]m)? ?(?P<zone>Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?)?"
)
_YEAR = r"(?P<year>\d{4}|\d\d)"
_MONTH = r"(?P<month>(?u:[^\W\d_]){3,12})"
_FORMS = [
    re.compile(form + _TIME, re.IGNORECASE | re.ASCII)
    for form in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        r"(?P<first>\d\d?)([-/.])(?P<second>\d\d?)\2(?P<year>\d{4})",
        r"(?P<year>\d{4})\. ?(?P<month>\d\d?)\. ?(?P<day>\d\d?)\.?",
        r"(?P<first>\d\d?)\. ?(?P<second>\d\d?)\. ?(?P<year>\d{4})\.?",
        # A short year is not taken from a version (1.2.10) or a sort code (12-03-45).
        r"(?P<first>\d\d?)/(?P<second>\d\d?)/(?P<year>\d\d)",
        r"(?P<first>\d\d)\.(?P<second>\d\d)\.(?P<year>\d\d)",
        rf"(?P<day>\d\d?)(?:(?:st|nd|rd|th|er|º|\.)?[-/ ]|\.)(?:de )?{_MONTH}(?:[.,]?[-/ ]|\.)"
        rf"(?:del? )?{_YEAR}(?: ?[rг]\.)?",
        r"(?P<day>\d\d)(?P<month>[a-z]{3})(?P<year>\d{4})",
        _MONTH + r"\.? (?P<day>\d\d?)(?:st|nd|rd|th)?,? (?P<year>\d{4})",
        rf"(?P<year>\d{{4}})(?:-|\.? ){_MONTH}(?:-|\.? )(?P<day>\d\d?)\.?",
    )
]
# These could be codes, and so are dates only where a heading or a setting says so.
_KNOWN_FORMS = [
    re.compile(form + _TIME, re.IGNORECASE | re.ASCII)
    for form in (
        r"(?P<first>\d\d?)([-.])(?P<second>\d\d?)\2(?P<year>\d\d)",
        r"(?P<day>\d\d)(?P<month>[a-z]{3})(?P<year>\d\d)",
        r"\x00?(?P<year>(?:19|2[01]|99)\d\d)(?P<month>\d\d)(?P<day>\d\d)",
    )
]
_PACKED_TIME = re.compile(r"\A(\d{8})[;T ](\d\d)(\d\d)(\d\d)\Z")
_SERIAL = re.compile(r"[1-7]\d{4}(\.\d+)?", re.ASCII)
_FIRST_YEAR_OF_LAST_CENTURY = 69


def date_in(text: str, day_first: bool) -> str | None:
    """A date, with its time if it has one."""
    return _date_by(_FORMS, text, day_first)


def known_date_in(text: str, day_first: bool) -> str | None:
    """For a cell that should be a date, which 16-03-26 and 20230522 then are."""
    unpacked = _PACKED_TIME.sub(r"\1T\2:\3:\4", text)
    return date_in(text, day_first) or _date_by(_KNOWN_FORMS, unpacked, day_first)


def _date_by(forms: list[re.Pattern[str]], text: str, day_first: bool) -> str | None:
    found = next(filter(None, (form.fullmatch(text) for form in forms)), None)
    if not found:
        return None
    parts = found.groupdict()
    try:
        day = _day(parts, day_first)
        return (datetime.combine(day, _time(parts)) if parts["hour"] else day).isoformat()
    except ValueError:
        return None


def _day(parts: dict[str, str], day_first: bool) -> date:
    if "first" in parts:
        day, month = (parts["first"], parts["second"])[:: 1 if day_first else -1]
    else:
        day, month = parts["day"], parts["month"]
    year = int(parts["year"])
    if len(parts["year"]) == 2:
        year += 1900 if year >= _FIRST_YEAR_OF_LAST_CENTURY else 2000
    return date(year, int(month) if month.isdigit() else month_number(month) or 0, int(day))


def _time(parts: dict[str, str]) -> time:
    hour = int(parts["hour"])
    if parts["half"] and hour <= 12:
        hour = hour % 12 + (12 if parts["half"].lower() == "pm" else 0)
    zone = parts["zone"] or ""
    return time.fromisoformat(f"{hour:02}{parts['rest']}{'Z' if zone.isalpha() else zone}")


def numbered_date(text: str) -> str | None:
    """20260304, or a spreadsheet's count of days. Only for a cell that is known to be a date."""
    if len(text) == 8 and text.isdigit():
        return date_in(f"{text[:4]}-{text[4:6]}-{text[6:]}", day_first=False)
    if not _SERIAL.fullmatch(text):
        return None
    start = datetime.combine(date(1899, 12, 30), time())
    return (start + timedelta(seconds=round(float(text) * 86400))).isoformat()


def with_time(moment: str) -> str:
    return moment if "T" in moment else f"{moment}T00:00:00"


# What people, accounting formats and market data add-ins write where they have no value.
_NO_VALUE = re.compile(
    r"n/a|#n/a(?: .*)?|na|n\.a\.|nan|null|none|[$€£¥₹]?\s*[-\u2013\u2014]{1,3}\s*€?|", re.IGNORECASE
)
_TRUTHS = dict.fromkeys(("true", "yes", "y", "1"), True) | dict.fromkeys(
    ("false", "no", "n", "0"), False
)


def is_missing(cell: str) -> bool:
    return bool(_NO_VALUE.fullmatch(cell))


def quoted(text: str) -> str:
    text = text.replace("\0", "")
    return f'"{text[:60]}…"' if len(text) > 60 else f'"{text}"'


def two_readings(text: str, type: str, where: str = "") -> InvalidInput:
    if type == "number":
        advice, field = "Set Decimal mark to a point or a comma.", "decimal_mark"
        one, other = number_in(text, "."), number_in(text, ",")
    else:
        advice, field = "Set Day-first dates to yes or no.", "day_first"
        one, other = known_date_in(text, True), known_date_in(text, False)
    return InvalidInput(f"{where}{quoted(text)} could be {one} or {other}. {advice}", field=field)


def other_order_advice(text: str, day_first: object) -> str:
    """For a text that is no date in this order. Empty unless it is one in the other."""
    if not (isinstance(day_first, bool) and known_date_in(text, not day_first)):
        return ""
    part, answer = ("month", "no") if day_first else ("day", "yes")
    return f"If the {part} comes first in it, set Day-first dates to {answer}."


def convert(
    text: str | None, type: str, day_first: bool | None = None, decimal_mark: str | None = ""
) -> Any:
    """The value as a table holds it. Raises InvalidInput if there are two readings, or none."""
    text = (text or "").replace("\0", "").strip()
    if type == "text" or not text:
        return text or None
    if is_missing(text):
        return None
    readings: set[Any]
    if type == "number":
        marks = decimal_mark or (
            "." if has_thousands_comma(text) and number_in(text, ".") else ".,"
        )
        readings = {_number(text, mark) for mark in marks}
    elif type == "boolean":
        readings = {_TRUTHS.get(text.lower())}
    else:
        orders = (True, False) if day_first is None else (day_first,)
        readings = {_moment(text, type, order) for order in orders}
    readings.discard(None)
    if len(readings) > 1:
        raise two_readings(text.rstrip("% "), type)
    if not readings:
        if type.startswith("date") and (advice := other_order_advice(text, day_first)):
            raise InvalidInput(f"{quoted(text)} is not a date. {advice}")
        wanted = {"boolean": "true or false", "number": "a number"}.get(type, "a date")
        raise InvalidInput(f"{quoted(text)} is not {wanted}. Correct it, or read it as text.")
    return readings.pop()


def _number(text: str, mark: str) -> str | None:
    number = number_in(text.removesuffix("%"), mark)
    return f"{Decimal(number + 'e-2'):f}" if number and text.endswith("%") else number


def _moment(text: str, type: str, day_first: bool) -> str | None:
    moment = known_date_in(text, day_first) or numbered_date(text)
    return moment and (moment[:10] if type == "date" else with_time(moment))
