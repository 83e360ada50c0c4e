"""Looking saved emails up, for the steps that read them."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from core.iterables import batched
from files import blobs
from files.mime import parse
from records.models import Attachment, SavedEmail


@dataclass(frozen=True)
class EmailFacts:
    received: datetime
    sender: str
    from_address: str
    subject: str
    sequence: int  # Orders the emails that were received in one second.
    fingerprint: str


def facts_of(ids: Iterable[int | None]) -> dict[int, EmailFacts]:
    """By id. An email that no longer exists is left out."""
    fields = ("pk", "received", "sender", "from_address", "subject", "sequence", "fingerprint")
    return {
        row[0]: EmailFacts(*row[1:])
        for batch in batched({pk for pk in ids if pk is not None}, 500)
        for row in SavedEmail.objects.filter(pk__in=batch).values_list(*fields)
    }


def html_of(email: int) -> str:
    """Its body as it was sent, or nothing if that is plain text."""
    original = SavedEmail.objects.values_list("original", flat=True).get(pk=email)
    return parse(blobs.read(original)).html


def plain_text_of(email: int) -> str:
    return SavedEmail.objects.values_list("body", flat=True).get(pk=email)


def email_of(file: int) -> int | None:
    return Attachment.objects.filter(file=file).values_list("email", flat=True).first()
