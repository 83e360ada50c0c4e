"""The faults that people are shown."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:  # It is slow to import, and each reader's process imports this.
    from pydantic import ValidationError
    from pydantic_core import ErrorDetails

LONGEST_WAIT = 24 * 3600  # A longer one is taken for a mistake.


class SparkError(Exception):
    """A fault to show a person as it is: a sentence with the cause and the remedy."""

    def __init__(self, message: str, *, field: str = "") -> None:
        super().__init__(message)
        self.field = field


class RetryableError(SparkError):
    """A fault that may be gone at the next try, such as a server that is down."""

    wait = 0.0  # The seconds that the other side asked to be left alone for.

    def after(self, seconds: float) -> Self:
        self.wait = min(seconds, LONGEST_WAIT)
        return self


class NotFound(SparkError):
    """It does not exist, or is closed to whoever asked."""


class NotAllowed(SparkError):
    pass


class Withheld(NotAllowed):
    """The work was done or begun. Only its answer is closed to whoever asked."""


class InvalidInput(SparkError):
    """What was asked for is wrong in itself, whatever the state of the workspace."""


class Unconfirmed(InvalidInput):
    """It says what would happen, and is asked for again with a confirmation."""


# By the type of pydantic's error, or by its first word, and filled from its context.
_PLAIN = {
    "missing": "This is required",
    "extra_forbidden": "There is no such setting",
    "greater_than": "Give a number above {gt}",
    "greater_than_equal": "Give {ge} or more",
    "less_than": "Give a number below {lt}",
    "less_than_equal": "Give {le} or less",
    "string_too_short": "Give at least {min_length} characters",
    "string_too_long": "Use at most {max_length} characters",
    "too_short": "Give at least {min_length}",
    "too_long": "Give at most {max_length}",
    "literal_error": "Choose {expected}",
    "enum": "Choose {expected}",
    "union_tag_invalid": "Choose one of {expected_tags}",
    "decimal_max_digits": "Use at most {max_digits} digits",
    "decimal_max_places": "Use at most {decimal_places} decimal places",
    "int_parsing_size": "This number is too large",
    "int": "Give a whole number, such as 10",
    **dict.fromkeys(["float", "decimal", "finite"], "Give a number, such as 0.5"),
    "bool": "Give true or false",
    "string": "Give text",
    "date": "Give a day, such as 2026-03-02",
    "datetime": "Give a day and a time, such as 2026-03-02T09:00:00Z",
    "timezone": "Give a time with its zone, such as 2026-03-02T09:00:00Z",
    "url": "Give a web address, such as https://example.com/path",
    "json": "Give valid JSON",
    **dict.fromkeys(["list", "tuple", "set"], "Give a list"),
    **dict.fromkeys(["dict", "model", "mapping"], "Give settings, each with a name and a value"),
}


# By a part of the pattern that a text must match. The first that fits is said.
_PATTERNS = {
    r"[^\r\n]": "Keep it on one line",
    r"[^\s/]": "Give only the name, such as mail.example.com, with no spaces or slashes",
    "https?": "Give a web address, such as https://example.com",
    "": "Check its length, and remove any space or punctuation that does not belong in it",
}


def _in_plain_words(detail: "ErrorDetails") -> str:
    kind, context = detail["type"], detail.get("ctx", {})
    if kind == "string_pattern_mismatch":
        return next(words for part, words in _PATTERNS.items() if part in context["pattern"])
    if kind == "string_too_short" and context["min_length"] == 1:
        kind = "missing"
    if plain := _PLAIN.get(kind) or _PLAIN.get(kind.partition("_")[0]):
        return plain.format_map(context)
    return detail["msg"].removeprefix("Value error, ")


def problems_in(error: "ValidationError") -> dict[str, str]:
    """What is wrong with each setting, without the values: one may be a secret."""
    problems: dict[str, str] = {}
    for detail in error.errors():
        message = _in_plain_words(detail)
        problems.setdefault(".".join(map(str, detail["loc"])), message.rstrip(".") + ".")
    return problems


def invalid(error: "ValidationError", where: str = "") -> InvalidInput:
    problems = problems_in(error)
    text = " ".join(f"{name}: {why}" if name else why for name, why in problems.items())
    return InvalidInput(f"{where}: {text}" if where else text, field=next(iter(problems)))


def listed(names: Iterable[str]) -> str:
    """The choices that an error offers."""
    return ", ".join(sorted(names, key=str.casefold)) or "none"
