"""A table's cells as a database column takes them. One that would be changed is refused."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

import sqlalchemy as sql
from sqlalchemy.types import TypeEngine

from workflows.tags import as_text

_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


def new_type(kind: str, dialect: str, indexed: bool) -> TypeEngine[Any]:
    """For a column of a table that SPARK makes."""
    if kind == "number" and dialect != "sqlite":  # SQLite would keep only 15 digits.
        return sql.Numeric() if dialect == "postgresql" else sql.Numeric(38, 12)
    if kind in ("date", "datetime"):
        return sql.Date() if kind == "date" else sql.DateTime(timezone=True)
    if kind == "boolean":
        return sql.Boolean()
    return sql.Unicode(255) if indexed and dialect not in ("postgresql", "sqlite") else sql.Text()


def fitted(value: Any, column: TypeEngine[Any], dialect: str) -> Any:
    """Raises ValueError or ArithmeticError if the column cannot hold it as it is."""
    if value is None:
        return None
    text = str(value).lower() if isinstance(value, bool) else as_text(value)
    if isinstance(column, sql.Boolean):
        _require(text.lower() in _TRUTHS)
        return _TRUTHS[text.lower()]
    if isinstance(column, sql.Integer | sql.Numeric | sql.Float):
        return _number(Decimal(int(value) if isinstance(value, bool) else text), column, dialect)
    if isinstance(column, sql.Date | sql.DateTime):
        moment = _moment(datetime.fromisoformat(text), column, dialect)
        return moment.isoformat() if dialect == "sqlite" else moment
    return UUID(text) if isinstance(column, sql.Uuid) else text


def _number(number: Decimal, column: TypeEngine[Any], dialect: str) -> Any:
    _require(number.is_finite() and abs(number.adjusted()) < 1000)
    decimals = len(plain_number(number).partition(".")[2])
    if isinstance(column, sql.Integer):
        _require(not decimals and -(2**63) <= number < 2**63)
        return int(number)
    if isinstance(column, sql.Float) or dialect == "sqlite":
        _require(Decimal(repr(float(number))) == number)
        if isinstance(column, sql.REAL) and dialect == "postgresql":  # It holds six digits.
            _require(Decimal(f"{number:.6g}") == number)
        return float(number)
    scale = getattr(column, "scale", None)
    _require(scale is None or decimals <= scale)
    return number


def _moment(moment: datetime, column: TypeEngine[Any], dialect: str) -> date:
    if not isinstance(column, sql.DateTime):
        _require(moment.time() == time())
        return moment.date()
    # UTC either way, so that the server's own time zone changes nothing.
    moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    return moment if column.timezone and dialect != "sqlite" else moment.replace(tzinfo=None)


def plain_number(number: Decimal) -> str:
    """1.50 and 1.5 are one key."""
    text = f"{number:f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def _require(fits: bool) -> None:
    if not fits:
        raise ValueError
