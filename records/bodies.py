"""What a saved email says, from its record or its stored original."""

from common.errors import NotFound
from core.accounts.actor import Actor
from files.documents import Document
from files.store import blobs
from formats.containers.base import DECRYPTED
from formats.containers.encrypted_mail import as_opened, encrypted_bodies
from formats.mime import Email, parse
from records.models import Attachment, SavedEmail


def html_of(email: int) -> str:
    """Its body as it was sent, or nothing if that is plain text."""
    original = SavedEmail.objects.values_list("original", flat=True).get(pk=email)
    return with_decrypted(email, parse(blobs.read(original))).html


def with_decrypted(email: int, original: Email) -> Email:
    """A saved email as it reads, with what a key has opened of it."""
    if not (containers := [part.sha256 for part in encrypted_bodies(original)]):
        return original
    rows = Attachment.objects.filter(
        email=email, name=DECRYPTED, inside__blob__in=containers, file__problem=""
    )
    stored = dict(rows.values_list("inside__blob", "file__blob"))
    return as_opened(original, {outer: parse(blobs.read(own)) for outer, own in stored.items()})


def plain_text_of(email: int) -> str:
    return SavedEmail.objects.values_list("body", flat=True).get(pk=email)


def body_document(email: SavedEmail, actor: Actor) -> Document:
    """For the viewer."""
    if not SavedEmail.objects.visible_to(actor).filter(pk=email.pk).exists():
        raise NotFound("There is no such email.")
    return Document.of_body(email.body, html_of(email.pk))
