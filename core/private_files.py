import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path


def sync(path: Path | str) -> None:
    """Wait until a file's bytes, or a folder's names, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_secret(path: Path, text: str, *, replace: bool) -> None:
    """Write a file that only its owner can read. Nobody ever sees half of it."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        staged = Path(scratch, path.name)
        staged.touch(mode=0o600)
        staged.write_text(text + "\n")
        sync(staged)
        if replace:
            staged.replace(path)
        else:
            with suppress(FileExistsError):  # Another process got there first: its secret stands.
                path.hardlink_to(staged)
    sync(path.parent)


def read_or_make_secret(path: Path, make: Callable[[], str]) -> str:
    if not path.exists():
        write_secret(path, make(), replace=False)
    return path.read_text().strip()
