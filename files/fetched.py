"""What a web server's reply is, and what to call it as a file."""

import re
from email.message import Message
from urllib.parse import unquote, urlsplit

from core.http import Reply
from files.mime.names import made_up_name, safe_name, type_by_content, type_by_name

_PAGE = re.compile(
    rb"(?is)(?:\xef\xbb\xbf)?(?:\s|<\?xml[^>]*>|<!--.*?-->)*+"
    rb"<(?:!doctype\s+html|html|head|body|form|script|meta|title|div)\b"
)
_ASKS_TO_SIGN_IN = re.compile(rb"(?i)type\s*+=\s*+[\"']?password")


def is_web_page(reply: Reply) -> bool:
    """By content: servers call CSV text/html, and send sign-in pages as anything."""
    body = reply.body[:4096]
    if _headers_of(reply).get_content_type() == "text/html" and body.lstrip().startswith(b"<"):
        return True
    return bool(_PAGE.match(body))


def is_sign_in_page(reply: Reply) -> bool:
    return is_web_page(reply) and bool(_ASKS_TO_SIGN_IN.search(reply.body))


def name_of(reply: Reply) -> str:
    headers = _headers_of(reply)
    if given := headers.get_filename():
        return safe_name(given)
    last = unquote(urlsplit(reply.url).path.rpartition("/")[2])
    if type_by_name(last):
        return safe_name(last)
    kind = headers.get_content_type()
    if kind == "application/octet-stream":
        kind = type_by_content(reply.body) or kind
    extension = made_up_name(1, kind).rpartition(".")[2]
    # A bare or unknown ending is that of a script, as in report.aspx.
    keeps_own = "." in last and extension in ("bin", "txt")
    return safe_name(last if keeps_own else f"{last or 'download'}.{extension}")


def _headers_of(reply: Reply) -> Message:
    headers = Message()
    for name in ("content-type", "content-disposition"):
        headers[name] = reply.headers.get(name, "")
    return headers
