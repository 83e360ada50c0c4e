import errno
import io
import tempfile
import time

import pytest

from common.errors import RetryableError
from common.spool import CHUNK, Spool, Spooled
from files.store.folder import DurableFolderStorage


def test_files_of_one_spool_keep_their_bytes_when_written_side_by_side(tmp_path):
    spool, wanted = Spool(), {f"ab/{number}": b"%04d" % number for number in range(32)}
    for data in wanted.values():
        spool.append(data)
    seek = spool._file.seek
    spool._file.seek = lambda at: (seek(at), time.sleep(0.002))  # Another thread gets its turn.

    parts = {name: Spooled(spool, 4 * at, 4 * at + 4) for at, name in enumerate(wanted)}
    DurableFolderStorage(tmp_path).save_durably(parts)

    assert {name: (tmp_path / name).read_bytes() for name in wanted} == wanted


class NearlyFull(io.BytesIO):
    """As on a disk, the write that meets the end takes what fits, and only the next one fails."""

    def write(self, data):
        if (room := CHUNK - self.tell()) <= 0:
            raise OSError(errno.ENOSPC, "No space left on device")
        return super().write(data[:room])


def test_a_spool_that_meets_a_full_disk_as_it_leaves_memory_says_so(monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: NearlyFull())
    spool = Spool()
    spool.append(b"1" * CHUNK)

    with pytest.raises(RetryableError, match="No space left"):
        spool.append(b"the last rows")

    assert spool.read(0, 2 * CHUNK) == b"1" * CHUNK
