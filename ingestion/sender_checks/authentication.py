"""Whether a message comes from the domain in its From header: DKIM, or a receiver's word."""

import re
from email.utils import getaddresses
from urllib.parse import urlsplit

import dkim
import dns.exception
import dns.name
import dns.resolver
from django.conf import settings
from dkim.util import InvalidTagValueList, parse_tag_value

from common.errors import RetryableError
from formats.mime import header_values
from ingestion.sender_checks.signed_message import SignedMessage, head_of
from records.models import Mailbox, SenderVerdict
from vaults.registry import config_of

LOOKUP_SECONDS = 4.0
# Values of a mailbox's Trusted receiver that are no server's name.
MICROSOFT, NO_RECEIVER = "microsoft", "none"
LONGEST_STAMP = 8000
_TOKEN = re.compile(r'\\.|[()"]|[^\\()"]+', re.S)
_DMARC = re.compile(r"\s*dmarc\s*=\s*(\w+)")
_HEADER_FROM = re.compile(r"\sheader\.from\s*=\s*(\S+)")
MOST_SIGNATURES = 5
# A signature covers the last of each, and a reader is shown the first.
SINGLE_FIELDS = ("from", "subject", "content-type", "content-transfer-encoding")
# A stray line may be a header to whoever checks the signature, and text to SPARK's lenient parser.
_WELL_FORMED = re.compile(
    rb"(?:From [^\r\n]*+\r?\n)?"  # An mbox's first line.
    rb"(?:(?!--)[!-9;-~]{1,200}+:[^\r\n]*+\r?\n(?:[ \t][^\r\n]*+\r?\n)*+)++(?:\r?\n|\Z)"
)


class Keys:
    """It asks once for each name, so that a backlog from one sender costs one lookup."""

    def __init__(self) -> None:
        self._records: dict[bytes, bytes | None] = {}

    def __call__(self, name: bytes, timeout: float = 0) -> bytes:
        """Empty if there is no such key."""
        if name not in self._records:
            self._records[name] = _look_up(name)
        if (record := self._records[name]) is None:
            raise RetryableError("DNS gave no answer about the key of its signature.")
        return record


def _look_up(name: bytes) -> bytes | None:
    try:
        answer = _resolver().resolve(dns.name.from_text(name), "TXT", lifetime=LOOKUP_SECONDS)
    except (dns.exception.Timeout, dns.resolver.NoNameservers, OSError):
        return None
    except dns.resolver.NoResolverConfiguration:
        return None
    except dns.exception.DNSException:  # No such name or record, or no name at all.
        return b""
    return b"".join(answer[0].strings)


def _resolver() -> dns.resolver.Resolver:
    resolver = dns.resolver.Resolver(configure=not settings.DNS)
    if settings.DNS:
        server = urlsplit(f"//{settings.DNS}")
        resolver.port = server.port or 53
        resolver.nameservers = [server.hostname or ""]
    return resolver


def trusted_receiver(mailbox: Mailbox) -> str:
    if mailbox.connection:
        name = getattr(config_of(mailbox.connection), "trusted_receiver", "")
    else:
        name = settings.TRUSTED_RECEIVER if mailbox.kind == "workspace" else ""
    return "" if name.lower() == NO_RECEIVER else name.lower()


def evidence_in(raw: bytes, receiver: str) -> tuple[bool, str]:
    """Whether it may be signed, and its trusted stamp. Every save pays for this."""
    head = head_of(raw)
    return b"dkim-signature" in head.lower(), _stamp_of(head, receiver) if receiver else ""


def _stamp_of(head: bytes, receiver: str) -> str:
    name, origin = "authentication-results", "x-ms-exchange-organization-authas"
    found = header_values(head, [name, origin])
    # Any below the topmost may be the sender's own.
    topmost = next(iter(found[name]), b"")
    stamp = topmost.decode("ascii", "replace").replace("\0", "").strip().lower()
    author = re.split(r"[\s;]", stamp, maxsplit=1)[0]
    if receiver == MICROSOFT:  # Exchange Online seldom names itself.
        trusted = author == "mx.microsoft.com" or author.startswith(("spf=", "dkim="))
        # Mail from inside the tenant may get no stamp, so even the topmost may be a colleague's.
        if any(each.strip().lower() != b"anonymous" for each in found[origin]):
            trusted = trusted and says_failed(stamp)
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


def judge_sender(raw: bytes, address: str, stamp: str, keys: Keys) -> tuple[SenderVerdict, str]:
    """With the reason. It raises RetryableError if DNS must be asked again."""
    domain = address.rpartition("@")[2]
    if says_failed(stamp):
        return SenderVerdict.FAILED, "The receiving server reports that it failed DMARC."
    if not _is_unambiguous(raw, address):
        return SenderVerdict.UNKNOWN, "It has no single sender, or a repeated or malformed header."
    if says_passed(stamp, domain):
        return SenderVerdict.VERIFIED, "The receiving server reports that it passed DMARC."
    if _is_signed_by(domain, raw, keys):
        return SenderVerdict.VERIFIED, "Its domain's DKIM signature is valid."
    return SenderVerdict.UNKNOWN, "No valid signature of its domain covers all of it."


def _is_unambiguous(raw: bytes, address: str) -> bool:
    found = header_values(raw, SINGLE_FIELDS)
    if not _WELL_FORMED.match(raw) or any(len(values) > 1 for values in found.values()):
        return False
    senders = getaddresses([value.decode(errors="replace") for value in found["from"]])
    return [each.lower() for _, each in senders if "@" in each] == [address]


def _is_signed_by(domain: str, raw: bytes, keys: Keys) -> bool:
    try:
        message = SignedMessage(raw)
    except (dkim.DKIMException, IndexError):
        return False
    signatures = [value for name, value in message.headers if name.lower() == b"dkim-signature"]
    shown = {b"from", b"subject"} & {name.lower() for name, _ in message.headers}
    places = [place for place, value in enumerate(signatures) if _could_vouch(value, domain, shown)]
    unanswered = None
    for place in places[:MOST_SIGNATURES]:
        try:
            if message.verify(place, dnsfunc=keys):
                return True
        except RetryableError as error:
            unanswered = error
        except (dkim.DKIMException, ValueError, LookupError, AssertionError):
            continue  # A malformed signature or key.
    if unanswered:
        raise unanswered
    return False


def _could_vouch(signature: bytes, domain: str, fields: set[bytes]) -> bool:
    try:
        tags = parse_tag_value(signature.lower())
    except InvalidTagValueList:
        return False
    signer = tags.get(b"d", b"").decode(errors="replace")
    return (
        "." in signer
        and f".{domain}".endswith(f".{signer}")
        and b"l" not in tags  # Anyone could add to the body.
        and tags.get(b"a") != b"rsa-sha1"
        and fields.issubset(map(bytes.strip, tags.get(b"h", b"").split(b":")))
    )
