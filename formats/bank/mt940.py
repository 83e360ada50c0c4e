"""Cash statements: MT940 for a day, and MT942 within one."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from typing import NamedTuple

from formats.bank.statements import Balance, Entry, Statement, missing_page, signed
from formats.bank.tags import AMOUNT, Field, fields_in, number
from formats.tables.values import quoted

_TAGS = re.compile(r":(2[01]|25P?|28C?|13D?|34F|6[02][FM]?|6[145]|86|90[CD]|NS):")
_BALANCE = re.compile(rf"(?P<side>[CD])(?P<day>\d{{6}})(?P<code>[A-Z]{{3}}) *(?P<sum>{AMOUNT})")
_ENTRY = re.compile(
    rf"(?P<day>\d{{6}})(?P<booked>\d{{4}})? *(?P<side>[RE]?[CD])[A-Z]? ?(?P<sum>{AMOUNT})"
    r"(?P<type>[A-Z].{0,3})(?P<references>.*)\n?(?P<more>(?s:.*))"
)
_TOTAL = re.compile(rf"\d{{1,5}}[A-Z]{{3}}(?P<sum>{AMOUNT})")
_PAGE = re.compile(r"(\d{1,9})/(\d{1,9})")
_CURRENCY = re.compile("[A-Z]{3}")
_STRUCTURED = re.compile(r"\d{3}\?\d\d")
_BALANCES = {"60": "Opening", "62": "Closing", "64": "Available", "65": "Forward available"}
_FULL_LINE = 65


class _Page(NamedTuple):
    account: str
    statement: str
    number: int  # 0 if it has none.
    opening: Balance
    closing: Balance
    continues: bool  # Its balances are marked as intermediate ones.
    goes_on: bool


def statements_in(text: str, must_be_whole: bool) -> list[Statement]:
    read = [(_statement(fields), fields) for fields in _messages(text)]
    if must_be_whole:
        _require_pages([page for each in read if (page := _page(*each))])
    return [statement for statement, _ in read]


def _page(statement: Statement, fields: list[Field]) -> _Page | None:
    balances, tags = {e.type: e for e in statement.balances}, {e.tag: e.text for e in fields}
    if "Opening" not in balances or "Closing" not in balances:
        return None
    found = _PAGE.fullmatch(tags.get("28C") or tags.get("28", ""))
    name, number = (found[1], int(found[2])) if found else ("", 0)
    ends = balances["Opening"], balances["Closing"]
    return _Page(statement.account, name, number, *ends, "60M" in tags, "62M" in tags)


def _require_pages(pages: list[_Page]) -> None:
    """Banks number pages in many ways, so it takes two signs to show a gap."""
    openings = Counter((e.account, e.opening.currency, e.opening.amount) for e in pages)
    closings = Counter((e.account, e.closing.currency, e.closing.amount) for e in pages)
    numbers: dict[tuple[str, str, str], set[int]] = defaultdict(set)
    for page in pages:
        numbers[page.account, page.closing.currency, page.statement].add(page.number)
    for page in (each for each in pages if each.number):
        account = page.account, page.closing.currency
        itself = page.opening.amount == page.closing.amount
        own = numbers[*account, page.statement]
        name = f"Statement {page.statement} of account {quoted(page.account)}"
        if page.continues and closings[*account, page.opening.amount] == itself:
            raise missing_page(name, f"the page before page {page.number}")
        is_skipped = page.number + 1 not in own and page.number < max(own)
        leads_nowhere = openings[*account, page.closing.amount] == itself
        if page.goes_on + is_skipped + leads_nowhere > 1:
            raise missing_page(name, f"page {page.number + 1}")


def _messages(text: str) -> Iterator[list[Field]]:
    """Some banks give another account or page no :20: of its own."""
    fields: list[Field] = []
    has_figures = False
    for field in fields_in(text, _TAGS):
        if fields and (field.tag == "20" or (has_figures and field.tag[:2] in ("25", "60"))):
            yield fields
            kept = {"20": (), "25": ("20",), "60": ("20", "25")}[field.tag[:2]]
            fields = list({f.tag[:2]: f for f in fields if f.tag[:2] in kept}.values())
            has_figures = False
        has_figures |= field.tag.startswith("6")
        fields.append(field)
    yield fields


def _statement(fields: list[Field]) -> Statement:
    statement, currency = Statement(), ""
    entries: list[tuple[Field, list[str]]] = []
    last = ""
    for field in fields:
        kind = field.tag[:2]
        if kind == "20":
            statement.name = field.text
        elif kind == "25":
            statement.account = field.text.partition("\n")[0].removeprefix("/")
        elif kind == "34":
            currency = field.parts(_CURRENCY)[0]
        elif kind in _BALANCES:
            statement.balances.append(_balance(field))
            currency = currency or statement.balances[0].currency
        elif kind == "61":
            entries.append((field, []))
        elif kind in ("86", "NS") and last == "61":  # After a balance, it is about the statement.
            entries[-1][1].extend(field.lines)
        last = last if kind in ("86", "NS") else kind
    statement.entries = [_entry(field, details, currency) for field, details in entries]
    _check(statement, fields)
    # One that is sent again may have a new reference, but has the same balances.
    own = (each for each in fields if each.tag != "20" or not statement.balances)
    statement.mark = tuple((each.tag, each.text) for each in own)
    return statement


def _check(statement: Statement, fields: list[Field]) -> None:
    if not statement.account:
        raise statement.fault("names no account")
    stated = {balance.type: balance for balance in statement.balances}
    is_interim = any(field.tag == "34F" for field in fields)
    if "Opening" in stated and "Closing" in stated:
        statement.check(stated["Opening"], stated["Closing"])
    elif not is_interim:
        raise statement.fault("lacks its opening or closing balance, and may be cut short")
    for field in fields:
        if field.tag.startswith("90"):
            _check_total(statement, field)


def _check_total(statement: Statement, field: Field) -> None:
    is_debit, total = field.tag == "90D", number(field.parts(_TOTAL)["sum"])
    amounts = [entry.amount for entry in statement.entries if entry.amount]
    found = sum((abs(each) for each in amounts if (each < 0) == is_debit), Decimal())
    if found != total:
        side = "debits" if is_debit else "credits"
        raise statement.fault(f"does not add up: its {side} come to {found:f}, not {total:f}")


def _day(field: Field, digits: str) -> date:
    year, month, day = int(digits[:2]), int(digits[2:4]), int(digits[4:])
    year += 1900 if year >= 69 else 2000
    if month == 2 and day in (29, 30):  # Interest is dated as if every month had 30 days.
        return date(year, 3, 1) - timedelta(1)
    return field.day(year, month, day)


def _booking_day(field: Field, digits: str, value_day: date) -> date:
    """It has no year, and may lie across a year's end from the value date."""
    days = []
    for year in range(value_day.year - 1, value_day.year + 2):
        with suppress(ValueError):
            days.append(date(year, int(digits[:2]), int(digits[2:])))
    if not days:
        raise field.fault()
    return min(days, key=lambda day: abs(day - value_day))


