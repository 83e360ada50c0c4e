"""A table's cells as a database column takes them. One that would be changed is refused."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, time, tzinfo
from decimal import Decimal
from functools import partial
from typing import Any
from uuid import UUID

import sqlalchemy as sql
from sqlalchemy.types import TypeEngine

from common.text import as_text
from outbound.databases.systems import MYSQL

_TRUTHS = {"true": True, "1": True, "false": False, "0": False}
_FRACTION = re.compile(r":\d\d[.,](\d+)")
_MONEY_PLACES = {"mssql": 4, "postgresql": 2}


class Misfit(Exception):
    def __init__(self, place: int) -> None:
        self.place = place


def fitted(
    cells: Sequence[Any], column: TypeEngine[Any], dialect: str, plain: bool, zone: tzinfo
) -> list[Any]:
    """Raises Misfit for the first that the column cannot hold. `plain` makes 1.50 into 1.5."""
    if not {str, type(None)}.issuperset(map(type, cells)):
        as_number = plain or isinstance(column, sql.Integer | sql.Numeric | sql.Float)
        cells = [_text_of(cell, as_number) for cell in cells]
    fit, values = _rule_for(column, dialect, zone), dict.fromkeys(cells)
    for text in values:
        try:
            if text is not None:
                values[text] = fit(plain_number(Decimal(text)) if plain else text)
        except (ValueError, ArithmeticError):
            raise Misfit(cells.index(text)) from None
    return [values[text] for text in cells]


def spelt(value: Any) -> str | None:
    """A fitted value of a key or scope, in one spelling."""
    if value is None:
        return None
    return plain_number(value) if isinstance(value, Decimal) else str(value)


def plain_number(number: Decimal) -> str:
    """1.50 and 1.5 are one key."""
    text = f"{number:f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def _text_of(cell: Any, as_number: bool) -> str | None:
    if isinstance(cell, bool):
        return str(int(cell) if as_number else cell).lower()
    return None if cell is None else as_text(cell)


def _rule_for(column: TypeEngine[Any], dialect: str, zone: tzinfo) -> Callable[[str], Any]:
    """It raises ValueError or ArithmeticError if the column cannot hold the text as it is."""
    if isinstance(column, sql.Boolean):
        return _truth
    if isinstance(column, sql.Integer):
        return _integer
    if isinstance(column, sql.Float) or (isinstance(column, sql.Numeric) and dialect == "sqlite"):
        scale = None if dialect == "sqlite" else column.scale
        return partial(_float, _has_six_digits(column, dialect), scale)
    if isinstance(column, sql.Numeric):
        return partial(_number, column.scale)
    if isinstance(column, sql.Date | sql.DateTime):
        moment = partial(_moment, column, dialect, zone if holds_instants(column, dialect) else UTC)
        return (lambda text: moment(text).isoformat()) if dialect == "sqlite" else moment
    if isinstance(column, sql.Uuid):
        return UUID
    if dialect == "sqlite":  # It keeps text as it is, whatever the column says.
        return str
    if isinstance(column, sql.Time):
        return partial(_time, _second_places(column, dialect))
    if _name_of(column).endswith("MONEY"):
        return lambda text: plain_number(_number(_MONEY_PLACES.get(dialect), text))
    if isinstance(column, sql.Enum) and dialect in MYSQL:  # It takes A, and 1, for a.
        return partial(_choice, column.enums)
    if isinstance(column, sql.String):
        return partial(_text, column, _code_page(column, dialect), dialect == "postgresql")
    return _without_nul if dialect == "postgresql" else str


def _name_of(column: TypeEngine[Any]) -> str:
    return type(column).__name__


def holds_instants(column: TypeEngine[Any], dialect: str) -> bool:
    """Any other column takes a time with no zone as it is written."""
    if dialect == "sqlite" or not isinstance(column, sql.DateTime):
        return False
    return column.timezone or _name_of(column) == (
        "TIMESTAMP" if dialect in MYSQL else "DATETIMEOFFSET"
    )


def _has_six_digits(column: TypeEngine[Any], dialect: str) -> bool:
    if dialect in MYSQL:
        return _name_of(column) == "FLOAT"
    return dialect != "sqlite" and _name_of(column) in ("REAL", "BINARY_FLOAT")


def _second_places(column: TypeEngine[Any], dialect: str) -> int:
    """How many decimals of a second it keeps, of the six that Python does."""
    if dialect in MYSQL:
        return getattr(column, "fsp", None) or 0
    # SQL Server's DATETIME counts in 300ths.
    usual = {("mssql", "DATETIME"): 2, ("mssql", "SMALLDATETIME"): 0, ("oracle", "DATE"): 0}
    places = usual.get((dialect, _name_of(column)), getattr(column, "precision", None))
    return 6 if places is None else min(places, 6)


def _code_page(column: sql.String, dialect: str) -> str:
    """SQL Server's VARCHAR turns any other character into `?`. All its code pages hold ASCII."""
    collation = column.collation or ""
    if (
        dialect != "mssql"
        or isinstance(column, sql.Unicode | sql.UnicodeText)
        or "UTF8" in collation
    ):
        return ""
    return "cp1252" if collation.startswith(("Latin1_Gen", "SQL_Latin1_General_CP1_")) else "ascii"


def _text(column: sql.String, code_page: str, refuses_nul: bool, text: str) -> str:
    if text.endswith(" "):  # Too long a text is refused, but its closing spaces are just cut.
        _require(len(text) <= (column.length or len(text)))
        _require(_name_of(column) not in ("CHAR", "NCHAR"))
    if code_page:
        text.encode(code_page)
    return _without_nul(text) if refuses_nul else text


def _choice(choices: Sequence[str], text: str) -> str:
    _require(text in choices)
    return text


def _time(places: int, text: str) -> str:
    fraction = _FRACTION.search(text)
    _require(not fraction or len(fraction[1].rstrip("0")) <= places)
    return text


def _truth(text: str) -> bool:
    _require(text.lower() in _TRUTHS)
    return _TRUTHS[text.lower()]


def _number(scale: int | None, text: str) -> Decimal:
    number = Decimal(text)
    _require(number.is_finite() and abs(number.adjusted()) < 1000)
    _require(scale is None or len(plain_number(number).partition(".")[2]) <= scale)
    return number


def _integer(text: str) -> int:
    number = _number(0, text)
    _require(-(2**63) <= number < 2**63)
    return int(number)


def _float(has_six_digits: bool, scale: int | None, text: str) -> float:
    number = _number(scale, text)
    _require(Decimal(repr(float(number))) == number)
    _require(not has_six_digits or Decimal(f"{number:.6g}") == number)
    return float(number)


def _moment(column: TypeEngine[Any], dialect: str, zone: tzinfo, text: str) -> date:
    is_day = not isinstance(column, sql.DateTime)
    moment = datetime.fromisoformat(_time(0 if is_day else _second_places(column, dialect), text))
    _require(not moment.second or _name_of(column) != "SMALLDATETIME")
    if not isinstance(column, sql.DateTime):
        _require(moment.time() == time())
        return moment.date()
    if not moment.tzinfo:  # The first and last year stand for "never", and have no room to shift.
        moment = moment.replace(tzinfo=zone if 1 < moment.year < 9999 else UTC)
    moment = moment.astimezone(UTC)  # So that the server's own time zone changes nothing.
    return moment if column.timezone and dialect != "sqlite" else moment.replace(tzinfo=None)


def _without_nul(text: str) -> str:
    _require("\0" not in text)
    return text


def _require(fits: bool) -> None:
    if not fits:
        raise ValueError
