"""What the steps on tables may know of an email."""

from collections.abc import Collection

from files import blobs
from files.mime import parse
from ingestion.models import Attachment, SavedEmail
from tables.emails import EmailFacts, EmailStore


def _facts(ids: Collection[int]) -> dict[int, EmailFacts]:
    fields = ("pk", "received", "sender", "from_address", "subject", "sequence")
    found = SavedEmail.objects.filter(pk__in=ids).values_list(*fields)
    return {row[0]: EmailFacts(*row[1:]) for row in found}


def _html(pk: int) -> str:
    original = SavedEmail.objects.values_list("original", flat=True).get(pk=pk)
    return parse(blobs.read(original)).html


def _text(pk: int) -> str:
    return SavedEmail.objects.values_list("body", flat=True).get(pk=pk)


def _of_file(file: int) -> int | None:
    return Attachment.objects.filter(file=file).values_list("email", flat=True).first()


EMAIL_STORE = EmailStore(_facts, _html, _text, _of_file)
