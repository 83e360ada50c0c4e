"""Adds a backup to a backup folder, writing only what that lacks, by hand or on a schedule."""

import errno
import gzip
import hashlib
import json
import logging
import os
import shutil
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import IO, cast

from django.apps import apps
from django.conf import settings

from common.errors import InvalidInput, SparkError
from common.spool import Content, Spool, Spooled
from core.accounts import audit
from core.accounts.actor import Actor
from core.models import Role
from core.private_files import appearing_whole, sync
from core.workspace import allowed_folders
from files.models import Blob
from files.store.blob_gc import removal_paused
from files.store.blobs import fault_of, name_of
from files.store.folder import DurableFolderStorage
from monitoring.health import backups
from records.models import SavedEmail
from upkeep.backup import archive, database, folder, rows
from upkeep.backup.archive import FILES, ROWS, Unusable
from upkeep.backup.create import Made, exchange_files, manifest_now
from upkeep.backup.folder import BACKUPS, MARK, Contents, ExchangeFile, FolderBackup

logger = logging.getLogger(__name__)

# Small, since one changed row costs its whole batch.
BATCH_BYTES = 128 << 10
PARTS_AT_ONCE, BYTES_AT_ONCE = 200, 32 << 20
# Each backup reads one of this many shares of the folder, since a disk rots without a sign.
SHARES = 30


@dataclass
class Added(Made):
    backup: str = ""
    bytes_written: int = 0
    parts_mended: int = 0
    backups_deleted: int = 0


class _Parts:
    """The rows or the files of a backup folder."""

    def __init__(self, root: Path, kind: str, check: bool) -> None:
        self._root, self._kind = root, kind
        self._storage = DurableFolderStorage(root / kind)
        (root / kind).mkdir(mode=0o700, exist_ok=True)
        self.held, self.written, self.mended = folder.hashes_in(root, kind), 0, 0
        self.unused = set(self.held)
        self._waiting, self._size, self.spool = dict[str, Content](), 0, Spool()
        earlier = folder.backups_in(root)
        self._share = earlier[-1].number % SHARES if earlier else 0
        self._trusted_before = earlier[-1].path.stat().st_mtime_ns if earlier and not check else 0

    def lacks(self, sha256: str) -> bool:
        """Asking marks it as in use."""
        if sha256 in self.unused:
            self.unused.remove(sha256)
            if self._is_in_doubt(sha256) and not folder.is_intact(self._root, self._kind, sha256):
                self.delete(sha256)
                self.mended += 1
        return sha256 not in self.held

    def _is_in_doubt(self, sha256: str) -> bool:
        """Its turn has come, or something has touched it since the last backup."""
        if int(sha256[:4], 16) % SHARES != self._share:
            with suppress(OSError):
                facts = os.stat(f"{self._root}/{self._kind}/{name_of(sha256)}")  # noqa: PTH116
                return facts.st_ctime_ns >= self._trusted_before
        return True

    def add(self, sha256: str, content: Content) -> None:
        self.held.add(sha256)
        self._waiting[name_of(sha256)] = content
        self._size += len(content)
        if len(self._waiting) >= PARTS_AT_ONCE or self._size >= BYTES_AT_ONCE:
            self.flush()

    def flush(self) -> None:
        self._storage.save_durably(self._waiting)
        self.written += self._size
        self._waiting, self._size, self.spool = {}, 0, Spool()

    def finish(self) -> None:
        """A backup that was killed may have named parts, and not synced their folders."""
        self.flush()
        for each in (self._root / self._kind).glob("??"):
            sync(each)

    def delete(self, sha256: str) -> None:
        self.held.discard(sha256)
        (self._root / self._kind / name_of(sha256)).unlink(missing_ok=True)


def back_up_into(root: Path, actor: Actor, *, keep: int, check: bool = False) -> Added:
    """Altered parts are written again. With `check` all are read to find them, and else some."""
    actor.require(Role.ADMIN)
    try:
        _claim(root := root.resolve())
        with folder.in_use(root, alone=True):
            surplus = _make_room(root, keep)
            batches, files = _Parts(root, ROWS, check), _Parts(root, FILES, check)
            added, contents = _add(root, batches, files)
            added.backups_deleted = surplus + _prune(root, keep, batches, files)
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        remedy = " Free some space, or keep fewer: --keep or SPARK_BACKUP_KEEP." * is_full
        raise SparkError(
            f"The backup to {root} failed: {error.strerror}. "
            f"The backups that it keeps are as they were.{remedy}"
        ) from error
    if added.parts_mended:
        logger.warning("Altered parts in %s: %d. Check its disk.", root, added.parts_mended)
    audit.record(actor, "Made a backup", added.backup)
    backups.note_made(root, contents.manifest.made_at, added.files_left_out)
    return added


def _claim(root: Path) -> None:
    """Or an empty home, started after a loss, would push the real backups out of the folder."""
    if any(root.is_relative_to(each) or each.is_relative_to(root) for each in allowed_folders()):
        raise InvalidInput(f"Workflows can reach into {root}. Put the backups elsewhere.")
    if not root.parent.is_dir():
        raise InvalidInput(f"There is no folder {root.parent}. Make it first.")
    root.mkdir(mode=0o700, exist_ok=True)
    own = {"installation": backups.installation_id()}
    if not (root / MARK).exists():
        if any(not each.name.startswith((".", "lost+found")) for each in root.iterdir()):
            raise InvalidInput(f"{root} holds other files. Give a new or an empty folder.")
        with appearing_whole(root / MARK, replace=False) as out:
            out.write(json.dumps(own).encode())
    with suppress(ValueError):
        if json.loads((root / MARK).read_bytes()) == own:
            (root / BACKUPS).mkdir(mode=0o700, exist_ok=True)
            return
    raise InvalidInput(
        f"{root} holds the backups of another installation, which were left as they are. "
        "Restore one of them here, or give another folder."
    )


