"""What every bank format is read into, and the tables that it gives."""

import datetime
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from common.errors import InvalidInput
from common.text import counted
from formats.tables.column_types import as_text
from formats.tables.grid import Source, check_size, clean, held_sheet, left_out, sheets_named
from formats.tables.values import STORED, quoted

Records = tuple[Sequence[str], Sequence[Sequence[Any]]]  # Column names, and rows.


class Entry(NamedTuple):
    date: datetime.date | None  # When it was booked.
    value_date: datetime.date | None
    amount: Decimal | None
    currency: str
    reference: str = ""
    description: str = ""
    counterparty: str = ""
    counterparty_account: str = ""
    bank_reference: str = ""
    type: str = ""
    reversal: bool = False
    status: str = "BOOK"


class Balance(NamedTuple):
    date: datetime.date | None
    type: str
    amount: Decimal
    currency: str


@dataclass
class Statement:
    name: str = ""
    account: str = ""
    entries: list[Entry] = field(default_factory=list)
    balances: list[Balance] = field(default_factory=list)
    details: list[Entry] = field(default_factory=list)  # Of entries that book several payments.
    # What a repeat of it has too. With none, nothing tells a repeat from more of the same.
    mark: Hashable = None

    def fault(self, what: str) -> InvalidInput:
        return InvalidInput(
            f"Statement {quoted(self.name)} of account {quoted(self.account)} {what}. "
            "Ask the bank for it again."
        )

    def check(self, opening: Balance, closing: Balance) -> None:
        booked = [e for e in self.entries if e.status == "BOOK" and e.currency == opening.currency]
        reached = opening.amount + sum(entry.amount or 0 for entry in booked)
        if (reached, opening.currency) != (closing.amount, closing.currency):
            raise self.fault(
                f"does not add up: the opening balance of {opening.amount:f} and the entries come "
                f"to {reached:f} {opening.currency}, but the closing balance is "
                f"{closing.amount:f} {closing.currency}"
            )


def missing_page(statement: str, which: str) -> InvalidInput:
    return InvalidInput(
        f"{statement} lacks {which}. Ask the bank for all of it. If its pages come as separate "
        "files, turn Check totals off.",
        field="check_totals",
    )


def repeats_note(count: int) -> list[str]:
    return [f"Passed over {counted(count, 'statement')} that the file repeats."] * bool(count)


def signed(amount: Decimal, is_negative: bool) -> Decimal:
    return amount.copy_negate() if is_negative and amount else amount


def column_names(fields: Iterable[str]) -> list[str]:
    return [name.replace("_", " ").capitalize() for name in fields]


def cash_source(given: list[Statement], wanted: str) -> Source:
    statements = list({each.mark or id(each): each for each in given}.values())

    def records(kind: Any, part: str) -> Records:
        rows = [(s.account, *item, s.name) for s in statements for item in getattr(s, part)]
        return ["Account", *column_names(kind._fields), "Statement"], rows

    tables = {"Entries": records(Entry, "entries"), "Balances": records(Balance, "balances")}
    if any(statement.details for statement in statements):
        tables["Details"] = records(Entry, "details")
    source = source_of(tables, wanted)
    source.notes.extend(repeats_note(len(given) - len(statements)))
    if any(entry.status != "BOOK" for each in statements for entry in each.entries):
        source.notes.append("Some entries are not booked. The column Status tells them apart.")
    return source


def source_of(tables: dict[str, Records], wanted: str) -> Source:
    """The first table, unless others are wanted."""
    names = sheets_named(wanted, tables) if wanted else [next(iter(tables))]
    source = Source([], [] if wanted else left_out(names[0], tables))
    for name in names:
        keys, rows = tables[name]
        check_size(len(keys), len(rows))
        source.sheets.append(held_sheet(name, [list(map(_cell, row)) for row in rows], keys))
    return source


def _cell(value: Any) -> str:
    """Written so that it has one reading."""
    if isinstance(value, str):
        return _text(value)
    if isinstance(value, Decimal):
        return f"{STORED}{value:f}"
    return "" if value is None else str(value).lower()


@lru_cache(1000)
def _text(value: str) -> str:
    return as_text(" ".join(clean(value).split()))
