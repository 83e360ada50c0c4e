"""The backup folder: many whole backups that share whatever they have in common.

    spark-backups.json          whose they are
    backups/000012-DATE.json.gz one backup: its manifest, and the hashes of its parts
    rows/ab/HASH                a batch of a table's rows, compressed
    files/ab/HASH               a stored file, or one of the exchange folder

A backup is written after its parts and deleted before them, and none builds on another. Every
later release must read what this one writes.
"""

import fcntl
import gzip
import hashlib
import json
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel

from common.errors import SparkError
from common.text import counted
from files.store.blobs import name_of
from upkeep.backup.archive import (
    EXCHANGE,
    FILES,
    FORMAT,
    ROWS,
    Manifest,
    Member,
    Unusable,
    Versioned,
    from_newer,
)

MARK, BACKUPS = "spark-backups.json", "backups"
STORED_FILES = "files_blob"  # The table that lists them.
HASH = re.compile("[0-9a-f]{64}")
_BACKUP = re.compile(r"(\d+)-.*\.json\.gz")
_DAMAGE = (OSError, EOFError, zlib.error, ValueError, KeyError)


class ExchangeFile(BaseModel):
    sha256: str
    modified: float
    # While this stays the same, the file is not read again.
    stamp: list[int]


class Contents(BaseModel):
    manifest: Manifest
    rows: dict[str, list[str]]
    exchange: dict[str, ExchangeFile]
    left_out: list[str]  # Missing or altered in the store.


class Busy(SparkError):
    pass


def holds(path: Path) -> bool:
    return path.is_dir() or bool(path.parent.name == BACKUPS and _BACKUP.fullmatch(path.name))


def backups_in(root: Path) -> list["FolderBackup"]:
    """Oldest first, by their numbers, which a wrong clock does not disturb."""
    found = (path for path in (root / BACKUPS).glob("*") if _BACKUP.fullmatch(path.name))
    return sorted(map(FolderBackup, found), key=lambda each: each.number)


@contextmanager
def in_use(root: Path, *, alone: bool) -> Iterator[None]:
    """A backup deletes old parts, so none runs beside another, or beside a restore."""
    with (root / MARK).open("r+b" if alone else "rb") as mark:
        try:
            fcntl.flock(mark, (fcntl.LOCK_EX if alone else fcntl.LOCK_SH) | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Busy(f"A backup or a restore is using {root}. Wait until it ends.") from None
        yield


@contextmanager
def reading(path: Path) -> Iterator["FolderBackup"]:
    """The backup of that name, or a folder's latest."""
    root = path if path.is_dir() else path.absolute().parents[1]
    if not backups_in(root):
        raise Unusable(f"{root} holds no backup. Give one that `spark backup` wrote.")
    # If the mark has been lost, no backup can run there.
    with in_use(root, alone=False) if (root / MARK).exists() else nullcontext():
        yield backups_in(root)[-1] if path.is_dir() else FolderBackup(path.absolute())


def is_intact(root: Path, kind: str, sha256: str) -> bool:
    path = root / kind / name_of(sha256)
    with suppress(*_DAMAGE), gzip.open(path) if kind == ROWS else path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest() == sha256
    return False


def hashes_in(root: Path, kind: str) -> set[str]:
    names = (name for each in (root / kind).glob("??") for name in os.listdir(each))  # noqa: PTH208
    return set(filter(HASH.fullmatch, names))


@dataclass(frozen=True)
class FolderBackup:
    path: Path

    @property
    def root(self) -> Path:
        return self.path.parents[1]

    @property
    def number(self) -> int:
        return int(self.path.name.partition("-")[0])

    @cached_property
    def contents(self) -> Contents:
        with self._damage_explained():
            written = json.loads(gzip.decompress(self.path.read_bytes()))
            if (made := Versioned.model_validate(written["manifest"])).format > FORMAT:
                raise from_newer(made)
            return Contents.model_validate(written)

    def manifest(self) -> Manifest:
        return self.contents.manifest

    def batches(self) -> set[str]:
        return {each for batches in self.contents.rows.values() for each in batches}

    def stored_files(self) -> Iterator[str]:
        """From its own rows, so that no second list of them grows with every backup."""
        left_out = set(self.contents.left_out)
        for batch in self.contents.rows.get(STORED_FILES, []):
            column = self.manifest().tables[STORED_FILES].columns.index("sha256")
            with self._damage_explained():
                lines = gzip.decompress((self.root / ROWS / name_of(batch)).read_bytes())
                listed = [json.loads(line)[column] for line in lines.splitlines()]
            yield from (each for each in listed if each not in left_out)

    def files(self) -> Iterator[str]:
        yield from self.stored_files()
        yield from (each.sha256 for each in self.contents.exchange.values())

    def check_whole(self) -> int:
        """Reads all of its parts. Gives how many stored files it lacked when it was made."""
        for kind, parts in ((ROWS, self.batches()), (FILES, self.files())):
            if faulty := [each for each in parts if not is_intact(self.root, kind, each)]:
                last_resort = " To restore all but those, add --without-damaged-files."
                raise Unusable(
                    f"This backup has {counted(len(faulty), 'missing or altered part')}, such as "
                    f"{self.root / kind / name_of(faulty[0])}, so nothing was restored. "
                    f"Copy the folder again, or use another backup.{last_resort * (kind == FILES)}"
                )
        return len(self.contents.left_out)

    def leave_out_damaged_files(self) -> None:
        """The backups share their parts, so one rotten file could otherwise cost them all."""
        contents = self.contents
        damaged = {each for each in self.files() if not is_intact(self.root, FILES, each)}
        contents.left_out += damaged
        contents.exchange = {k: v for k, v in contents.exchange.items() if v.sha256 not in damaged}

    def members(self, *kinds: str) -> Iterator[Member]:
        """Under the names that they would have in a tar."""
        if ROWS in kinds:
            for table, batches in self.contents.rows.items():
                for batch in batches:
                    yield from self._member(f"{ROWS}{table}/{batch}", ROWS, batch)
        if FILES in kinds:
            for sha256 in self.stored_files():
                yield from self._member(FILES + name_of(sha256), FILES, sha256)
        if EXCHANGE in kinds:
            for name, file in self.contents.exchange.items():
                yield from self._member(name, FILES, file.sha256, file.modified)

    def _member(self, name: str, kind: str, sha256: str, modified: float = 0) -> Iterator[Member]:
        with (self.root / kind / name_of(sha256)).open("rb") as content:
            yield Member(name, content, modified)

    @contextmanager
    def _damage_explained(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE:
            raise Unusable(
                f"{self.path} is damaged, so nothing was restored. Give another of the files in "
                f"{self.path.parent}."
            ) from None
