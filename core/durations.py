import re
from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator

_DURATION = re.compile(r"(\d{1,5}) *(s|seconds?|m|min|minutes?|h|hours?|d|days?)", re.IGNORECASE)
_UNITS = {"s": "second", "m": "minute", "h": "hour", "d": "day"}


def split_duration(text: str) -> tuple[int, str]:
    match = _DURATION.fullmatch(text)
    if not (match and int(match[1])):
        raise ValueError("Give a number and a unit, such as 30s, 10m, 2h or 1d")
    return int(match[1]), _UNITS[match[2][0].lower()]


def length_of(text: str) -> timedelta:
    number, unit = split_duration(text)
    return timedelta(**{f"{unit}s": number})


def _checked(text: str) -> str:
    if text:
        split_duration(text)
    return text


# Kept as it was typed, so that a workflow file round-trips.
Duration = Annotated[str, AfterValidator(_checked)]
