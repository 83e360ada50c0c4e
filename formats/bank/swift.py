"""Tells SWIFT statements by their content."""

import re

from formats.bank.mt535 import holdings_source
from formats.bank.mt940 import statements_in
from formats.bank.statements import cash_source
from formats.tables.grid import Source
from formats.tables.options import ReadOptions

# Banks put a few lines of their own above the first field. A quote there means a cell of CSV.
_START = re.compile(r'(?:[^"]{0,1000}?(?:[\r\n]|\{4:))??[\x01\x02]?:(20:|16R:GENL)')
_ACCOUNT = re.compile(r"[\r\n]:25P?:")
_CASH = re.compile(r"[\r\n]:(?:6[012][FM]?|34F):")


def is_swift(head: str) -> bool:
    start = _START.match(head)
    return bool(start and (start[1] != "20:" or (_ACCOUNT.search(head) and _CASH.search(head))))


def swift_source(text: str, options: ReadOptions) -> Source:
    start = _START.match(text)
    if start and start[1] != "20:":
        return holdings_source(text, options.sheet, options.check_totals)
    return cash_source(statements_in(text, options.check_totals), options.sheet)
