"""The files, bodies and messages that a step's input stands for."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import chain

from core.iterables import batched
from files import blobs
from files.models import File
from ingestion.saving.earlier import rows_saved_earlier
from outbound.copying.settings import CopyFilesSettings
from records.models import SavedEmail
from workflows.engine.step import Step
from workflows.table import Row


@dataclass(frozen=True)
class Item:
    row: Row
    number: int  # Of its row.
    email: SavedEmail | None
    name: str
    content_type: str
    sha256: str
    file: File | None = None
    text: bytes | None = None  # A body, which is not in the file store.

    @property
    def arrived(self) -> datetime:
        known = self.email.received if self.email else self.file and self.file.created_at
        assert known
        return known

    @property
    def identity(self) -> tuple[str, str]:
        """It stays the same when an email is saved anew."""
        of = self.file.identity if self.file else self.email and self.email.shown_key
        return of or "", self.sha256

    def read(self) -> bytes:
        return blobs.read(self.sha256) if self.text is None else self.text


def items_of(step: Step, settings: CopyFilesSettings) -> Iterator[Item]:
    rows = step.rows()
    if settings.include_emails_already_saved:
        rows = chain(rows, rows_saved_earlier(step.input))
    for batch in batched(_firsts(rows), 100):
        files = File.objects.in_bulk([pk for _, row in batch for pk in row.files])
        emails = SavedEmail.objects.defer("body").in_bulk([row.record for _, row in batch])
        for number, row in batch:
            email = emails.get(row.record)
            if settings.attachments:
                for file in (files[pk] for pk in row.files if pk in files):
                    yield Item(row, number, email, file.name, file.content_type, file.blob_id, file)
            if email:
                yield from _of_email(email, row, number, settings)


def _firsts(rows: Iterator[Row]) -> Iterator[tuple[int, Row]]:
    """Many rows may have been read from one file."""
    seen = set()
    for number, row in enumerate(rows, 1):
        if row.identity not in seen:
            seen.add(row.identity)
            yield number, row


def _of_email(
    email: SavedEmail, row: Row, number: int, settings: CopyFilesSettings
) -> Iterator[Item]:
    title = " ".join(str(email)[:100].split())
    if settings.bodies:
        text = SavedEmail.objects.values_list("body", flat=True).get(pk=email.pk).encode()
        kind = "text/plain; charset=utf-8"
        yield Item(row, number, email, f"{title}.txt", kind, blobs.sha256_of(text), text=text)
    if settings.original_messages:
        yield Item(row, number, email, f"{title}.eml", "message/rfc822", email.original_id)
