"""The comparisons of If and Filter Rows."""

import operator
import re
from collections.abc import Callable
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any, Literal

from core.errors import SparkError
from core.text import folded, matches_wildcards
from workflows.tags import as_text
from workflows.variables import NUMBER

Operator = Literal[
    "equals",
    "does_not_equal",
    "contains",
    "does_not_contain",
    "matches",
    "greater_than",
    "at_least",
    "less_than",
    "at_most",
    "is_empty",
    "is_not_empty",
]
ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
LEADING_ZERO = re.compile(r"0\d")
ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "greater_than": operator.gt,
    "at_least": operator.ge,
    "less_than": operator.lt,
    "at_most": operator.le,
}
OPPOSITES: dict[str, Operator] = {
    "does_not_equal": "equals",
    "does_not_contain": "contains",
    "is_not_empty": "is_empty",
}


def holds(value: Any, how: Operator, other: str) -> bool:
    text = as_text(value).strip()
    if how in OPPOSITES:
        return not holds(value, OPPOSITES[how], other)
    if how == "is_empty":
        return not text
    if how == "contains":
        return folded(other) in folded(text)
    if how == "matches":
        items = value if isinstance(value, list) else [text]
        return any(matches_wildcards(as_text(item), other) for item in items)
    pair = _comparable(text, other)
    if how == "equals":
        # Account 0417 is not account 417.
        is_code = LEADING_ZERO.match(text) or LEADING_ZERO.match(other)
        return pair[0] == pair[1] if pair and not is_code else folded(text) == folded(other)
    if text and not pair:
        raise SparkError(
            f"{text[:60]!r} and {other[:60]!r} cannot be put in order: "
            "they must both be numbers (1234.5) or both be dates (2026-03-02)."
        )
    return bool(pair and ORDERINGS[how](*pair))


def _comparable(*texts: str) -> list[Decimal] | list[date] | list[datetime] | None:
    if all(map(NUMBER.fullmatch, texts)):
        return [Decimal(text) for text in texts]
    if not all(map(ISO_DAY.match, texts)):
        return None
    try:
        moments = [datetime.fromisoformat(text) for text in texts]
    except ValueError:
        return None
    moments = [at.astimezone(UTC) if at.tzinfo else at.replace(tzinfo=UTC) for at in moments]
    return [at.date() for at in moments] if any(map(ISO_DAY.fullmatch, texts)) else moments
