"""Bytes are stored under their SHA-256, before any row that names them is written."""

import errno
import hashlib
from collections.abc import Iterable, Mapping
from tempfile import TemporaryFile
from typing import IO

from django.core.files.base import ContentFile, File
from django.core.files.storage import Storage, storages

from core.errors import PassingError, SparkError
from files.models import Blob
from files.spool import Content, chunks_of
from files.storage import DurableFolderStorage


class StorageDown(PassingError):
    """Nothing can be stored just now, whichever email it belongs to."""


class BytesMissing(SparkError):
    pass


def sha256_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _name(sha256: str) -> str:
    return f"{sha256[:2]}/{sha256}"


def store(contents: Mapping[str, Content]) -> list[Blob]:
    """Make the bytes durable, and give the rows to `register` in the caller's transaction."""
    if not contents:
        return []
    storage = storages["default"]
    named = {_name(sha256): data for sha256, data in contents.items()}
    try:
        if isinstance(storage, DurableFolderStorage):
            storage.save_durably(named)
        else:
            for name, data in named.items():
                if not storage.exists(name):
                    _upload(storage, name, data)
    except Exception as error:  # Each storage back end has errors of its own.
        raise _explained(error) from error
    return [Blob(sha256=sha256, size=len(data)) for sha256, data in contents.items()]


def _upload(storage: Storage, name: str, data: Content) -> None:
    if isinstance(data, bytes):
        storage.save(name, ContentFile(data))
        return
    with TemporaryFile() as whole:
        whole.writelines(chunks_of(data))
        whole.seek(0)
        storage.save(name, File(whole, name))


def _explained(error: Exception) -> SparkError:
    code = getattr(error, "errno", None)
    if code == errno.EFBIG:
        return SparkError("A file is larger than the file store allows.")
    if code in (errno.ENOSPC, errno.EDQUOT):
        return StorageDown("The disk is full. Free some space and run again; nothing is lost.")
    return StorageDown(f"The file store cannot be written to ({error}). Mend that and run again.")


def register(blobs: Iterable[Blob]) -> None:
    # In one order, so that two transactions cannot wait for each other.
    Blob.objects.bulk_create(sorted(blobs, key=lambda blob: blob.sha256), ignore_conflicts=True)


def open_blob(sha256: str) -> IO[bytes]:
    try:
        return storages["default"].open(_name(sha256))
    except FileNotFoundError:
        raise BytesMissing(
            f"The stored file {sha256} is missing. Restore it from a backup."
        ) from None


def read(sha256: str) -> bytes:
    with open_blob(sha256) as file:
        return file.read()
