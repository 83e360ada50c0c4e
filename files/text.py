"""Reading the text of stored files, and keeping it for search, pages and programs."""

import threading
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta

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
FILES_A_COMMIT, SECONDS_A_COMMIT = 25, 1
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
        return _text_for(file, deadline, process)


def _text_for(file: File, deadline: Deadline, process: ReaderProcess) -> FileText:
    try:
        limit = deadline.at_most(SECONDS_A_FILE)
        if process.is_used:
            with suppress(ReaderFailed):  # An earlier file may be to blame, so a new one decides.
                return _joined(file, _pieces(file, limit, process))
        return _joined(file, _pieces(file, limit, process))
    except OutOfTime:
        deadline.check()
        why = f"Reading it took more than {SECONDS_A_FILE} seconds."
    except RetryableError:
        raise  # It says nothing of the file, so it must not be kept as the file's fault.
    except SparkError as error:
        why = str(error)
    return FileText(file=file, note=why, failed=True)


def _pieces(file: File, deadline: Deadline, process: ReaderProcess) -> Iterable[str]:
    kind = document_type(file)
    if kind != "text":
        return process.run(READERS[kind], readable_bytes(file, deadline), deadline=deadline)
    # Decoding parses nothing, so it needs no process of its own. A character is 4 bytes at most.
    with blobs.open_blob(file.blob_id) as content:
        return plain_text(content.read(4 * MOST_CHARACTERS + 8))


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
    _keep([found], File.objects.all())


def _keep(texts: list[FileText], wanted: QuerySet[File]) -> None:
    """A file that has been deleted meanwhile, or is no longer among `wanted`, is passed over."""
    entries = {each.file_id: entry_for(each.file, each.text) for each in texts}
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
        if not (files := list(due[:200])):
            return
        others = [file.pk for file in files if not document_type(file)]
        File.objects.filter(pk__in=others).update(text_due=None)
        with ReaderProcess() as process:
            for some in batched(filter(document_type, files), FILES_A_COMMIT):
                if patience.remaining:
                    _read_together(_claim(some, due), process)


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


def _read_together(claims: dict[File, datetime], process: ReaderProcess) -> None:
    """One commit for many files, since it costs more than reading most of them."""
    claimed = File.objects.filter(text_due__in=claims.values())
    left, texts = deque(claims), list[FileText]()
    patience, room = Deadline(SECONDS_A_COMMIT), MOST_CHARACTERS
    try:
        while left and (not texts or (patience.remaining and room > 0)):
            texts.append(_text_for(left.popleft(), Deadline(), process))
            room -= len(texts[-1].text)
    finally:
        with transaction.atomic():
            for file in left:
                claimed.filter(pk=file.pk).update(text_due=file.text_due)
        _keep(texts, claimed)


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
