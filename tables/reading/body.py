"""The table in an email's body, if it has one."""

import io
from collections.abc import Iterator
from itertools import islice

from core.deadline import Deadline
from core.errors import InvalidInput
from files.formats.grid import sheets_named
from files.formats.markup import html_tables
from files.formats.prose import ROWS_JUDGED, is_data, is_spaced, without_letter
from files.formats.tables import ReadOptions, cells_as_they_stand, is_table
from files.mime import TEXT_CUT
from files.mime.markup import html_to_text
from records.emails import facts_of, html_of, plain_text_of
from tables.reading.inputs import HEAD_BYTES, Input
from tables.reading.quotes import html_messages, plain_messages

MOST_FORWARDS = 10


def body_of(email: int, subject: str, options: ReadOptions, deadline: Deadline) -> Input | None:
    """The sender's own table, or else that of the message which is forwarded."""
    whole = plain_text_of(email)
    messages = islice(_messages(email, whole), MOST_FORWARDS)
    tables = (_table_in(html, plain, options, deadline) for html, plain in messages)
    if not (table := next(filter(None, tables), None)):
        return None
    text, sheet = table
    # With the mark, the reader ignores any other encoding that the page declares.
    data = text.encode("utf-8-sig")

    def opened() -> io.BytesIO:
        if whole.endswith(TEXT_CUT):
            raise InvalidInput("It is too long to be read whole. Ask the sender to attach it.")
        return io.BytesIO(data)

    name = "body.html" if sheet else "body"
    return Input(f"The body of {subject}", name, len(data), opened, None, email, sheet)


def only_quotes_a_table(email: int, options: ReadOptions, deadline: Deadline) -> bool:
    has_table = _table_in(html_of(email), plain_text_of(email), options, deadline)
    return bool(has_table) and not body_of(email, "", options, deadline)


def _messages(email: int, plain: str) -> Iterator[tuple[str, str]]:
    """The HTML and the text of each."""
    html, subject = html_of(email), facts_of([email])[email].subject
    pages = list(islice(html_messages(html, subject), MOST_FORWARDS))
    if pages == [html]:
        for at, text in enumerate(plain_messages(plain, subject)):
            yield "" if at else html, text
    else:  # Text that was made from HTML no longer shows what is quoted.
        yield from ((page, html_to_text(page)) for page in pages)


def _table_in(
    html: str, plain: str, options: ReadOptions, deadline: Deadline
) -> tuple[str, str] | None:
    """The text to read, and which of its HTML tables."""
    has_grid = "<table" in html.lower()
    if has_grid and (sheet := _data_table(html, options.sheet)):
        return html, sheet
    text = without_letter(plain, keep_foot=options.skip_footer is not None)
    return (text, "") if _is_delimited(text, has_grid, deadline) else None


def _data_table(html: str, wanted: str) -> str:
    """Its name. A signature or a letter is laid out as a table too, and may be the largest."""
    try:
        found = html_tables(html)
    except InvalidInput:
        return wanted or "all"  # Reading it reports the fault.
    data = [
        name
        for name, table in found.items()
        if is_data(table.items, table.has_header, in_grid=True)
    ]
    if not data or not wanted:
        return max(data, key=lambda name: found[name].size, default="")
    try:
        return wanted if set(sheets_named(wanted, found)) & set(data) else ""
    except InvalidInput:
        return wanted


def _is_delimited(text: str, has_grid: bool, deadline: Deadline) -> bool:
    if not is_table("body", text.encode()[:HEAD_BYTES]):
        return False
    first = text.strip().partition("\n")[0]
    # Beside HTML tables that hold no data, tabs only stand for the cells of those.
    tight = not is_spaced(first) and not (has_grid and "\t" in first)
    try:
        rows = cells_as_they_stand(io.BytesIO(text.encode("utf-8-sig")), "body", deadline)
        return is_data(list(islice(filter(any, rows), ROWS_JUDGED)), tight)
    except InvalidInput:
        return tight
