"""Brings a backup into an unused installation. Stopped at any point, it leaves that unused."""

import os
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from pathlib import Path
from shutil import copyfileobj

from django.apps import apps
from django.conf import settings
from django.db import DataError, IntegrityError, connection
from django.db.models import Model, QuerySet

from common.errors import SparkError
from common.spool import Spool, Spooled
from core import background
from core.accounts import audit
from core.accounts.actor import Actor
from core.private_files import appearing_whole
from files.store import blobs
from records.models import SavedEmail
from upkeep.backup import archive, database, folder, keys
from upkeep.backup.after_restore import Halted, halt_sending
from upkeep.backup.archive import Manifest, Member, TarBackup, Unusable
from upkeep.backup.rows import RowLoader
from vaults import encryption

Backup = TarBackup | folder.FolderBackup
FILES_AT_ONCE, BYTES_AT_ONCE = 200, 32 << 20
# What a home has before anyone has used it, also after `spark serve` and `spark login`.
MADE_BY_ITSELF = {
    *("auth.Permission", "contenttypes.ContentType", "core.AuditEntry", "core.Workspace"),
    *("monitoring.HealthCheck", "monitoring.Symptom", "outbound.Fault", "outbound.Notification"),
    "records.Mailbox",
}
ONE_MADE_BY_ITSELF = {"core.User", "vaults.Vault"}


@dataclass(frozen=True)
class Restored:
    made_at: datetime
    emails: int
    files_left_out: int
    values_changed: int
    key_file: str | None
    locked_secrets: int
    halted: Halted


def restore(
    path: Path,
    actor: Actor,
    key_file: Path | None = None,
    *,
    seek_key: bool = True,
    without_damaged_files: bool = False,
) -> Restored:
    """`path` is a tar, a backup folder, or one of the backups in such a folder."""
    with folder.reading(path) if folder.holds(path) else nullcontext(TarBackup(path)) as backup:
        if without_damaged_files and isinstance(backup, folder.FolderBackup):
            backup.leave_out_damaged_files()
        return _restore(backup, actor, key_file, seek_key)


def _restore(backup: Backup, actor: Actor, key_file: Path | None, seek_key: bool) -> Restored:
    path, manifest = backup.path, backup.manifest()
    _require_unused()
    files_left_out = backup.check_whole()
    migrations = database.migrations_for(manifest)
    if seek_key and not key_file:
        key_file = keys.left_in_place(manifest)
    given_keys = keys.read_keys(key_file) if key_file else []
    if given_keys and not encryption.opens(manifest.key_check, given_keys):
        raise SparkError(
            f"The key in {key_file} is not the one that this backup was made with. "
            "Give that one, or restore without a key."
        )
    _store_files(backup)  # Bytes come before the rows that name them.
    with database.all_or_nothing():
        _require_unused()
        values_changed = _load_rows(backup, manifest, migrations)
        database.come_forward()
        if given_keys:
            keys.keep(given_keys)
        halted = halt_sending(manifest.made_at)
        audit.record(
            actor, "Restored a backup", f"{path.name}, of {manifest.made_at:%Y-%m-%d %H:%M} UTC"
        )
        locked, emails = keys.mark_locked(), SavedEmail.objects.count()
    database.refresh_statistics()
    used = str(key_file) if key_file else None
    return Restored(manifest.made_at, emails, files_left_out, values_changed, used, locked, halted)


def _require_unused() -> None:
    for model in database.lasting_models(apps).values():
        if _signs_of_use(model).exists():
            raise SparkError(
                f"This installation is not empty: it has {model._meta.verbose_name_plural}. "
                "Restore into a new SPARK_HOME and, if DATABASE_URL is set, a new database."
            )
    if background.alive():
        raise SparkError(
            "SPARK is running on this database. Stop it, wait "
            f"{background.SILENT_AFTER.seconds} seconds, and restore again."
        )


def _signs_of_use(model: type[Model]) -> QuerySet[Model]:
    rows, label = model._base_manager.order_by(), model._meta.label
    if label in MADE_BY_ITSELF or model._meta.auto_created:
        return rows.none()
    return rows[1:] if label in ONE_MADE_BY_ITSELF else rows


def _store_files(backup: Backup) -> None:
    spool, batch = Spool(), dict[str, Spooled]()
    for member in backup.members(archive.EXCHANGE, archive.FILES):
        if member.name.startswith(archive.EXCHANGE):
            _put_in_exchange(member)
        else:
            start, digest = spool.size, sha256()
            for chunk in archive.chunks(member.content):
                spool.append(chunk)
                digest.update(chunk)
            batch[digest.hexdigest()] = Spooled(spool, start, spool.size)
            if len(batch) >= FILES_AT_ONCE or spool.size >= BYTES_AT_ONCE:
                blobs.put_back(batch)
                spool, batch = Spool(), {}
    blobs.put_back(batch)


def _put_in_exchange(member: Member) -> None:
    exchange = (settings.HOME / archive.EXCHANGE).resolve()
    path = (settings.HOME / member.name).resolve()
    if not path.is_relative_to(exchange):
        raise Unusable(f"The backup names {member.name!r}, outside the home. Use another backup.")
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with appearing_whole(path) as out:
        copyfileobj(member.content, out)
    os.utime(path, (member.modified, member.modified))


def _load_rows(backup: Backup, manifest: Manifest, migrations: database.Migrations) -> int:
    models, loader = database.lasting_models(database.go_back_to(migrations)), RowLoader()
    try:
        for member in backup.members(archive.ROWS):
            table = member.name.split("/")[1]
            loader.load(models[table], manifest.tables[table].columns, member.content.read())
        connection.check_constraints()
    except (DataError, IntegrityError, KeyError) as error:
        raise Unusable(
            f"The backup's rows do not fit this database ({str(error).splitlines()[0]}), so none "
            f"was restored. Restore it with SPARK {manifest.release} on the database it came from."
        ) from None
    for table, layout in manifest.tables.items():
        if layout.last_id:
            database.set_last_id(models[table], layout.last_id)
    return loader.values_changed
