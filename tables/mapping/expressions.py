"""Expressions on a row's cells, such as `round([Net Assets] / Shares, 4)`.

There are no loops, powers or attributes, and every value is capped, so one costs little to run.
Each part is worked out for many rows at a time.
"""

import ast
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal, DecimalException
from itertools import compress, count
from typing import Annotated, Any

from pydantic import AfterValidator

from common.errors import listed
from formats.mime.charsets import storable
from tables.mapping.functions import (
    EXACT,
    FUNCTIONS,
    MOST_DIGITS,
    ON_NUMBERS,
    OPERATORS,
    add_to_written,
    refuse_joined_amounts,
)

LONGEST = 1000
MOST_PARTS = 200
_TEXT_OR_COLUMN = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\[((?:[^]]|]])+)]""")
_CHOICES = ("coalesce", "min", "max")
_ALLOWED = (
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.And, ast.Or, ast.Compare, ast.IfExp),
    *(ast.Call, ast.Name, ast.Load, ast.Constant, *OPERATORS),
)


def are_numbers(values: Sequence[Any]) -> bool:
    return set(map(type, values)) == {Decimal}


class _Rows:
    """Works out the parts of an expression that has been checked."""

    def __init__(self, columns: Mapping[str, Sequence[Any]], size: int, adds: bool) -> None:
        """With `adds`, a + is known to be meant for numbers."""
        self._columns, self._size, self._adds = columns, size, adds

    def values(self, part: Any) -> Sequence[Any]:
        found: Sequence[Any]
        match part:
            case ast.Constant():
                return [part.value] * self._size
            case ast.Name():
                return self._columns[part.id]
            case ast.UnaryOp():
                return self._applied(OPERATORS[type(part.op)], part.operand)
            case ast.Call(func=ast.Name(id=name)):
                return self._applied(FUNCTIONS[name], *part.args)
            case ast.BinOp(op=ast.Add()) if _is_text(part.left) or _is_text(part.right):
                return self._applied(add_to_written, part.left, part.right)
            case ast.BinOp():
                return self._arithmetic(type(part.op), *map(self.values, (part.left, part.right)))
            case ast.Compare(ops=[first, *further], comparators=[second, *others]):
                found = self._applied(OPERATORS[type(first)], part.left, second)
                rest = ast.Compare(second, further, others)
                return self._where(found, rest, found) if further else found
            case ast.BoolOp():
                found = self.values(part.values[0])
                for each in part.values[1:]:
                    goes_on = found if isinstance(part.op, ast.And) else _negated(found)
                    found = self._where(goes_on, each, found)
                return found
        test = self.values(part.test)
        return self._where(_negated(test), part.orelse, self._where(test, part.body, test))

    def _applied(self, function: Callable[..., Any], *parts: ast.expr) -> list[Any]:
        if not parts:
            return [function()] * self._size
        return list(map(function, *map(self.values, parts)))

    def _arithmetic(self, kind: type, left: Sequence[Any], right: Sequence[Any]) -> list[Any]:
        if kind in ON_NUMBERS and are_numbers(left) and are_numbers(right):
            with suppress(DecimalException):  # The checks below have the words for it.
                return list(map(ON_NUMBERS[kind], left, right))
        if kind is ast.Add and self._adds and str in set(map(type, left)):
            for pair in zip(left, right, strict=True):
                refuse_joined_amounts(*pair)
        return list(map(OPERATORS[kind], left, right))

    def _where(self, test: Sequence[Any], part: ast.expr, otherwise: Sequence[Any]) -> list[Any]:
        """It is worked out only where `test` holds, as it may fail in the other rows."""
        found, places = list(otherwise), list(compress(count(), test))
        if places:
            columns = {name: list(compress(each, test)) for name, each in self._columns.items()}
            rows = _Rows(columns, len(places), self._adds)
            for at, value in zip(places, rows.values(part), strict=True):
                found[at] = value
        return found


def _is_text(part: ast.AST) -> bool:
    return isinstance(part, ast.Constant) and isinstance(part.value, str)


def _negated(values: Sequence[Any]) -> list[bool]:
    return list(map(operator.not_, values))


class Expression:
    """Raises ValueError, with a sentence, for what cannot be read or worked out."""

    def __init__(self, text: str, of_numbers: bool = False) -> None:
        """`of_numbers` says that its result, or a column in it, should have numbers."""
        if len(text) > LONGEST:
            raise ValueError(f"An expression can have {LONGEST:,} characters at most")
        self._bracketed: dict[str, str] = {}
        self._source = " ".join(_TEXT_OR_COLUMN.sub(self._as_name, text).strip().splitlines())
        try:
            self._tree = ast.parse(self._source, mode="eval").body
        except (SyntaxError, RecursionError, MemoryError):
            raise ValueError(
                "This expression cannot be read. Put a column's name in square brackets and "
                'text in quotes, as in: [Net Assets] / 100 if Fund == "Macro" else 0'
            ) from None
        parts = list(ast.walk(self._tree))
        if sum(isinstance(part, ast.expr) for part in parts) > MOST_PARTS:
            raise ValueError("This expression has too many parts. Split it over two columns")
        for part in parts:
            self._prepare(part)
        called = [part.func for part in parts if isinstance(part, ast.Call)]
        works_on_text = any(getattr(each, "id", "") not in _CHOICES for each in called) or any(
            map(_is_text, parts)
        )
        self._adds = of_numbers and not works_on_text
        self._columns = {
            part.id: self._bracketed.get(part.id, part.id)
            for part in parts
            if isinstance(part, ast.Name) and part not in called
        }

    @property
    def columns(self) -> list[str]:
        return list(self._columns.values())

    def values(self, column: Callable[[str], Sequence[Any]], size: int) -> Sequence[Any]:
        """For so many rows. `column` gives the values of the column with a name."""
        columns = {name: column(each) for name, each in self._columns.items()}
        try:
            return _Rows(columns, size, self._adds).values(self._tree)
        except (DecimalException, OverflowError):
            raise ValueError(
                f"Its result is no date, or has more than {MOST_DIGITS} digits"
            ) from None
        except TypeError:
            raise ValueError("It gives a function the wrong number or kind of values") from None

    def _as_name(self, found: re.Match[str]) -> str:
        if found[1] is None:
            return found[0]
        name = f"_bracketed_{len(self._bracketed)}"
        self._bracketed[name] = found[1].replace("]]", "]").strip()
        return f" {name} "

    def _prepare(self, part: ast.AST) -> None:
        if not isinstance(part, _ALLOWED):
            raise ValueError(
                "An expression can only use columns, numbers, text, + - * / %, comparisons, "
                f"and, or, not, if and else, and these functions: {listed(FUNCTIONS)}"
            )
        if isinstance(part, ast.Call) and getattr(part.func, "id", "") not in FUNCTIONS:
            raise ValueError(f"There is no such function. Functions: {listed(FUNCTIONS)}")
        if isinstance(part, ast.Constant) and storable(text := str(part.value)) != text:
            raise ValueError("An escape in its text stands for no character. Write a \\ as \\\\")
        if isinstance(part, ast.Constant) and not isinstance(part.value, str | bool | None):
            # From its own digits: Python has already rounded 0.1 to a float.
            digits = ast.get_source_segment(self._source, part) or ""
            try:
                part.value = EXACT.create_decimal(digits.replace("_", ""))  # type: ignore[assignment]
            except DecimalException:
                raise ValueError(f"{digits[:40]} is no number that can be used here") from None


def _readable(text: str) -> str:
    if text:
        Expression(text)
    return text


ExpressionText = Annotated[str, AfterValidator(_readable)]
