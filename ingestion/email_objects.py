"""The Email template of a data object, and its records as they are exported."""

import shutil
from collections.abc import Iterator
from datetime import UTC
from pathlib import Path
from typing import Any

from django.db.models import Prefetch, QuerySet

from files import blobs
from files.models import File
from ingestion.models import Attachment, SavedEmail
from tables.kinds import Kind
from tables.models import DataObject
from workflows.table import Column

COLUMNS: list[Column] = [
    {"name": "id", "type": "number"},
    {"name": "subject", "type": "text"},
    {"name": "from", "type": "text"},
    {"name": "from_address", "type": "text"},
    {"name": "to", "type": "text"},
    {"name": "cc", "type": "text"},
    {"name": "received", "type": "datetime"},
    {"name": "body", "type": "text"},
    {"name": "attachments", "type": "list"},
    {"name": "attachments_not_saved", "type": "list"},
    {"name": "connector", "type": "text"},
    {"name": "account", "type": "text"},
    {"name": "folder", "type": "text"},
    {"name": "link", "type": "text"},
    {"name": "message_id", "type": "text"},
    {"name": "key", "type": "text"},
]


def with_files(emails: QuerySet[SavedEmail]) -> QuerySet[SavedEmail]:
    # Joined: prefetching a foreign key makes a query too deep for SQLite past 1,000 files.
    rows = Prefetch("attachments", Attachment.objects.select_related("file__blob"))
    return emails.prefetch_related(rows, "attachments__file__labels")


def describe_email(email: SavedEmail, folder: Path | None = None) -> dict[str, Any]:
    rows = email.attachments.all()
    return {
        "id": email.pk,
        "subject": email.subject,
        "from": email.sender,
        "from_address": email.from_address,
        "to": email.to,
        "cc": email.cc,
        "received": email.received.astimezone(UTC).isoformat().replace("+00:00", "Z"),
        "body": email.body,
        "attachments": [_describe_file(row.file, folder) for row in rows if row.file],
        "attachments_not_saved": [
            {"name": row.name, "reason": row.reason} for row in rows if not row.file
        ],
        "connector": email.connector,
        "account": email.account,
        "folder": email.folder,
        "link": email.link,
        "message_id": email.message_id,
        "key": email.shown_key,
    }


def _describe_file(file: File, folder: Path | None) -> dict[str, Any]:
    described = {
        "name": file.name,
        "size": file.blob.size,
        "sha256": file.blob_id,
        "content_type": file.content_type,
        "labels": [label.name for label in file.labels.all()],
    }
    return described | {"path": _copy_out(file, folder)} if folder else described


def _copy_out(file: File, folder: Path) -> str:
    # A folder each, since many files share a name.
    path = Path(str(file.pk), file.name)
    (folder / path.parent).mkdir(parents=True, exist_ok=True)
    with blobs.open_blob(file.blob_id) as stored, (folder / path).open("wb") as copy:
        shutil.copyfileobj(stored, copy)
    return path.as_posix()


def _records(source: DataObject, folder: Path | None) -> Iterator[dict[str, Any]]:
    emails = SavedEmail.objects.current().filter(object=source).order_by("-received", "pk")
    for email in with_files(emails).iterator(chunk_size=200):
        yield describe_email(email, folder)


EMAIL = Kind("email", "Email Ingestion", COLUMNS, _records)
