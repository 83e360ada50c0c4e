"""File storage in a folder, synced before a write returns."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

from django.core.files.storage import FileSystemStorage

from common.spool import Content, chunks_of
from core.private_files import sync

ABANDONED_AFTER_SECONDS = 3600
# Syncs that wait side by side share the file system's journal commits.
AT_ONCE = 8
_syncing = ThreadPoolExecutor(AT_ONCE, "sync")


class DurableFolderStorage(FileSystemStorage):
    """A folder in which a name, once it exists, always holds all of its bytes."""

    def save_durably(self, contents: Mapping[str, Content]) -> None:
        root = str(self.location)  # With many files, pathlib's own work adds up.
        staging = Path(root, "staging")
        staging.mkdir(mode=0o700, parents=True, exist_ok=True)
        _clear_abandoned(staging)
        drafts: dict[str, str] = {}

        def draft(name: str) -> None:
            if not _has(f"{root}/{name}", len(contents[name])):
                drafts[name] = f"{scratch}/{name.rpartition('/')[2]}"
                _write(drafts[name], contents[name])

        def place(name: str) -> None:
            sync(drafts[name])
            _move(drafts[name], f"{root}/{name}")

        with tempfile.TemporaryDirectory(dir=staging) as scratch:
            _side_by_side(draft, list(contents))
            _side_by_side(place, list(drafts))
        # Also for names that were there: whoever wrote them may have died before this step.
        _side_by_side(sync, [*{f"{root}/{name}".rpartition("/")[0] for name in contents}, root])


def _has(path: str, size: int) -> bool:
    """One that was cut short, as by a careless copy of the folder, is written again."""
    try:
        return os.stat(path).st_size == size  # noqa: PTH116
    except FileNotFoundError:
        return False


def _side_by_side(work: Callable[[str], None], names: Sequence[str]) -> None:
    def each_of(share: Sequence[str]) -> None:
        for name in share:
            work(name)

    shares = [_syncing.submit(each_of, names[n::AT_ONCE]) for n in range(min(AT_ONCE, len(names)))]
    wait(shares)
    for share in shares:
        share.result()


def _clear_abandoned(staging: Path) -> None:
    """A process that is killed leaves its drafts behind."""
    for folder in staging.iterdir():
        with suppress(FileNotFoundError):
            if time.time() - folder.stat().st_mtime > ABANDONED_AFTER_SECONDS:
                shutil.rmtree(folder, ignore_errors=True)


def _write(path: str, data: Content) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
    try:
        for chunk in chunks_of(data):
            left = memoryview(chunk)
            while left:
                left = left[os.write(descriptor, left) :]
        # On Linux it starts the writing, which a sync then awaits.
        if hasattr(os, "posix_fadvise"):
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
    finally:
        os.close(descriptor)


def _move(draft: str, path: str) -> None:
    try:
        os.replace(draft, path)  # noqa: PTH105
    except FileNotFoundError:
        Path(path).parent.mkdir(mode=0o700, exist_ok=True)
        Path(draft).replace(path)
