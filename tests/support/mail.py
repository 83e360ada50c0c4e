"""Well-formed emails for tests."""

import mimetypes
import uuid
from collections.abc import Mapping
from email import policy
from email.headerregistry import HeaderRegistry
from email.message import EmailMessage, MIMEPart
from functools import cache, lru_cache

UNIQUE = "unique"
# Python's own table, so that the machine's mime.types cannot change a test.
CONTENT_TYPES = mimetypes.MimeTypes()


class _Headers(HeaderRegistry):
    """Python's makes a class for each header that it reads, and most are read again and again."""

    __getitem__ = cache(HeaderRegistry.__getitem__)
    __call__ = lru_cache(500)(HeaderRegistry.__call__)


_SMTP = policy.SMTP.clone(header_factory=_Headers())


def make_email(
    subject: str = "NAV",
    sender: str = "Fabrikam <nav@fabrikam.example>",
    body: str | None = "Today's figures are final.",
    attachments: Mapping[str, bytes] | None = None,
    html: str | None = None,
    inline_images: Mapping[str, bytes] | None = None,
    message_id: str | None = UNIQUE,
    to: str = "Fund Operations <ops@fund.example>",
    headers: Mapping[str, str | None] | None = None,
) -> bytes:
    """Build a message with CRLF line ends.

    `body=None` with `html` gives HTML-only mail. `inline_images` maps a content id to PNG bytes;
    without `html`, HTML that shows them is added. In `headers`, None leaves a header out.
    """
    message = EmailMessage(_SMTP)
    standard = {
        "From": sender,
        "To": to,
        "Subject": subject,
        "Date": "Mon, 02 Mar 2026 06:00:00 +0000",
        "Message-ID": f"<{uuid.uuid4()}@fabrikam.example>" if message_id == UNIQUE else message_id,
    }
    for name, value in {**standard, **(headers or {})}.items():
        if value is not None:
            message[name] = value
    _set_text(message, body, html, inline_images or {})
    for name, data in (attachments or {}).items():
        maintype, subtype = _content_type(name).split("/")
        message.add_attachment(data, maintype, subtype, filename=name)
    return message.as_bytes()


def _set_text(
    message: EmailMessage, body: str | None, html: str | None, images: Mapping[str, bytes]
) -> None:
    if images and html is None:
        html = f"<p>{body or ''}</p>" + "".join(f'<img src="cid:{cid}">' for cid in images)
    if body is not None:
        message.set_content(body, cte="quoted-printable")
    if html is None:
        return
    page = message if body is None else MIMEPart(_SMTP)
    page.set_content(html, "html", cte="quoted-printable")
    for cid, data in images.items():
        page.add_related(data, "image", "png", cid=f"<{cid}>", disposition="inline")
    if page is not message:
        message.make_alternative()
        message.attach(page)


def _content_type(name: str) -> str:
    guess, compression = CONTENT_TYPES.guess_type(name)
    # A message/* part may not be base64-encoded, which is how bytes are attached.
    if guess is None or compression or guess.startswith("message/"):
        return "application/octet-stream"
    return guess
