"""The operators and functions of expressions. Each caps what it makes."""

import ast
import operator
import re
from calendar import monthrange
from collections.abc import Callable
from datetime import MAXYEAR, MINYEAR, date, datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal, Inexact, InvalidOperation
from typing import Any

from common.text import AMOUNT, AMOUNT_OR_DAY, CODE
from formats.fields.patterns import captured, compiled
from tables.mapping.cells import text_of

MOST_DIGITS = 100
LONGEST_TEXT = 100_000

EXACT = Context(MOST_DIGITS, Emin=-MOST_DIGITS, Emax=MOST_DIGITS, traps=[Inexact, InvalidOperation])
_ROUNDING = Context(MOST_DIGITS, ROUND_HALF_UP, traps=[InvalidOperation])
_DIVIDING = Context(28, ROUND_HALF_UP, Emin=-MOST_DIGITS, Emax=MOST_DIGITS)
_LAYOUT = re.compile(r"(?:[^%]|%[YymdbBaAHMS%]){1,50}")
_AMOUNT, _AMOUNT_OR_DAY = re.compile(AMOUNT), re.compile(AMOUNT_OR_DAY)
_CODE, _ZEROS = re.compile(CODE), str.maketrans("123456789", "0" * 9)
_KINDS = {Decimal: "the number", str: "the text", bool: "the value"}


_EMPTY = type(None)


def _named(value: Any) -> str:
    return f"{_KINDS.get(type(value), 'the date')} {text_of(value)[:40]!r}"


def _number(value: Any) -> Decimal:
    if not isinstance(value, Decimal):
        raise ValueError(f"It needs a number, and got {_named(value)}. Give that column a type")
    return value


def _whole(value: Any) -> int:
    if abs(_number(value)) > LONGEST_TEXT or value != int(value):
        raise ValueError(f"It needs a whole number up to {LONGEST_TEXT:,}, and got {value}")
    return int(value)


def _short(length: int) -> None:
    if length > LONGEST_TEXT:
        raise ValueError(f"It makes a text of more than {LONGEST_TEXT:,} characters")


def _concat(*values: Any) -> str:
    texts = [text_of(value) for value in values]
    _short(sum(map(len, texts)))
    return "".join(texts)


def _replace(*values: Any) -> str:
    text, old, new = map(text_of, values)
    _short(len(text) + text.count(old) * (len(new) - len(old)))
    return text.replace(old, new)


def refuse_joined_amounts(left: Any, right: Any) -> None:
    """One stray cell makes a column text, and 100 + 200 must not then be 100200."""
    if all(isinstance(each, str) and _AMOUNT.fullmatch(each) for each in (left, right)):
        raise ValueError(
            f"It adds {_named(left)} to {_named(right)}. Give those columns the type number, "
            "or join texts with concat"
        )


def _orderable(values: tuple[Any, ...]) -> tuple[Any, ...]:
    """By the alphabet, 9 is above 100. Only codes of one shape are in the right order."""
    if not all(isinstance(each, str) and _AMOUNT_OR_DAY.fullmatch(each) for each in values):
        return values
    shapes = {each.translate(_ZEROS) for each in values}
    if not (len(shapes) == 1 and _CODE.fullmatch(values[0])) and len(set(values)) > 1:
        one, other = map(_named, values[:2])
        raise ValueError(f"It puts {one} and {other} in order. Give those columns a type")
    return values


def _add(left: Any, right: Any) -> Any:
    if isinstance(left, str) and isinstance(right, str):
        if not (left.isdigit() and right.isdigit()):  # Those may be the parts of a code.
            refuse_joined_amounts(left, right)
        return _concat(left, right)
    if isinstance(left, date):
        return left + timedelta(_whole(right))
    return EXACT.add(_number(left), _number(right))


