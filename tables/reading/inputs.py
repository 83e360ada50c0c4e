"""What a reading step is to read: files, the files inside them, or an email's body."""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import IO, TypeVar

from django.db.models import QuerySet

from common.deadline import Deadline
from common.errors import SparkError
from common.iterables import batched
from common.text import has_extension, matches_wildcards
from core import prepared
from files.models import File
from files.passwords import FileLocked, readable_bytes
from files.search import type_of
from files.store import blobs
from formats.detection import ENCRYPTED, other_kind
from formats.reader import ReadOptions, is_document, is_table
from records.lookups import email_of, facts_of
from workflows.engine.step import Step
from workflows.models import STOPPED, Review
from workflows.table import Row, Source

Options = TypeVar("Options", bound=ReadOptions)
HEAD_BYTES = 8192
LONG_WORK_BYTES = 5_000_000
_ENCRYPTED_TYPES = ["pgp", "gpg", "p7m", "enc", "aes", "age", "rpmsg"]
_NOTHING_CAME_OUT = (
    "It is an upload, is empty or of an unknown kind, or was saved with Unpack off. "
    "Upload the file inside it."
)
_MAY_BE_ENCRYPTED = (b"%PDF", b"\xd0\xcf\x11\xe0")  # A protected workbook is an OLE file.


@dataclass(frozen=True)
class Input:
    title: str
    name: str  # It tells the reader the format.
    size: int
    open: Callable[[], IO[bytes]]
    file: int | None = None
    email: int | None = None
    sheet: str = ""  # Of an email's HTML tables, the one that holds data.
    blob: object = None  # The same for files with the same bytes.

    def options(self, given: Options) -> Options:
        is_sought = given.table and not given.sheet
        return (
            given.model_copy(update={"sheet": self.sheet})
            if self.sheet and not is_sought
            else given
        )

    def day_of_arrival(self) -> date | None:
        if email := facts_of([self.email]).get(self.email or 0):
            return email.arrived.date()
        return files_with([self.file])[0].created_at.date() if self.file else None

    @property
    def as_row(self) -> Row:
        files = [self.file] if self.file else []
        return Row({}, files, self.email, Source(self.file, self.title, "", 0))


@dataclass(frozen=True)
class Arrival:
    """An email with its files, or files that were handed over by themselves."""

    at: datetime
    title: str
    email: int | None
    files: list[File]
    is_whole_email: bool = False


def _files(**which: object) -> QuerySet[File]:
    return File.objects.filter(**which).select_related("blob", "vault").order_by("pk")


def files_with(ids: Sequence[int]) -> list[File]:
    return prepared.fetch(lambda ids: _files(pk__in=ids), ids)


def files_inside(containers: Sequence[File]) -> Iterator[File]:
    for some in batched((each.pk for each in containers), 500):
        yield from prepared.fetch(lambda ids: _files(parent__in=ids), some)


def innermost(files: Sequence[File]) -> list[File]:
    """Each container gives way to the files inside it."""
    found: dict[int, File] = {}
    inside: dict[int | None, list[File]] = {}
    for each in files_inside(files):
        inside.setdefault(each.parent_id, []).append(each)
    for file in files:
        found |= {e.pk: e for e in (innermost(inside[file.pk]) if file.pk in inside else [file])}
    return list(found.values())


def arrival_of(file: File) -> Arrival:
    return Arrival(file.created_at, file.name, email_of(file.pk), innermost([file]))


def stopped_files(step: Step) -> list[File]:
    """In a retry of the files beside them, those that were rejected or are obsolete."""
    run = step.run
    if not run.original_id or run.decision:
        return []
    due = {pk for files in run.handlings.values_list("failed_files", flat=True) for pk in files}
    stopped = Review.objects.filter(run__in=run.passes, state__in=STOPPED).values("file")
    return [each for each in File.objects.filter(pk__in=stopped) if due and each.pk not in due]


def arrivals(step: Step) -> list[Arrival]:
    """Those of the step's input, once each and oldest first."""
    rows = {row.identity: (row.title, row.is_email) for row in step.rows()}
    facts, found = facts_of(email for email, _ in rows), []
    stopped = stopped_files(step)
    for (email, ids), (title, is_email) in rows.items():
        step.deadline.check()
        files = [each for each in innermost(files_with(ids)) if each not in stopped]
        if email and (known := facts.get(email)):
            found.append(Arrival(known.arrived, title or known.subject, email, files, is_email))
        elif files:
            found.append(Arrival(files[0].created_at, title, None, files))
    # Within one second, emails go by their order of delivery.
    delivered = {email: known.sequence for email, known in facts.items()}
    return sorted(
        found, key=lambda each: (each.at, delivered.get(each.email or 0, 0), each.email or 0)
    )


def matching(files: Sequence[File], patterns: Sequence[str]) -> list[File]:
    return [file for file in files if any(matches_wildcards(file.name, p) for p in patterns)]


def server_file(path: Path) -> Input:
    try:
        if path.is_file():
            path.open("rb").close()
            return Input(path.name, path.name, path.stat().st_size, lambda: path.open("rb"))
    except OSError as error:
        raise SparkError(f"{path} cannot be read: {error.strerror}.", field="path") from None
    raise SparkError(f"There is no file at {path}. Check the path.", field="path")


def files_of_email(email: int) -> list[File]:
    return prepared.fetch(lambda pk: _files(attachment__email=pk, contents=None), email)


def may_be_table(file: File) -> bool:
    return is_shut(file) or is_table(file.name, _head(file))


def may_hold_table(file: File) -> bool:
    return is_document(file.name, _head(file))


def is_shut(file: File) -> bool:
    kind = type_of(file.name)
    return kind == "archive" or (kind == "other" and bool(file.problem))


def is_encrypted(file: File) -> bool:
    """As a whole, unlike a workbook or a PDF with a password."""
    return has_extension(file.name, _ENCRYPTED_TYPES) or other_kind(_head(file)) == ENCRYPTED


def what_it_is(file: File) -> str:
    """If it is plainly no table."""
    if is_encrypted(file):
        return ENCRYPTED
    kind = {"image": "a picture", "pdf": "a PDF"}.get(type_of(file.name)) or other_kind(_head(file))
    return f"{kind}, and {ENCRYPTED}" if kind and file.locked else kind


def _head(file: File) -> bytes:
    with blobs.open_blob(file.blob_id) as content:
        return content.read(HEAD_BYTES)


def stored_input(file: File, email: int | None, deadline: Deadline) -> Input:
    def opened() -> IO[bytes]:
        if is_shut(file):
            why = file.problem or _NOTHING_CAME_OUT
            why += " Add one under Vaults, and SPARK tries again." * file.locked
            is_sealed = file.locked or is_encrypted(file)
            raise SparkError(f"It was not unpacked{', as it is encrypted' * is_sealed}. {why}")
        if not _head(file).startswith(_MAY_BE_ENCRYPTED):
            return blobs.open_intact(file.blob_id)
        try:
            return io.BytesIO(readable_bytes(file, deadline))
        except FileLocked as error:
            raise SparkError(f"It is encrypted. {error}") from None

    return Input(file.name, file.name, file.blob.size, opened, file.pk, email, blob=file.blob_id)
