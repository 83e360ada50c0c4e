"""Bytes are stored under their SHA-256, before any row that names them is written."""

import errno
import hashlib
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from enum import StrEnum
from http import HTTPStatus
from tempfile import TemporaryFile
from typing import IO

from django.core.files.base import ContentFile, File
from django.core.files.storage import Storage, storages
from django.db import connection

from common.errors import RetryableError, SparkError
from common.iterables import batched
from common.spool import CHUNK, Content, chunks_of
from core import prepared
from core.inserting import insert
from files.models import Blob, Removal
from files.store.folder import DurableFolderStorage

REMOVAL_LOCK = 0x5350_4152_4B01  # Any number that no other advisory lock has.
_STORED_NAME = re.compile(r"([0-9a-f]{64})(?:\.([1-9][0-9]*))?")


class StorageDown(RetryableError):
    """Nothing can be stored or read just now, whichever email it belongs to."""


class BytesMissing(SparkError):
    """The store has nothing under their hash, or other bytes."""


class RemovedMeanwhile(RetryableError):
    """The bytes were given up between `store` and `register`. Both must be done again."""


def sha256_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def name_of(sha256: str, generation: int = 0) -> str:
    return f"{sha256[:2]}/{sha256}" + (f".{generation}" if generation else "")


def generations_of(hashes: Collection[str]) -> dict[str, int]:
    """How often each was removed, which for nearly all is never."""
    found = dict.fromkeys(hashes, 0)
    for batch in batched(hashes, 10_000):
        found.update(
            prepared.fetch(
                lambda ids: Removal.objects.filter(pk__in=ids).values_list("pk", "generation"),
                batch,
            )
        )
    return found


def store(
    contents: Mapping[str, Content], generations: Mapping[str, int] | None = None
) -> list[Blob]:
    """Make the bytes durable, and give the rows to `register` in the caller's transaction.

    Given their `generations`, it does not use the database, so any thread can call it.
    """
    if not contents:
        return []
    generations = generations or generations_of(contents)
    storage = storages["default"]
    named = {name_of(sha256, generations[sha256]): data for sha256, data in contents.items()}
    with _writing():
        if isinstance(storage, DurableFolderStorage):
            storage.save_durably(named)
        else:
            for name, data in named.items():
                if not storage.exists(name):
                    _upload(storage, name, data)
    rows = [Blob(sha256=sha256, size=len(data)) for sha256, data in contents.items()]
    for row in rows:
        row.stored_as = generations[row.sha256]
    return rows


def _upload(storage: Storage, name: str, data: Content) -> None:
    if isinstance(data, bytes):
        storage.save(name, ContentFile(data))
        return
    with TemporaryFile() as whole:
        whole.writelines(chunks_of(data))
        whole.seek(0)
        storage.save(name, File(whole, name))


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each storage back end has errors of its own.
        raise _explained(error) from error


def _explained(error: Exception) -> SparkError:
    code = getattr(error, "errno", None)
    if code == errno.EFBIG:
        return SparkError("A file is larger than the file store allows.")
    if code in (errno.ENOSPC, errno.EDQUOT):
        return StorageDown("The disk is full. Free some space and run again; nothing is lost.")
    # Without that right, S3 gives a 403 for a file that is merely not there yet.
    unlisted = "(403) when calling the HeadObject" in str(error)
    remedy = "Give its key s3:ListBucket and s3:GetObject," if unlisted else "Mend that"
    return StorageDown(f"The file store cannot be written to ({error}). {remedy} and run again.")


