"""A receiver's Authentication-Results header (RFC 8601), here called its stamp."""

import re

from django.conf import settings

from files.mime import header_values
from records.models import Mailbox
from vaults.connectors.base import config_of
from vaults.connectors.receivers import MICROSOFT, NO_RECEIVER

LONGEST_STAMP = 8000
_HEADER_END = re.compile(rb"\n\r?\n")
_TOKEN = re.compile(r'\\.|[()"]|[^\\()"]+', re.S)
_DMARC = re.compile(r"\s*dmarc\s*=\s*(\w+)")
_HEADER_FROM = re.compile(r"\sheader\.from\s*=\s*(\S+)")


def trusted_receiver(mailbox: Mailbox) -> str:
    if mailbox.connection:
        name = getattr(config_of(mailbox.connection), "trusted_receiver", "")
    else:
        name = settings.TRUSTED_RECEIVER if mailbox.kind == "workspace" else ""
    return "" if name.lower() == NO_RECEIVER else name.lower()


def evidence_in(raw: bytes, receiver: str) -> tuple[bool, str]:
    """Whether it may be signed, and its trusted stamp. Every save pays for this."""
    head = raw[: end.end()] if (end := _HEADER_END.search(raw)) else raw
    return b"dkim-signature" in head.lower(), _stamp_of(head, receiver) if receiver else ""


def _stamp_of(head: bytes, receiver: str) -> str:
    name = "authentication-results"
    # Any below the topmost may be the sender's own.
    topmost = next(iter(header_values(head, [name])[name]), b"")
    stamp = topmost.decode("ascii", "replace").replace("\0", "").strip().lower()
    author = re.split(r"[\s;]", stamp, maxsplit=1)[0]
    if receiver == MICROSOFT:  # Exchange Online seldom names itself.
        trusted = author == "mx.microsoft.com" or author.startswith(("spf=", "dkim="))
    else:
        trusted = author == receiver
    return stamp[:LONGEST_STAMP] if trusted else ""


def says_failed(stamp: str) -> bool:
    return any(result == "fail" for result, _ in _dmarc_results(stamp))


def says_passed(stamp: str, domain: str) -> bool:
    return len(stamp) < LONGEST_STAMP and _dmarc_results(stamp) == [("pass", [domain])]


def _dmarc_results(stamp: str) -> list[tuple[str, list[str]]]:
    clauses = _without_asides(stamp).split(";")
    return [(hit[1], _HEADER_FROM.findall(each)) for each in clauses if (hit := _DMARC.match(each))]


def _without_asides(stamp: str) -> str:
    """Comments and quoted strings repeat what the sender wrote."""
    kept, depth, quoted = [], 0, False
    for token in _TOKEN.findall(stamp):
        if token == '"' and not depth:
            quoted = not quoted
        elif token in ("(", ")") and not quoted:
            depth = max(0, depth + (1 if token == "(" else -1))
        elif not (depth or quoted):
            kept.append(token)
    return "".join(kept)
