"""The table in an email's body, if it has one."""

import io
from itertools import islice

from core.deadline import Deadline
from core.errors import InvalidInput
from files.formats.grid import sheets_named
from files.formats.markup import html_tables
from files.formats.prose import ROWS_JUDGED, is_data, is_spaced, without_letter
from files.formats.tables import ReadOptions, cells_as_they_stand, is_table
from files.mime import TEXT_CUT
from records.emails import html_of, plain_text_of
from tables.reading.inputs import HEAD_BYTES, Input


def body_of(email: int, subject: str, options: ReadOptions, deadline: Deadline) -> Input | None:
    html, plain = html_of(email), plain_text_of(email)
    sheet = _data_table(html, options.sheet) if "<table" in html.lower() else ""
    text = html if sheet else without_letter(plain, keep_foot=options.skip_footer is not None)
    # With the mark, the reader ignores any other encoding that the page declares.
    data = text.encode("utf-8-sig")
    if not sheet and not _is_delimited(text, deadline):
        return None

    def opened() -> io.BytesIO:
        if plain.endswith(TEXT_CUT):
            raise InvalidInput("It is too long to be read whole. Ask the sender to attach it.")
        return io.BytesIO(data)

    name = "body.html" if sheet else "body"
    return Input(f"The body of {subject}", name, len(data), opened, None, email, sheet)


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


def _is_delimited(text: str, deadline: Deadline) -> bool:
    if not is_table("body", text.encode()[:HEAD_BYTES]):
        return False
    tight = not is_spaced(text.strip().partition("\n")[0])
    try:
        rows = cells_as_they_stand(io.BytesIO(text.encode("utf-8-sig")), "body", deadline)
        return is_data(list(islice(filter(any, rows), ROWS_JUDGED)), tight)
    except InvalidInput:
        return tight