def keep_removal_out() -> None:
    """Until this transaction ends. On SQLite, that it is the only writer does the same."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock_shared(%s)", [REMOVAL_LOCK])


def register(blobs: Collection[Blob]) -> None:
    """Call it in the transaction that writes the rows which name them."""
    if not blobs:
        return
    keep_removal_out()
    current = generations_of([blob.sha256 for blob in blobs])
    if any(blob.stored_as != current[blob.sha256] for blob in blobs):
        raise RemovedMeanwhile(
            "The same bytes were being removed from the file store. Try again; nothing is lost."
        )
    # In one order, so that two transactions cannot wait for each other.
    insert(sorted(blobs, key=lambda blob: blob.sha256), ignore_conflicts=True)


def open_blob(sha256: str) -> IO[bytes]:
    with suppress(FileNotFoundError):
        return _open(name_of(sha256))
    if generation := generations_of([sha256])[sha256]:
        with suppress(FileNotFoundError):
            return _open(name_of(sha256, generation))
    raise BytesMissing(f"The stored file {sha256} is missing. Restore it from a backup.")


def _open(name: str) -> IO[bytes]:
    with _reading():
        file = storages["default"].open(name)
        file.seek(0)  # A cloud store downloads on first use, and may fail only then.
        return file


def read(sha256: str) -> bytes:
    with open_blob(sha256) as file, _reading():
        data = file.read()
    if sha256_of(data) != sha256:
        raise _altered(sha256)
    return data


def open_intact(sha256: str) -> IO[bytes]:
    """For what becomes rows or is sent on. It reads the whole file first."""
    with ExitStack() as on_fault:
        file = on_fault.enter_context(open_blob(sha256))
        if digest_of(file) != sha256:
            raise _altered(sha256)
        file.seek(0)
        on_fault.pop_all()
    return file


def _altered(sha256: str) -> BytesMissing:
    return BytesMissing(f"The stored file {sha256} has been altered. Restore it from a backup.")


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, MemoryError):
        raise
    except Exception as error:  # Each storage back end has errors of its own.
        if getattr(error, "status_code", 0) == HTTPStatus.NOT_FOUND:  # Azure's.
            raise FileNotFoundError from error
        raise StorageDown(
            f"The file store cannot be read ({error}). Mend that and run again."
        ) from error


def _folders() -> list[str]:
    store, possible = storages["default"], [f"{number:02x}" for number in range(256)]
    if hasattr(store, "list_all"):  # Azure's store, which would list every file and no folder.
        return possible
    try:
        return sorted(set(store.listdir("")[0]).intersection(possible))
    except FileNotFoundError:
        return []


def stored_names() -> Iterator[tuple[str, int]]:
    """The hash and generation of all that the store holds. Other files are passed over."""
    for folder in _folders():
        with suppress(FileNotFoundError):
            for path in storages["default"].listdir(folder)[1]:
                name = path.rpartition("/")[2]  # Azure's store lists whole paths.
                if (found := _STORED_NAME.fullmatch(name)) and name.startswith(folder):
                    yield found[1], int(found[2] or 0)


def is_intact(sha256: str, generation: int) -> bool:
    """Whether the store has these very bytes under this one of their names."""
    with suppress(FileNotFoundError), _open(name_of(sha256, generation)) as file:
        return digest_of(file) == sha256
    return False


def digest_of(stored: IO[bytes], copy_to: IO[bytes] | None = None) -> str:
    digest = hashlib.sha256()
    while True:
        with _reading():  # Not the copy's errors, which are no fault of the store.
            chunk = stored.read(CHUNK)
        if not chunk:
            return digest.hexdigest()
        digest.update(chunk)
        if copy_to:
            copy_to.write(chunk)


def put_back(contents: Mapping[str, Content]) -> None:
    """Under their first names, which are read first, and in place of any altered copy."""
    storage = storages["default"]
    for sha256 in contents:
        with _writing():
            is_there = storage.exists(name_of(sha256))
        if is_there and not is_intact(sha256, 0):
            with _writing():
                storage.delete(name_of(sha256))
    store(contents, dict.fromkeys(contents, 0))


def delete_before(sha256: str, generation: int, still_named: bool) -> None:
    # The only good copy may have been put back under its first name.
    if not still_named or is_intact(sha256, generation):
        with _writing():
            for dead in range(generation):
                storages["default"].delete(name_of(sha256, dead))


AT_ONCE = 500


class Fault(StrEnum):
    MISSING = "missing"
    ALTERED = "altered"
    UNREADABLE = "unreadable"


def fault_of(sha256: str, copy_to: IO[bytes] | None = None) -> Fault | None:
    """A store that cannot be reached is an error, and no fault of the file."""
    try:
        with open_blob(sha256) as stored:
            return None if digest_of(stored, copy_to) == sha256 else Fault.ALTERED
    except BytesMissing:
        return Fault.MISSING
    except StorageDown as error:
        if getattr(error.__cause__, "errno", None) in (errno.EIO, errno.EISDIR):
            return Fault.UNREADABLE
        raise


def check_all() -> Iterator[tuple[str, Fault | None]]:
    """Holds no transaction open, so mail can be saved and deleted meanwhile."""
    hashes, after = Blob.objects.order_by("pk").values_list("pk", flat=True), ""
    while batch := list(hashes.filter(pk__gt=after)[:AT_ONCE]):
        for sha256 in batch:
            fault = fault_of(sha256)
            if fault and not hashes.filter(pk=sha256).exists():
                continue  # It was deleted on purpose.
            # A second look, as it may have been deleted and then saved anew.
            yield sha256, fault and fault_of(sha256)
        after = batch[-1]
