"""Files that a workflow's step makes or fetches."""

from collections.abc import Collection, Mapping
from typing import Any

from django.db import transaction

from core.events import raise_events
from core.text import fingerprint
from files import blobs
from files.events import file_received
from files.labels import put_labels
from files.mime import safe_name
from files.mime.names import type_by_name
from files.models import File, Label
from files.search import index_files
from vaults.models import Vault


def kept_file(vault: Vault, key: str) -> File | None:
    """The file that `keep_file` has stored for this key, if any."""
    return File.objects.filter(event_key=_event_key(vault, key)).first()


def keep_file(
    name: str,
    data: bytes,
    vault: Vault,
    key: str,
    cause: Mapping[str, Any],
    origin: Mapping[str, Any] | None = None,
    labels: Collection[Label] = (),
) -> File:
    """Store a file and raise its File Received event, once for each key.

    Call it in the step's transaction. To keep that short, call `store_bytes` before it.
    """
    if file := kept_file(vault, key):
        return file
    (blob,) = blobs.store({blobs.sha256_of(data): data})
    name = safe_name(name)
    with transaction.atomic():
        # Two runs with the same key take turns, so the second finds the first one's file.
        Vault.objects.select_for_update(no_key=True).get(pk=vault.pk)
        if file := kept_file(vault, key):
            return file
        blobs.register([blob])
        file = File.objects.create(
            blob=blob,
            name=name,
            content_type=type_by_name(name) or "application/octet-stream",
            vault=vault,
            event_key=_event_key(vault, key),
            identity=_event_key(vault, key),
        )
        index_files([file])
        put_labels([file.pk], labels, quiet=True)
        if not vault.is_personal:
            raise_events([file_received(file, dict(origin or {}), dict(cause), quiet=False)])
    return file


def store_bytes(data: bytes) -> None:
    """The slow part of `keep_file`, which needs no transaction."""
    blobs.store({blobs.sha256_of(data): data})


def _event_key(vault: Vault, key: str) -> str:
    return fingerprint("made", vault.pk, key)
