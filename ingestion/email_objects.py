"""The Email template of a data object, and its records as they are exported."""

from array import array
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import IO, Any

from django import forms
from django.db.models import Count, Prefetch, QuerySet
from pydantic import Field

from common.iterables import batched
from core.accounts import audit
from core.accounts.actor import Actor
from core.db import in_order, page_after
from core.models import Scope
from core.output import Absent, Output, UtcTime, optional, read
from files.content import FileOutput, ListedFileOutput, copy_out
from files.models import File
from files.store import blobs
from formats.tables.cells import Cells
from ingestion.search import COLUMN_VALUES, ORDERS, email_filters, select_emails
from records.models import OLDEST_FIRST, Attachment, DataObject, SavedEmail
from tables.kinds import Kind, Place, Records, Selection
from tables.writer import Batch, batches_of
from vaults import policy
from workflows.engine.step import Step
from workflows.handling.history import Handled, history_of
from workflows.table import CHUNK_ROWS, Block, Column, Row, blocks_of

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
    {"name": "verdict", "type": "text"},
    {"name": "hold", "type": "text"},
]


def with_files(emails: QuerySet[SavedEmail]) -> QuerySet[SavedEmail]:
    # Joined: prefetching a foreign key makes a query too deep for SQLite past 1,000 files.
    rows = Attachment.objects.select_related("file__blob", "file__parent", "inside")
    labels = Prefetch("file__labels", to_attr="label_list")
    parts = Prefetch("attachments", rows.prefetch_related(labels), "parts")
    return emails.prefetch_related(parts)  # type: ignore[no-redef]


class NotSavedOutput(Output):
    name: str
    reason: str
    inside: str | Absent = optional(lambda row: row.inside and row.inside.name, "Its container.")


def _files_of(email: SavedEmail) -> list[File]:
    return [row.file for row in email.parts if row.file]


class EmailRecordOutput(Output):
    """An email as a record of its data object, with a field for each of `COLUMNS`."""

    id: int
    subject: str
    sender: str = Field(serialization_alias="from")
    from_address: str
    to: str
    cc: str
    received: UtcTime
    body: str
    attachments: Sequence[ListedFileOutput] = read(_files_of)
    attachments_not_saved: list[NotSavedOutput] = read(
        lambda email: [row for row in email.parts if not row.file]
    )
    connector: str
    account: str
    folder: str
    link: str
    message_id: str
    key: str = read("shown_key")
    verdict: str
    hold: str = read(lambda email: "held" if email.held else "rejected" if email.rejected else "")


class EmailOutput(EmailRecordOutput):
    """A saved email."""

    data_object: int = read("object_id", "Its id.")
    archived: bool = read(lambda email: email.archived_at is not None)
    attachments: list[FileOutput] = read(_files_of)
    workflows: list[Handled] = Field(description="What each did with it, or with a copy.")


def email_output(email: SavedEmail, actor: Actor) -> EmailOutput:
    return EmailOutput.of(email, workflows=history_of([email.fingerprint], actor))


def open_original(email: SavedEmail, actor: Actor) -> IO[bytes]:
    policy.require(actor, Scope.READ, email.vault_id)
    content = blobs.open_blob(email.original_id)
    audit.record(actor, "Downloaded an email", email, private=email.vault.is_personal)
    return content


class EmailRecords(Records):
    columns = COLUMNS

    def __init__(self, sources: Sequence[DataObject], selection: Selection, actor: Actor) -> None:
        emails = select_emails(sources, selection, actor)
        self.emails = in_order(emails, ORDERS, selection.sort or EmailKind.default_sort)

    def __getitem__(self, part: slice) -> list[SavedEmail]:
        shown = self.emails.only(
            "object", "subject", "sender", "received", "verdict", "held", "rejected"
        )
        saved = Prefetch("attachments", Attachment.objects.exclude(file=None), to_attr="saved")
        return list(shown.prefetch_related(saved, "object")[part])

    def count(self) -> int:
        return self.emails.count()

    def described(self, part: slice) -> list[dict[str, Any]]:
        return list(_described(self.emails[part]))

    def page(self, after: Place | None, limit: int) -> tuple[list[dict[str, Any]], Place | None]:
        found, last = page_after(self.emails.only("pk"), after, limit)
        return list(_described(self.emails.filter(pk__in=[each.pk for each in found]))), last

    def batches(self, folder: Path | None = None) -> Iterator[Batch]:
        return batches_of(_described(self.emails, folder))


