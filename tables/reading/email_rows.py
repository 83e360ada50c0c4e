"""An email's body as rows in which to seek fields."""

from itertools import islice, zip_longest

from formats.fields.rows import Rows, rows_of_html, rows_of_text
from records.bodies import html_of, plain_text_of
from records.lookups import facts_of
from tables.reading.body import MOST_FORWARDS, html_messages, plain_messages, require_whole


def body_parts(subject: str, text: str, html: str) -> list[Rows]:
    """The sender's text and then HTML, and the same of what is forwarded. Never what is quoted."""
    require_whole(text)
    texts = list(islice(plain_messages(text, subject), MOST_FORWARDS))
    pages = list(islice(html_messages(html, subject), MOST_FORWARDS))
    # If only one of the two shows where a quotation starts, the other holds it unmarked.
    if pages != [html] and texts == [text]:
        texts = []
    elif pages == [html] and texts != [text]:
        pages = []
    messages = zip_longest(map(rows_of_text, texts), map(rows_of_html, pages))
    return [rows for message in messages for rows in message if rows]


def parts_of(email: int | None, where: str) -> list[Rows]:
    """A stored email's subject or body."""
    if not email:
        return []
    subject = facts_of([email])[email].subject
    if where == "subject":
        return [rows_of_text(subject)]
    return body_parts(subject, plain_text_of(email), html_of(email))
