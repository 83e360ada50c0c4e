"""Files that a workflow's step makes or fetches."""

import re
from collections.abc import Mapping
from email.message import Message
from typing import Any
from urllib.parse import unquote, urlsplit

from django.db import transaction

from common.text import fingerprint
from core.events import raise_events
from core.net.http import Reply
from files.events import file_received
from files.models import File
from files.search import index_files
from files.store import blobs
from formats.mime.filenames import made_up_name, safe_name, type_by_content, type_by_name
from vaults.models import Vault


def kept_file(vault: Vault, key: str) -> File | None:
    """The file that `keep_file` has stored for this key, if any."""
    return File.objects.filter(event_key=_event_key(vault, key)).first()


def keep_file(name: str, data: bytes, vault: Vault, key: str, cause: Mapping[str, Any]) -> File:
    """Store a file and raise its File Received event, once for each key.

    Call it in the step's transaction. To keep that short, call `store_bytes` before it.
    """
    if file := kept_file(vault, key):
        return file
    (blob,) = blobs.store({blobs.sha256_of(data): data})
    name = safe_name(name)
    with transaction.atomic():
        # Two runs with the same key take turns, so the second finds the first one's file.
        Vault.objects.select_for_update(no_key=True).get(pk=vault.pk)
        if file := kept_file(vault, key):
            return file
        blobs.register([blob])
        file = File.objects.create(
            blob=blob,
            name=name,
            content_type=type_by_name(name) or "application/octet-stream",
            vault=vault,
            event_key=_event_key(vault, key),
            identity=_event_key(vault, key),
        )
        index_files([file])
        if not vault.is_personal:
            raise_events([file_received(file, {}, dict(cause), quiet=False)])
    return file


def store_bytes(data: bytes) -> None:
    """The slow part of `keep_file`, which needs no transaction."""
    blobs.store({blobs.sha256_of(data): data})


def _event_key(vault: Vault, key: str) -> str:
    return fingerprint("made", vault.pk, key)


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