def _described(
    emails: QuerySet[SavedEmail], folder: Path | None = None
) -> Iterator[dict[str, Any]]:
    for email in with_files(emails).iterator(chunk_size=200):
        record = EmailRecordOutput.of(email).data
        if folder:
            for attachment, file in zip(record["attachments"], _files_of(email), strict=True):
                attachment["path"] = copy_out(file, folder)
        yield record


def _as_row(email: SavedEmail) -> Row:
    values = EmailRecordOutput.of(email).data
    for name in ("attachments", "attachments_not_saved"):
        values[name] = [each["name"] for each in values[name]]
    return Row(values, [file.pk for file in _files_of(email)], email.pk)


# By column, whether it lists the parts that are saved.
_OF_PARTS = {"attachments": True, "attachments_not_saved": False}


def _part_names(emails: Sequence[int], saved: bool) -> list[list[str]]:
    names: dict[int, list[str]] = {pk: [] for pk in emails}
    parts = Attachment.objects.filter(email__in=emails, file__isnull=not saved)
    for email, name in parts.values_list("email", "file__name" if saved else "name"):
        names[email].append(name)
    return list(names.values())


class EmailKind(Kind):
    name = noun = "email"
    group = "Email Ingestion"
    columns = COLUMNS
    icon = "mail"
    default_sort = "-received"
    arrival, commit_order, vault_path = "received", "pk", "vault"
    template = "ingestion/email_table.html"

    def filters(self) -> dict[str, forms.Field]:
        return email_filters()

    def sorts(self, source: DataObject) -> list[str]:
        return list(ORDERS)

    def find(self, source: DataObject, selection: Selection, actor: Actor) -> EmailRecords:
        return EmailRecords([source], selection, actor)

    def search(self, sources: Sequence[DataObject], words: str, actor: Actor) -> Iterator[Records]:
        yield EmailRecords(sources, Selection(words), actor)

    def counts(self, sources: Sequence[DataObject], actor: Actor) -> dict[int, int]:
        emails = select_emails(sources, Selection(), actor)
        return dict(emails.values_list("object").annotate(count=Count("*")))

    def arrivals(self, source: DataObject, actor: Actor) -> QuerySet[SavedEmail]:
        return select_emails([source], Selection(), actor)

    def held_or_rejected(self, source: DataObject) -> list[int]:
        held_back = SavedEmail.objects.held_or_rejected().filter(object=source)
        return list(held_back.values_list("pk", flat=True))

    def cells(self, arrivals: QuerySet[Any], names: Sequence[str]) -> Iterator[dict[str, Cells]]:
        fields = [name for name in names if name not in _OF_PARTS]
        values = (COLUMN_VALUES.get(name, name) for name in fields)
        found = arrivals.order_by("received", "pk").values_list("pk", *values)
        for some in batched(found.iterator(CHUNK_ROWS), CHUNK_ROWS):
            ids, *rest = zip(*some, strict=True)
            columns: dict[str, Any] = dict(zip(fields, rest, strict=True))
            columns |= {
                name: _part_names(ids, _OF_PARTS[name]) for name in names if name in _OF_PARTS
            }
            for name, as_text in (("id", str), ("received", datetime.isoformat)):
                if name in columns:
                    columns[name] = list(map(as_text, columns[name]))
            yield {name: Cells(each) for name, each in columns.items()}

    def read(
        self, source: DataObject, arrivals: QuerySet[Any], closed: Collection[int], step: Step
    ) -> tuple[list[Column], Iterator[Block]]:
        order, emails = OLDEST_FIRST, with_files(SavedEmail.objects.all())
        # One query settles which emails, however long the reading takes.
        ids = arrivals.exclude(vault__in=closed).order_by(*order).values_list("pk", flat=True)
        rows = (
            _as_row(email)
            for some in batched(array("q", ids.iterator()), CHUNK_ROWS)
            for email in emails.filter(pk__in=some).order_by(*order)
        )
        return COLUMNS, blocks_of(rows)


EMAIL = EmailKind()