def _make_room(root: Path, keep: int) -> int:
    """Or on a full disk, keeping fewer would free nothing until a backup had succeeded."""
    if len(folder.backups_in(root)) <= keep:
        return 0
    return _prune(root, keep, _Parts(root, ROWS, False), _Parts(root, FILES, False))


def _add(root: Path, batches: _Parts, files: _Parts) -> tuple[Added, Contents]:
    earlier, added = folder.backups_in(root), Added()
    with removal_paused():
        with database.snapshot():
            manifest, models = manifest_now(), database.lasting_models(apps)
            tables = {
                table: list(_write_rows(rows.batches_of(models[table], BATCH_BYTES), batches))
                for table in manifest.tables
            }
            added.emails = SavedEmail.objects.count()
            stored = list(Blob.objects.values_list("pk", flat=True).iterator())
        left_out = [each for each in stored if files.lacks(each) and not _write_blob(each, files)]
    exchange = dict(_write_exchange(files, _exchange_of(earlier)))
    contents = Contents(manifest=manifest, rows=tables, exchange=exchange, left_out=left_out)
    batches.finish()
    files.finish()
    sync(root)
    number = earlier[-1].number + 1 if earlier else 1
    path = root / BACKUPS / f"{number:06}-{manifest.made_at:%Y-%m-%dT%H%MZ}.json.gz"
    with appearing_whole(path) as out:
        # Not the model's own JSON, which refuses a file's name that is no Unicode.
        out.write(gzip.compress(json.dumps(contents.model_dump(), default=str).encode()))
    added.backup, added.files_left_out = str(path), len(left_out)
    added.stored_files = len(stored) - len(left_out)
    added.bytes_written = batches.written + files.written + path.stat().st_size
    added.parts_mended = batches.mended + files.mended
    return added, contents


def _write_rows(table: Generator[bytes, None, None], batches: _Parts) -> Iterator[str]:
    with closing(table):  # After a fault, SQLite lets nobody write beside a query left open.
        for batch in table:
            if batches.lacks(sha256 := hashlib.sha256(batch).hexdigest()):
                batches.add(sha256, rows.packed(batch))
            yield sha256


def _write_blob(sha256: str, files: _Parts) -> bool:
    spool, start = files.spool, files.spool.size
    if fault_of(sha256, cast(IO[bytes], SimpleNamespace(write=spool.append))):
        spool.cut_to(start)
        return False
    files.add(sha256, Spooled(spool, start, spool.size))
    return True


def _exchange_of(earlier: list[FolderBackup]) -> dict[str, ExchangeFile]:
    with suppress(Unusable):
        return earlier[-1].contents.exchange if earlier else {}
    return {}


def _write_exchange(
    files: _Parts, before: dict[str, ExchangeFile]
) -> Iterator[tuple[str, ExchangeFile]]:
    for name, path in exchange_files():
        with suppress(FileNotFoundError):  # Other programs change and remove these files.
            facts, known = path.stat(), before.get(name)
            stamp = [facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns]
            if not (known and known.stamp == stamp and not files.lacks(known.sha256)):
                sha256 = _write_file(path, files)
                known = ExchangeFile(sha256=sha256, modified=facts.st_mtime, stamp=stamp)
            yield name, known


def _write_file(path: Path, files: _Parts) -> str:
    spool, start, digest = files.spool, files.spool.size, hashlib.sha256()
    with path.open("rb") as content:
        for chunk in archive.chunks(content):
            spool.append(chunk)
            digest.update(chunk)
    if files.lacks(sha256 := digest.hexdigest()):
        files.add(sha256, Spooled(spool, start, spool.size))
    else:
        spool.cut_to(start)
    return sha256


def _prune(root: Path, keep: int, batches: _Parts, files: _Parts) -> int:
    """Deletes the oldest backups, and then the parts that no other has. Gives how many backups."""
    found = folder.backups_in(root)
    for each in (old := found[:-keep]):
        each.path.unlink()
    for draft in (root / BACKUPS).glob(".unfinished-*"):
        shutil.rmtree(draft)
    sync(root / BACKUPS)
    try:
        for each in found[-keep:]:
            batches.unused -= each.batches()
            if files.unused:
                files.unused.difference_update(each.files())
    except Unusable:  # What that one needs is not known, so all stays until it is deleted.
        return len(old)
    for parts in (batches, files):
        for sha256 in parts.unused:
            parts.delete(sha256)
    return len(old)


def back_up_if_due() -> None:
    if not (settings.BACKUP_FOLDER and backups.claim_turn()):
        return
    try:
        back_up_into(settings.BACKUP_FOLDER, Actor.system(), keep=settings.BACKUP_KEEP)
    except folder.Busy:
        pass
    except SparkError as error:
        backups.note_failure(str(error))
    except Exception:
        logger.exception("The backup failed.")
        backups.note_failure("It failed. SPARK's log has the details.")
