"""Compares stored bytes with the hash that they are named by."""

import errno
from collections.abc import Iterator
from enum import StrEnum
from typing import IO

from files import blobs
from files.models import Blob

AT_ONCE = 500


class Fault(StrEnum):
    MISSING = "missing"
    ALTERED = "altered"
    UNREADABLE = "unreadable"


def fault_of(sha256: str, copy_to: IO[bytes] | None = None) -> Fault | None:
    """A store that cannot be reached is an error, and no fault of the file."""
    try:
        with blobs.open_blob(sha256) as stored:
            return None if blobs.digest_of(stored, copy_to) == sha256 else Fault.ALTERED
    except blobs.BytesMissing:
        return Fault.MISSING
    except blobs.StorageDown as error:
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
