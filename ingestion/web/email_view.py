"""Shows any message from its bytes.

A page includes `ingestion/email_view.html` with `view=email_view(raw)` and `html_url`, the
address of a view that returns `html_response(raw)`. It also loads `ingestion/email.css`.
"""

from dataclasses import dataclass

from django.http import HttpResponse

from core.errors import SparkError
from core.web.untrusted import sandboxed
from files.mime import Email, UnreadableEmail, parse, split_message
from files.mime.words import header_text
from ingestion.email_html import clean_page

LONGEST_TEXT = 200_000
MOST_HEADERS = 500
LONGEST_HEADER = 10_000


@dataclass(frozen=True)
class EmailView:
    email: Email
    text: str
    text_is_cut: bool
    headers: list[tuple[str, str]]
    images_blocked: int


def email_view(raw: bytes) -> EmailView:
    email = _parsed(raw)
    fields, _ = split_message(raw)
    return EmailView(
        email=email,
        text=email.text[:LONGEST_TEXT],
        text_is_cut=len(email.text) > LONGEST_TEXT,
        headers=[
            (name.title(), header_text(value[:LONGEST_HEADER]))
            for name, value in fields[:MOST_HEADERS]
        ],
        images_blocked=clean_page(email).images_blocked if email.html else 0,
    )


def html_response(raw: bytes) -> HttpResponse:
    """A response of its own, since a `srcdoc` frame would inherit the app's ban on styles."""
    return sandboxed(HttpResponse(clean_page(_parsed(raw)).html))


def _parsed(raw: bytes) -> Email:
    try:
        return parse(raw)
    except UnreadableEmail as error:
        raise SparkError(str(error)) from None
