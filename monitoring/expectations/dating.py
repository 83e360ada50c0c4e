"""The dates that a delivery names, and whether it calls itself a correction."""

import re
from datetime import date, timedelta

from formats.fields.scanning import SCANNERS, with_dates_set_off
from formats.name_patterns import file_pattern
from formats.tables.values import date_in
from monitoring.expectations.arrivals import Arrival
from records.models import Attachment
from tables.storage.contents import sole_dates

# By where each stands, which is the same in every delivery. 02/03/2026 is there in both readings.
Dates = dict[tuple[object, ...], date]
SUBJECT = "subject"
LONG_AGO, FAR_AHEAD = timedelta(days=100), timedelta(days=7)
LONGEST_TEXT = 1000
_CORRECTION = re.compile(
    r"(?i)correct(ed|ion)|revis(ed|ion)|amend|replace|supersed|restate|re-?issue|re-?sen[dt]"
    r"|updated|disregard|(?<![a-z\d])v\d"
)


def dates_of(arrival: Arrival) -> Dates:
    """In its subject, its files' names, and the columns that have one date in all their rows."""
    day = arrival.email.received.date()
    found = _dates_in(arrival.email.subject, SUBJECT, day)
    for part in {*arrival.parts, *arrival.contents}:
        found |= _dates_of_file(part, day)
    return found


def _dates_of_file(part: Attachment, day: date) -> Dates:
    series = file_pattern([part.name])
    found = _dates_in(with_dates_set_off(part.name), series, day)
    for load in part.file.loads.in_force() if part.file else ():
        own = sole_dates(load).items()
        found |= {(series, load.object_id, at): each for at, each in own if _is_near(each, day)}
    return found


def _dates_in(text: str, place: str, day: date) -> Dates:
    """The earliest, since a second date is most often that of the sending."""
    tokens, found = list(SCANNERS["date"](text[:LONGEST_TEXT])), Dates()
    for day_first in (True, False):
        read = filter(None, (date_in(token.text, day_first) for token in tokens))
        days = (date.fromisoformat(each[:10]) for each in read)
        if near := [each for each in days if _is_near(each, day)]:
            found[place, day_first] = min(near)
    return found


def _is_near(named: date, day: date) -> bool:
    return -FAR_AHEAD <= day - named <= LONG_AGO


def series_of(arrival: Arrival) -> set[str]:
    return {file_pattern([part.name]) for part in arrival.parts}


def is_correction(arrival: Arrival) -> bool:
    email = arrival.email
    texts = [email.subject, email.body[:LONGEST_TEXT], *(part.name for part in arrival.parts)]
    return any(map(_CORRECTION.search, texts))
