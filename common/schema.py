"""The base of all settings, and the types that many of them share."""

import re
from datetime import timedelta
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from common.text import SENDER

# A hint that puts a setting in the folded part of its form.
ADVANCED: dict[str, Any] = {"advanced": True}

# Larger ones lose digits in JavaScript.
Id = Annotated[int, Field(ge=1, le=2**53)]


def advanced(default: Any, title: str, description: str, **limits: Any) -> Any:
    return Field(
        default, title=title, description=description, json_schema_extra=ADVANCED, **limits
    )


def _split(given: Any) -> Any:
    if isinstance(given, str):
        given = re.split(r"[,;\n]", given)
    if isinstance(given, list | tuple):
        return [each for each in given if not isinstance(each, str) or each.strip()]
    return given


# A list, or text with commas, semicolons or line breaks between the values.
Several = Annotated[list[str], BeforeValidator(_split)]


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name or "UTC")
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is no time zone. Use one like Europe/London") from None
    return name


Zone = Annotated[str, AfterValidator(_known_zone)]


class Schema(BaseModel):
    """Settings that a person writes. A misspelt one is an error, and an empty one is unset."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,
        str_strip_whitespace=True,
        coerce_numbers_to_str=True,
        validate_by_name=True,
        serialize_by_alias=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_empty(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        if any(isinstance(value, str) and "\0" in value for value in given.values()):
            raise ValueError("A setting cannot hold a NUL character")
        return {name: value for name, value in given.items() if value is not None}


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


GIVE_SENDERS = "Give addresses (nav@fabrikam.com) or domains (fabrikam.com)"


def _addresses_or_domains(given: list[str]) -> list[str]:
    # An option of a command is a list, even when it is typed with commas.
    values = [each.strip() for value in given for each in _split(value)]
    if not all(map(SENDER.fullmatch, values)):
        raise ValueError(GIVE_SENDERS)
    return values


Addresses = Annotated[Several, AfterValidator(_addresses_or_domains)]
