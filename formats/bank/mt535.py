"""Statements of holdings: MT535."""

import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple

from common.errors import InvalidInput
from formats.bank.statements import missing_page, repeats_note, signed, source_of
from formats.bank.tags import AMOUNT, Field, fields_in, number
from formats.tables.grid import NotATable, Source

_COLUMNS = (
    *("Account", "Date", "ISIN", "Description", "Quantity", "Quantity type", "Price"),
    *("Price unit", "Value", "Currency", "Second value", "Second currency"),
)
_TAGS = re.compile(r":(\d\d[A-Z]):")
_QUALIFIER = r":\w{4}/\w*/"
_DAY = re.compile(_QUALIFIER + r"(\d{4})(\d\d)(\d\d)")
_ACCOUNT = re.compile(_QUALIFIER + "(.*)")
_QUANTITY = re.compile(_QUALIFIER + rf"(?P<unit>\w{{4}})/(?P<minus>N)?(?P<sum>{AMOUNT})")
_MONEY = re.compile(_QUALIFIER + rf"(?P<minus>N)?(?P<unit>[A-Z]{{3}})(?P<sum>{AMOUNT})")
_PRICE = re.compile(
    _QUALIFIER + rf"(?P<kind>\w{{4}})/(?P<minus>N)??(?P<unit>[A-Z]{{3}})?(?P<sum>{AMOUNT})"
)
_SECURITY = re.compile(r"(?:ISIN +(\w{12}))?(.*)", re.DOTALL)
_PAGE = re.compile(r"(\d{1,5})/(MORE|LAST)")
_DEEPEST = 10


@dataclass
class _Block:
    name: str
    fields: list[Field] = field(default_factory=list)
    blocks: list["_Block"] = field(default_factory=list)

    def find(self, tag: str, *qualifiers: str) -> list[Field]:
        starts = tuple(f":{each}/" for each in qualifiers) or ""
        return [f for f in self.fields if f.tag.startswith(tag) and f.text.startswith(starts)]


class _Message(NamedTuple):
    account: str
    day: date | None
    page: str  # Such as 2/MORE.
    rows: list[tuple[Any, ...]]


def holdings_source(text: str, wanted: str, must_be_whole: bool) -> Source:
    given = _messages(_tree(text))
    messages = list({(*each[:3], *each.rows): each for each in given}.values())
    if must_be_whole:
        _require_pages(messages)
    rows = [row for each in messages for row in each.rows]
    source = source_of({"Holdings": (_COLUMNS, rows)}, wanted)
    source.notes.extend(repeats_note(len(given) - len(messages)))
    return source


def _require_pages(messages: list[_Message]) -> None:
    """By day, as some custodians number the pages of all accounts together."""
    pages = [(e.day, int(found[1]), found[2]) for e in messages if (found := _PAGE.match(e.page))]
    announced = Counter((day, page + 1) for day, page, mark in pages if mark == "MORE")
    later = Counter((day, page) for day, page, _ in pages if page > 1 or (day, page) in announced)
    lacking = [*(announced - later), *((day, page - 1) for day, page in later - announced)]
    for day, page in lacking:
        raise missing_page(f"The statement of {day}", f"page {page}")


def _tree(text: str) -> _Block:
    stack = [_Block("")]
    for each in fields_in(text, _TAGS):
        name = each.lines[0].strip()
        if each.tag == "16R" and len(stack) < _DEEPEST:
            stack[-1].blocks.append(_Block(name))
            stack.append(stack[-1].blocks[-1])
        elif each.tag == "16S" and len(stack) > 1 and stack[-1].name == name:
            stack.pop()
        elif each.tag in ("16R", "16S"):
            raise each.fault()
        else:
            stack[-1].fields.append(each)
    if len(stack) > 1:
        raise InvalidInput("The statement is cut short within a block. Ask for it again.")
    return stack[0]


def _messages(root: _Block) -> list[_Message]:
    messages = [_Message("", None, "", [])]
    for block in root.blocks:
        if block.name == "GENL":
            page = "".join(each.text for each in block.find("28E"))
            messages.append(_Message(_account(block), _statement_day(block), page, []))
        elif block.name in ("SUBSAFE", "FIN"):
            account, day, _, rows = messages[-1]
            holder = _account(block) or account
            for inner in [block] if block.name == "FIN" else block.blocks:
                if inner.name == "FIN":
                    rows.append((holder, day, *_holding(inner)))
        elif block.name != "ADDINFO":
            raise _other_message()
    return messages


def _other_message() -> NotATable:
    return NotATable(
        "The file is a SWIFT message, but no statement of cash or holdings. "
        "Ask for an MT940, MT942 or MT535."
    )


def _account(block: _Block) -> str:
    for each in block.find("97", "SAFE"):
        account = each.parts(_ACCOUNT)[1]
        return account.partition("/")[2] if each.tag == "97B" else account  # After its type.
    return ""


def _statement_day(block: _Block) -> date:
    for each in block.find("98", "STAT"):
        return each.day(*map(int, each.parts(_DAY).groups()))
    raise _other_message()


def _figure(found: re.Match[str]) -> tuple[Decimal, str]:
    return signed(number(found["sum"]), bool(found["minus"])), found["unit"] or found["kind"]


def _holding(block: _Block) -> tuple[Any, ...]:
    securities, quantities = block.find("35B"), block.find("93", "AGGR")
    if not securities or not quantities:
        where = f" at line {block.fields[0].line}" if block.fields else ""
        raise InvalidInput(
            f"The holding{where} lacks its security or its quantity. Ask for the statement again."
        )
    isin, description = securities[0].parts(_SECURITY).groups("")
    # Some custodians value only the one balance that makes up the holding.
    valued = [block, *block.blocks] if len(block.blocks) == 1 else [block]
    prices = [f for each in valued for f in each.find("90", "MRKT", "INDC") if f.tag != "90E"]
    values = next(filter(None, (each.find("19A", "HOLD") for each in valued)), [])
    none = (None, "")
    first, second, *_ = [*(_figure(each.parts(_MONEY)) for each in values), none, none]
    price = _figure(prices[0].parts(_PRICE)) if prices else none
    return isin, description, *_figure(quantities[0].parts(_QUANTITY)), *price, *first, *second
