"""A ZIP that is given out while it is written, with a manifest of what is in it."""

import hashlib
import pickle
import stat
from collections.abc import Generator, Iterable, Iterator
from datetime import datetime
from tempfile import TemporaryFile
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

MANIFEST = "SHA256SUMS"
PIECE = 1 << 18


def pieces_of(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(PIECE), b"")


class Pile:
    """A list on the disk, for what there is one of for each file. Read it once it is complete."""

    def __init__(self) -> None:
        self._file, self._count = TemporaryFile(), 0  # noqa: SIM115

    def append(self, item: Any) -> None:
        pickle.dump(item, self._file)
        self._count += 1

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Any]:
        self._file.seek(0)
        # Only this process has written to the file, which has no name.
        return (pickle.load(self._file) for _ in range(self._count))

    def close(self) -> None:
        self._file.close()


class _Outlet:
    """It cannot seek, so ZipFile never goes back to bytes that have left."""

    def __init__(self) -> None:
        self._file = TemporaryFile()  # noqa: SIM115

    def write(self, data: bytes) -> int:
        return self._file.write(data)

    def flush(self) -> None:
        """`drain` does that."""

    def drain(self, at_least: int) -> Iterator[bytes]:
        if self._file.tell() >= at_least:
            self._file.seek(0)
            yield from pieces_of(self._file)
            self._file.seek(0)
            self._file.truncate()

    def close(self) -> None:
        self._file.close()


class Archive:
    """One that is not finished has no directory, so no reader takes it for a whole ZIP."""

    def __init__(self, made: datetime) -> None:
        self._made = made.timetuple()[:6]
        self._outlet, self._directory, self._manifest = _Outlet(), Pile(), Pile()
        self._zip = ZipFile(self._outlet, "w")
        self._zip.filelist = self._directory  # type: ignore[assignment]

    def add(
        self, path: str, pieces: Iterable[bytes], expected: str = ""
    ) -> Generator[bytes, None, str]:
        """Returns the hash of what was written. The manifest gets `expected`, if there is one."""
        entry, digest = ZipInfo(path, self._made), hashlib.sha256()
        entry.compress_type, entry.external_attr = ZIP_DEFLATED, (stat.S_IFREG | 0o644) << 16
        with self._zip.open(entry, "w", force_zip64=True) as out:
            for piece in pieces:
                digest.update(piece)
                out.write(piece)
                yield from self._outlet.drain(PIECE)
        self._zip.NameToInfo.clear()  # It only serves reading.
        if path != MANIFEST:
            self.expect(path, expected or digest.hexdigest())
        return digest.hexdigest()

    def expect(self, path: str, sha256: str) -> None:
        self._manifest.append(f"{sha256}  {path}\n".encode())

    def finish(self) -> Iterator[bytes]:
        yield from self.add(MANIFEST, self._manifest)
        self._zip.close()
        yield from self._outlet.drain(0)

    def close(self) -> None:
        self._zip.close()
        for scratch in (self._outlet, self._directory, self._manifest):
            scratch.close()
