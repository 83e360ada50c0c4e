"""Dates and times as people write them, in ISO form."""

import re
from datetime import date, datetime, time, timedelta

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, None)
}
_TIME = (
    r"(?:(?:T|,? +)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:\.\d{1,9})?)?)"
    r" ?(?P<half>[ap]m)? ?(?P<zone>Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?)?"
)
_YEAR = r"(?P<year>\d{4}|\d\d)"
_FORMS = [
    re.compile(form + _TIME, re.IGNORECASE | re.ASCII)
    for form in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        r"(?P<first>\d\d?)([-/.])(?P<second>\d\d?)\2(?P<year>\d{4})",
        # A short year is not taken from a version (1.2.10) or a sort code (12-03-45).
        r"(?P<first>\d\d?)/(?P<second>\d\d?)/(?P<year>\d\d)",
        r"(?P<first>\d\d)\.(?P<second>\d\d)\.(?P<year>\d\d)",
        r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[-/ ](?P<month>[a-z]{3,9})[.,]?[-/ ]" + _YEAR,
        r"(?P<day>\d\d)(?P<month>[a-z]{3})(?P<year>\d{4})",
        r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?)(?:st|nd|rd|th)?,? (?P<year>\d{4})",
    )
]
_SERIAL = re.compile(r"[1-7]\d{4}(\.\d+)?", re.ASCII)
_FIRST_YEAR_OF_LAST_CENTURY = 69


def date_in(text: str, day_first: bool) -> str | None:
    """A date, with its time if it has one."""
    found = next(filter(None, (form.fullmatch(text) for form in _FORMS)), None)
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
    return date(year, _MONTHS.get(month.lower()) or int(month), int(day))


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