def _balance(field: Field) -> Balance:
    found = field.parts(_BALANCE)
    amount = signed(number(found["sum"]), found["side"] == "D")
    day = _day(field, found["day"]) if int(found["day"]) else None
    return Balance(day, _BALANCES[field.tag[:2]], amount, found["code"])


def _entry(field: Field, details: list[str], currency: str) -> Entry:
    found = field.parts(_ENTRY)
    value_day, booked = _day(field, found["day"]), found["booked"]
    reference, _, bank_reference = found["references"].partition("//")
    description, party, party_account = _described(details)
    return Entry(
        date=_booking_day(field, booked, value_day) if int(booked or 0) else value_day,
        value_date=value_day,
        amount=signed(number(found["sum"]), found["side"] in ("D", "ED", "RC")),
        currency=currency,
        reference=reference,
        description=description or found["more"],
        counterparty=party,
        counterparty_account=party_account,
        bank_reference=bank_reference,
        type=found["type"],
        reversal=found["side"].startswith("R"),
        status="PDNG" if found["side"].startswith("E") else "BOOK",
    )


def _described(lines: list[str]) -> tuple[str, str, str]:
    """The description, and the other party and its account where subfields such as ?32 say."""
    if not _STRUCTURED.match("".join(lines)):
        # A full line was cut wherever it ended, perhaps within a word.
        return "".join(line if len(line) == _FULL_LINE else f"{line} " for line in lines), "", ""
    parts = re.findall(r"\?(\d\d)((?:(?!\?\d\d).)*)", "".join(lines))

    def joined(*starts: str) -> str:
        return "".join(text for key, text in parts if key.startswith(starts))

    return f"{joined('00')} {joined('2', '6')}", joined("32", "33"), joined("38") or joined("31")
