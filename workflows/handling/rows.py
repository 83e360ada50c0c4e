"""The row that stands for an email in a step's table."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from core.iterables import batched
from files.models import File
from records.models import SavedEmail
from workflows.models import Handling
from workflows.table import Column, Row

EMAIL_COLUMNS: list[Column] = [
    {"name": "Subject", "type": "text"},
    {"name": "From", "type": "text"},
    {"name": "Received", "type": "datetime"},
    {"name": "Attachments", "type": "list"},
    {"name": "Record ID", "type": "number"},
]


def email_row(
    subject: str,
    sender: str,
    received: datetime,
    names: list[str],
    record: int | None,
    files: list[int],
) -> Row:
    headings = [column["name"] for column in EMAIL_COLUMNS]
    values = dict(zip(headings, [subject, sender, received, names, record], strict=True))
    return Row(values, files, record)


def rows_of(handlings: Sequence[Handling]) -> Iterator[Row]:
    """Each with the files that are left to do."""
    for batch in batched(handlings, 200):
        emails = SavedEmail.objects.defer("body").in_bulk([each.email_id for each in batch])
        files = File.objects.only("name").in_bulk([pk for each in batch for pk in each.files_left])
        for each in batch:
            email, own = emails[each.email_id], [pk for pk in each.files_left if pk in files]
            names = [files[pk].name for pk in own]
            yield email_row(email.subject, email.sender, email.received, names, email.pk, own)
