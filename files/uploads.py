import mimetypes
import uuid
from collections.abc import Collection

from django.db import transaction

from core import audit
from core.errors import InvalidInput
from core.events import raise_events
from files import blobs
from files.accepted import blocked_extensions
from files.events import file_received
from files.labels import put_labels
from files.mime import MAX_BYTES, safe_name
from files.models import File, Label
from files.programs import program_kind
from files.search import index_files
from vaults.models import Vault


def check_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise InvalidInput(f"{name} is too large. A file can be 150 MB at most.", field="file")


def upload(name: str, data: bytes, vault: Vault, labels: Collection[Label] = ()) -> File:
    check_size(len(data), name)
    name = safe_name(name)
    if kind := program_kind(name, data, blocked_extensions()):
        raise InvalidInput(f"{name} is of a type that is not accepted (.{kind}).", field="file")
    (blob,) = blobs.store({blobs.sha256_of(data): data})
    with transaction.atomic():
        blobs.register([blob])
        file = File.objects.create(
            blob=blob,
            name=name,
            content_type=mimetypes.guess_type(name)[0] or "application/octet-stream",
            vault=vault,
            event_key=(key := uuid.uuid4().hex),
            identity=key,
        )
        index_files([file])
        audit.record("Uploaded a file", file, private=vault.is_personal)
        put_labels([file.pk], labels, quiet=True)
        if not vault.is_personal:
            raise_events([file_received(file, {}, {}, quiet=False)])
    return file
