"""Compares stored bytes with the hash that they are named by."""

import errno
import hashlib
from collections.abc import Iterator
from enum import StrEnum
from typing import IO

from core.errors import PassingError
from files import blobs
from files.models import Blob
from files.spool import CHUNK

AT_ONCE = 500


class Fault(StrEnum):
    MISSING = "missing"
    ALTERED = "altered"
    UNREADABLE = "unreadable"


def fault_of(sha256: str, copy_to: IO[bytes] | None = None) -> Fault | None:
    """A store that cannot be reached is an error, and no fault of the file."""
    digest = hashlib.sha256()
    try:
        for chunk in _chunks(sha256):
            digest.update(chunk)
            if copy_to:
                copy_to.write(chunk)
    except _Lost as lost:
        return lost.args[0]
    return None if digest.hexdigest() == sha256 else Fault.ALTERED


class _Lost(Exception):
    pass


def _chunks(sha256: str) -> Iterator[bytes]:
    try:
        with blobs.open_blob(sha256) as content:
            while chunk := content.read(CHUNK):
                yield chunk
    except Exception as error:  # Each storage back end has errors of its own.
        # Azure's tells of a missing file only once it is read.
        if isinstance(error, blobs.BytesMissing) or getattr(error, "status_code", 0) == 404:
            raise _Lost(Fault.MISSING) from None
        if getattr(error, "errno", None) in (errno.EIO, errno.EISDIR):
            raise _Lost(Fault.UNREADABLE) from None
        raise PassingError(
            f"The file store cannot be read ({error}). Mend that and run again."
        ) from error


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
