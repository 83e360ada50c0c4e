"""Whether a message comes from the domain in its From header."""

import logging
import re
from email.utils import getaddresses

import dkim
from dkim.util import InvalidTagValueList, parse_tag_value

from core.errors import PassingError
from files.mime import header_values
from ingestion.verifying.keys import Keys
from ingestion.verifying.stamps import says_failed, says_passed
from records.models import SenderVerdict

MOST_SIGNATURES = 5
# A signature covers the last of each, and a reader is shown the first.
SINGLE_FIELDS = ("from", "subject", "content-type", "content-transfer-encoding")
# A stray line may be a header to whoever checks the signature, and text to SPARK's lenient parser.
_WELL_FORMED = re.compile(
    rb"(?:From [^\r\n]*+\r?\n)?"  # An mbox's first line.
    rb"(?:(?!--)[!-9;-~]{1,200}+:[^\r\n]*+\r?\n(?:[ \t][^\r\n]*+\r?\n)*+)++(?:\r?\n|\Z)"
)
# The library logs each bad key as an error, though that is no fault of this installation.
_SILENT = logging.Logger(__name__, logging.CRITICAL)


def judge_sender(raw: bytes, address: str, stamp: str, keys: Keys) -> tuple[SenderVerdict, str]:
    """With the reason. It raises PassingError if DNS must be asked again."""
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
        message = dkim.DKIM(raw, logger=_SILENT)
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
        except PassingError as error:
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