def add_to_written(left: Any, right: Any) -> Any:
    """A text in quotes is meant to be joined, as in Account + "-1"."""
    are_texts = isinstance(left, str) and isinstance(right, str)
    return _concat(left, right) if are_texts else OPERATORS[ast.Add](left, right)


def _subtract(left: Any, right: Any) -> Any:
    if isinstance(left, date):
        if isinstance(right, date):
            return Decimal(int((left - right) / timedelta(1)))
        return left - timedelta(_whole(right))
    return EXACT.subtract(_number(left), _number(right))


def _divisor(value: Any) -> Decimal:
    if not _number(value):
        raise ValueError("It divides by zero. Write, say, A / B if B else None")
    return value


def _with_written(cell: date, text: str) -> tuple[date, date]:
    """A day stands for the whole of it, as in Filter Rows."""
    if not isinstance(cell, datetime) or len(text) > len("2026-03-02"):
        return cell, type(cell).fromisoformat(text)
    day = date.fromisoformat(text)
    if cell.tzinfo:
        raise ValueError(
            f"It compares {_named(cell)} with a day, whose start depends on the time zone. "
            f'Write a time with its zone, as in "{day}T00:00{cell.isoformat()[-6:]}"'
        )
    return cell.date(), day


def _alike(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    """The text "5" is not the number 5, and a quiet False would hide that."""

    orders = compare not in (operator.eq, operator.ne)

    def checked(left: Any, right: Any) -> bool:
        if left is None or right is None:
            return not orders and compare(left, right)
        if isinstance(left, date) and isinstance(right, str):
            left, right = _with_written(left, right)
        if type(left) is not type(right):
            raise ValueError(f"It compares {_named(left)} with {_named(right)}")
        if isinstance(left, datetime) and (left.tzinfo is None) != (right.tzinfo is None):
            raise ValueError(
                f"It compares {_named(left)} with {_named(right)}, and only one has a time zone"
            )
        if orders and isinstance(left, str):
            _orderable((left, right))
        return compare(left, right)

    return checked


def _round(value: Any, places: Any = Decimal(0)) -> Decimal:
    return _ROUNDING.quantize(_number(value), Decimal(1).scaleb(-_whole(places)))


def _is_in(part: Any, text: Any) -> bool:
    return part is not None and text_of(part) in text_of(text)


def _mid(text: Any, start: Any, most: Any) -> str:
    if _whole(start) < 1 or _whole(most) < 0:
        raise ValueError("It needs a start from 1, and a length from 0")
    return text_of(text)[int(start) - 1 :][: int(most)]


def _split(text: Any, separator: Any, place: Any) -> str | None:
    if not text_of(separator) or not _whole(place):
        raise ValueError("It needs a separator, and a place from 1, or from -1 for the last")
    parts = text_of(text).split(text_of(separator))
    if abs(place) > len(parts):
        return None
    return parts[int(place) - (place > 0)].strip() or None


def _search(text: Any, pattern: Any) -> Any:
    _short(len(text_of(text)))
    return compiled(text_of(pattern)).search(text_of(text))


def _extract(text: Any, pattern: Any) -> str | None:
    found = _search(text, pattern)
    return (captured(found) or None) if found else None


def _day(value: Any) -> date:
    if not isinstance(value, date):
        raise ValueError(f"It needs a date, and got {_named(value)}. Give that column a type")
    return value


def _date(year: Any, month: Any, day: Any) -> date:
    parts = _whole(year), _whole(month), _whole(day)
    try:
        return date(*parts)
    except ValueError:
        raise ValueError(f"There is no date {year}-{month}-{day}") from None


def _layout(value: Any) -> str:
    """Only codes that mean the same on every machine, and cannot pad the text."""
    if not _LAYOUT.fullmatch(layout := text_of(value)):
        raise ValueError("A date's layout is short, and can use %Y %y %m %d %b %B %a %A %H %M %S")
    return layout


def _parse_date(value: Any, layout: Any) -> date:
    text, layout = text_of(value).strip(), _layout(layout)
    if not all(re.search(f"%[{codes}]", layout) for codes in ("Yy", "mbB")):
        raise ValueError("A date's layout needs a year and a month, as in %d/%m/%Y")
    try:
        moment = datetime.strptime(text[:200], layout)  # noqa: DTZ007
    except (ValueError, re.error):
        raise ValueError(f"{text[:40]!r} is no date in the layout {layout}") from None
    return moment if "%H" in layout else moment.date()


def _add_months(value: Any, months: Any) -> date:
    """The 31st becomes the last day of a shorter month."""
    day = _day(value)
    year, month = divmod(day.year * 12 + day.month - 1 + _whole(months), 12)
    if not MINYEAR <= year <= MAXYEAR:
        raise OverflowError
    return day.replace(year, month + 1, min(day.day, monthrange(year, month + 1)[1]))


def _month_end(value: Any) -> date:
    day = _day(value)
    return date(day.year, day.month, monthrange(day.year, day.month)[1])


def _or_empty(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: None if _EMPTY in map(type, values) else function(*values)


_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: _add,
    ast.Sub: _subtract,
    ast.Mult: lambda left, right: EXACT.multiply(_number(left), _number(right)),
    ast.Div: lambda left, right: _DIVIDING.divide(_number(left), _divisor(right)),
    ast.Mod: lambda left, right: EXACT.remainder(_number(left), _divisor(right)),
    ast.USub: lambda value: EXACT.minus(_number(value)),
}
# What those come to for numbers, and so can be applied to whole columns of them.
ON_NUMBERS: dict[type, Callable[..., Decimal]] = {
    ast.Add: EXACT.add,
    ast.Sub: EXACT.subtract,
    ast.Mult: EXACT.multiply,
    ast.Div: _DIVIDING.divide,
}
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Not: operator.not_,
    ast.Eq: _alike(operator.eq),
    ast.NotEq: _alike(operator.ne),
    ast.Lt: _alike(operator.lt),
    ast.LtE: _alike(operator.le),
    ast.Gt: _alike(operator.gt),
    ast.GtE: _alike(operator.ge),
    ast.In: _is_in,
    ast.NotIn: lambda part, text: not _is_in(part, text),
}
OPERATORS |= {kind: _or_empty(function) for kind, function in _ARITHMETIC.items()}
_ON_VALUES: dict[str, Any] = {
    "abs": lambda value: _number(value).copy_abs(),
    "round": _round,
    "min": lambda *values: min(_orderable(values)),
    "max": lambda *values: max(_orderable(values)),
    "upper": lambda text: _concat(text_of(text).upper()),
    "lower": lambda text: _concat(text_of(text).lower()),
    "trim": lambda text: text_of(text).strip(),
    "left": lambda text, most: text_of(text)[: _whole(most)],
    "right": lambda text, most: text_of(text)[-_whole(most) :] if most else "",
    "len": lambda text: Decimal(len(text_of(text))),
    "replace": lambda text, old, new: _replace(text, old, new),
    "find": lambda text, part: Decimal(text_of(text).find(text_of(part)) + 1),
    "mid": _mid,
    "split": _split,
    "extract": _extract,
    "date": _date,
    "parse_date": _parse_date,
    "format_date": lambda day, layout: _day(day).strftime(_layout(layout)),
    "year": lambda day: Decimal(_day(day).year),
    "month": lambda day: Decimal(_day(day).month),
    "day": lambda day: Decimal(_day(day).day),
    "weekday": lambda day: Decimal(_day(day).isoweekday()),
    "add_months": _add_months,
    "month_end": _month_end,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _or_empty(function) for name, function in _ON_VALUES.items()},
    "matches": lambda text, pattern: text is not None and bool(_search(text, pattern)),
    "concat": _concat,
    "coalesce": lambda *values: next((each for each in values if each is not None), None),
}
