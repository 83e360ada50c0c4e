import io
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from outbound.destinations.base import (
    CannotPlace,
    Content,
    Found,
    Place,
    draft_name,
    is_abandoned_draft,
)
from vaults.connectors.sftp import sftp_client

if TYPE_CHECKING:
    from paramiko import SFTPAttributes, SFTPClient


class SftpFolder:
    readable = True

    def __init__(self, client: "SFTPClient", root: PurePosixPath) -> None:
        self._client, self._root = client, root
        self._prepared: set[PurePosixPath] = set()

    def look(self, path: str, data: bytes) -> Found:
        target = self._root / path
        if (there := self._facts(target)) is None:
            return Found.NOTHING
        if not stat.S_ISREG(there.st_mode or 0) or there.st_size != len(data):
            return Found.OTHER
        self._client.getfo(str(target), held := io.BytesIO())
        return Found.by(held.getvalue() == data)

    def create(self, path: str, content: Content) -> bool:
        target = self._root / path
        self._prepare(target.parent)
        draft = str(target.with_name(draft_name()))
        try:
            self._client.putfo(io.BytesIO(content.data), draft)
            # SFTP's own rename refuses a name that exists, unlike its posix-rename extension.
            self._client.rename(draft, str(target))
        except OSError:
            with suppress(OSError):
                self._client.remove(draft)
            if self._facts(target) is None:
                raise
            return False
        return True

    def _facts(self, path: PurePosixPath) -> "SFTPAttributes | None":
        try:
            return self._client.lstat(str(path))
        except FileNotFoundError:
            return None

    def _prepare(self, folder: PurePosixPath) -> None:
        if folder in self._prepared:
            return
        self._make(folder)
        self._prepared.add(folder)
        with suppress(PermissionError, FileNotFoundError):
            for entry in self._client.listdir_attr(str(folder)):
                self._clear_if_abandoned(folder, entry)

    def _make(self, folder: PurePosixPath) -> None:
        if (there := self._facts(folder)) is None:
            if folder != folder.parent:
                self._make(folder.parent)
            try:
                self._client.mkdir(str(folder))
            except OSError:
                if self._facts(folder) is None:  # Or else another run has just made it.
                    raise
        elif stat.S_ISREG(there.st_mode or 0):
            raise CannotPlace(f"{folder} is a file, so nothing can go in it. Change the path.")

    def _clear_if_abandoned(self, folder: PurePosixPath, entry: "SFTPAttributes") -> None:
        if is_abandoned_draft(entry.filename, lambda: entry.st_mtime or 0):
            self._client.remove(str(folder / entry.filename))


@contextmanager
def open_sftp(place: Place) -> Iterator[SftpFolder]:
    with sftp_client(place.connected, place.deadline) as client:
        yield SftpFolder(client, PurePosixPath(place.folder))
