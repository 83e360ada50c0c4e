"""One cell as a value of a type that somebody chose."""

import re
from decimal import Decimal
from typing import Any

from core.errors import InvalidInput
from files.formats.dates import date_in, numbered_date, with_time
from files.formats.numbers import number_in

# What people, accounting formats and market data add-ins write where they have no value.
_NO_VALUE = re.compile(
    r"n/a|#n/a(?: .*)?|na|n\.a\.|nan|null|none|[$€£¥₹]?\s*[-\u2013\u2014]\s*€?|", re.IGNORECASE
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
        one, other = date_in(text, True), date_in(text, False)
    return InvalidInput(f"{where}{quoted(text)} could be {one} or {other}. {advice}", field=field)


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
        readings = {_number(text, mark) for mark in decimal_mark or ".,"}
    elif type == "boolean":
        readings = {_TRUTHS.get(text.lower())}
    else:
        orders = (True, False) if day_first is None else (day_first,)
        readings = {_moment(text, type, order) for order in orders}
    readings.discard(None)
    if len(readings) > 1:
        raise two_readings(text.rstrip("% "), type)
    if not readings:
        wanted = {"boolean": "true or false", "number": "a number"}.get(type, "a date")
        raise InvalidInput(f"{quoted(text)} is not {wanted}. Correct it, or read it as text.")
    return readings.pop()


def _number(text: str, mark: str) -> str | None:
    number = number_in(text.removesuffix("%"), mark)
    return f"{Decimal(number + 'e-2'):f}" if number and text.endswith("%") else number


def _moment(text: str, type: str, day_first: bool) -> str | None:
    moment = date_in(text, day_first) or numbered_date(text)
    return moment and (moment[:10] if type == "date" else with_time(moment))
