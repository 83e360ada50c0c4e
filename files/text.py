"""Reading the text of stored files, and keeping it for search, pages and programs."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from typing import Self

from celery import shared_task
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from common.deadline import Deadline, OutOfTime
from common.errors import RetryableError, SparkError
from common.isolated_process import ReaderFailed, ReaderProcess
from common.iterables import batched
from common.text import has_extension
from core.search.index import write_entries
from files.models import File, FileText, FileWords
from files.passwords import readable_bytes
from files.search import entry_for
from files.store import blobs
from formats.pdf import pictures
from formats.text import READERS, plain_text

MOST_CHARACTERS = 2_000_000
SECONDS_A_FILE = 60
CLAIM, CLAIMS_APART = timedelta(minutes=5), timedelta(seconds=10)
FILES_A_COMMIT, SECONDS_A_COMMIT, BYTES_A_COMMIT = 25, 1, 8 << 20
NO_TEXT = "It has no text."
SCAN = "It has no text, so it is probably a scan."
SMALLEST_PICTURE = 30_000  # In bytes. Logos and signatures are not worth a process.
CUT = f"Only its first {MOST_CHARACTERS:,} characters were read."
TEXT_EXTENSIONS = ["csv", "eml", "htm", "html", "json", "log", "md", "svg", "tsv", "txt", "xml"]
_TYPES = {
    "pdf": (["pdf"], "application/pdf"),
    "docx": (["docx", "docm"], "application/vnd.openxmlformats-officedocument.wordprocessingml"),
    "html": (["htm", "html"], "text/html"),
}


def document_type(file: File) -> str:
    """A key of `READERS`, or nothing if the file is no document."""
    by_name = (kind for kind, (ends, _) in _TYPES.items() if has_extension(file.name, ends))
    by_type = (kind for kind, (_, start) in _TYPES.items() if file.content_type.startswith(start))
    if kind := next(by_name, "") or next(by_type, ""):
        return kind
    return "picture" if _may_be_a_scan(file) else "text" if _is_text(file) else ""


def _is_text(file: File) -> bool:
    return file.content_type.startswith("text/") or has_extension(file.name, TEXT_EXTENSIONS)


def _may_be_a_scan(file: File) -> bool:
    is_picture = has_extension(file.name, ["png", "jpg", "jpeg", "tif", "tiff"])
    return is_picture and pictures.has_ocr() and file.blob.size >= SMALLEST_PICTURE


def text_for(file: File, deadline: Deadline) -> FileText:
    """What was kept, or else what is read now. A fault is tried anew: a password may have come."""
    if kept := FileText.objects.filter(file=file, failed=False).first():
        return kept
    with ReaderProcess() as process:
        return _read(file, _load(file, deadline), deadline, process)


def _load(file: File, deadline: Deadline) -> bytes | FileText:
    """Its bytes, or why it has no text."""
    try:
        if document_type(file) != "text":
            return readable_bytes(file, deadline.at_most(SECONDS_A_FILE))
        with blobs.open_blob(file.blob_id) as content:
            return content.read(4 * MOST_CHARACTERS + 8)  # A character is 4 bytes at most.
    except SparkError as error:
        return _failed(file, error, deadline)


def _read(
    file: File, data: bytes | FileText, deadline: Deadline, process: ReaderProcess
) -> FileText:
    """It does not use the database."""
    if isinstance(data, FileText):
        return data
    if (kind := document_type(file)) == "text":
        return _joined(file, plain_text(data))  # It parses nothing, so it needs no process.
    limit = deadline.at_most(SECONDS_A_FILE)
    try:
        if process.is_used:
            with suppress(ReaderFailed):  # An earlier file may be to blame, so a new one decides.
                return _joined(file, process.run(READERS[kind], data, deadline=limit))
        return _joined(file, process.run(READERS[kind], data, deadline=limit))
    except SparkError as error:
        return _failed(file, error, deadline)


def _failed(file: File, error: SparkError, deadline: Deadline) -> FileText:
    why = str(error)
    if isinstance(error, OutOfTime):
        deadline.check()
        why = f"Reading it took more than {SECONDS_A_FILE} seconds."
    elif isinstance(error, RetryableError):
        raise error  # It says nothing of the file, so it must not be kept as the file's fault.
    return FileText(file=file, note=why, failed=True)


def _joined(file: File, pieces: Iterable[str]) -> FileText:
    kept, length, empty = [], 0, 0
    for piece in pieces:
        if not piece.strip():
            empty += 1
            continue
        kept.append(piece.strip("\n"))
        length += len(piece)
        if length > MOST_CHARACTERS:
            return FileText(file=file, text="\n\n".join(kept)[:MOST_CHARACTERS], note=CUT)
    note = "" if kept else NO_TEXT
    if empty and (kind := document_type(file)) in ("pdf", "picture"):
        some = f"Pages with no text, which may be scans: {empty:,} of {empty + len(kept):,}."
        note = some if kept else SCAN if kind == "pdf" else NO_TEXT
        note += "" if pictures.has_ocr() else f" {pictures.INSTALL}"
    return FileText(file=file, text="\n\n".join(kept), note=note)


def keep_text(found: FileText) -> None:
    _keep({found: entry_for(found.file, found.text)}, File.objects.all())


def _keep(texts: Mapping[FileText, str], wanted: QuerySet[File]) -> None:
    """Each with its entry for search. A file that is no longer among `wanted` is passed over."""
    entries = {each.file_id: entry for each, entry in texts.items()}
    with transaction.atomic():
        rows = wanted.filter(pk__in=entries).select_for_update(no_key=True).order_by("pk")
        ids = set(rows.values_list("pk", flat=True))
        File.objects.filter(pk__in=ids).update(text_due=None)
        FileText.objects.bulk_create(
            [each for each in texts if each.file_id in ids],
            update_conflicts=True,
            unique_fields=["file"],
            update_fields=["note", "failed", "text"],
        )
        write_entries(FileWords, {pk: entries[pk] for pk in ids})


def read_due_files(seconds: float) -> None:
    """The database says which files are still to be read, so none depends on a message."""
    patience = Deadline(seconds)
    while patience.remaining:
        due = File.objects.filter(text_due__lte=timezone.now()).order_by("text_due")
        if not (files := list(due[:500])):
            return
        others = [file.pk for file in files if not document_type(file)]
        File.objects.filter(pk__in=others).update(text_due=None)
        _read_all(filter(document_type, files), due, patience)


def _read_all(files: Iterable[File], due: QuerySet[File], patience: Deadline) -> None:
    """A thread reads one batch while the database indexes the one before."""
    reading: deque[Future[_Batch]] = deque()
    with ReaderProcess() as process, ThreadPoolExecutor(1, "text") as reader:
        try:
            for some in batched(files, FILES_A_COMMIT):
                if patience.remaining:
                    reading.append(reader.submit(_Batch(some, due).read, process))
                if len(reading) > 1:
                    reading.popleft().result().keep()
        finally:
            for each in reading:
                each.result().keep()


class _Batch:
    """Claimed files that share a commit. Those that it has no time or room for are given back."""

    def __init__(self, files: list[File], due: QuerySet[File]) -> None:
        self._claims = _claim(files, due)
        self._loaded: dict[File, bytes | FileText] = {}
        self._texts: dict[FileText, str] = {}
        self._faults: dict[File, Exception] = {}
        self._while_there_is_room(self._claims, self._load, BYTES_A_COMMIT)

    def read(self, process: ReaderProcess) -> Self:
        self._while_there_is_room([*self._loaded], partial(self._read, process), MOST_CHARACTERS)
        self._loaded.clear()
        return self

    def _load(self, file: File) -> int:
        data = self._loaded[file] = _load(file, Deadline())
        return len(data) if isinstance(data, bytes) else 0

    def _read(self, process: ReaderProcess, file: File) -> int:
        found = _read(file, self._loaded.pop(file), Deadline(), process)
        self._texts[found] = entry_for(file, found.text)
        return len(found.text)

    def _while_there_is_room(
        self, files: Iterable[File], take: Callable[[File], int], room: int
    ) -> None:
        patience = Deadline(SECONDS_A_COMMIT)
        for file in files:
            try:
                room -= take(file)
            except Exception as error:  # Raised once the others are kept. Its claim delays it.
                self._faults[file] = error
                return
            if room <= 0 or not patience.remaining:
                return

    def keep(self) -> None:
        claimed = File.objects.filter(text_due__in=self._claims.values())
        tried = {*self._faults, *(each.file for each in self._texts)}
        with transaction.atomic():
            _keep(self._texts, claimed)
            for file in self._claims.keys() - tried:
                claimed.filter(pk=file.pk).update(text_due=file.text_due)
        for error in self._faults.values():
            raise error


@transaction.atomic
def _claim(files: list[File], due: QuerySet[File]) -> dict[File, datetime]:
    """If this worker dies, they come up again one by one, so that the one to blame is alone."""
    now = timezone.now()
    claims = {file: now + CLAIM + place * CLAIMS_APART for place, file in enumerate(files)}
    return {
        file: until
        for file, until in claims.items()
        if due.filter(pk=file.pk).update(text_due=until)
    }


SECONDS_AT_A_TIME = 30
_reading = threading.Lock()


@shared_task(name="files.read_documents")
def read_documents() -> None:
    # One of a worker's threads at most, so that a backlog of documents holds up no run.
    if _reading.acquire(blocking=False):
        try:
            read_due_files(SECONDS_AT_A_TIME)
        finally:
            _reading.release()
