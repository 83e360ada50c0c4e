"""Holds bytes that may be too many for memory, until they are stored."""

import io
import tempfile
import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from common.errors import RetryableError

CHUNK = 1 << 20


class Spool:
    """One thread fills it, and any may read it. Its file has no name, so a crash leaves nothing."""

    def __init__(self) -> None:
        self._file: IO[bytes] = io.BytesIO()
        self.size, self._is_on_disk = 0, False
        self._position = threading.Lock()  # Held from a seek until what follows it.

    def append(self, data: bytes) -> None:
        try:
            with self._position:
                if self.size + len(data) > CHUNK and not self._is_on_disk:
                    self._move_to_disk()
                _write_at(self._file, self.size, data)
        except OSError as error:
            raise RetryableError(
                f"The temporary folder cannot be written to ({error.strerror}). "
                "Free some space and run again; nothing is lost."
            ) from error
        self.size += len(data)

    def _move_to_disk(self) -> None:
        """SpooledTemporaryFile would not notice that a full disk took only part of it."""
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, file.close)
        self._file.seek(0)
        _write_at(file, 0, self._file.read())
        self._file, self._is_on_disk = file, True

    def cut_to(self, size: int) -> None:
        with self._position:
            self._file.truncate(size)
        self.size = size

    def read(self, start: int, size: int) -> bytes:
        with self._position:
            self._file.seek(start)
            return self._file.read(size)


def _write_at(file: IO[bytes], start: int, data: bytes) -> None:
    file.seek(start)
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]


@dataclass(frozen=True)
class Spooled:
    """One file's stretch of a spool."""

    spool: Spool
    start: int
    end: int

    def __len__(self) -> int:
        return self.end - self.start


Content = bytes | Spooled


def first_bytes(content: Content, most: int) -> bytes:
    if isinstance(content, bytes):
        return content[:most]
    return content.spool.read(content.start, min(most, len(content)))


def chunks_of(content: Content) -> Iterator[bytes]:
    if isinstance(content, bytes):
        yield content
        return
    for at in range(content.start, content.end, CHUNK):
        yield content.spool.read(at, min(CHUNK, content.end - at))
