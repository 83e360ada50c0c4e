import mimetypes
import uuid
from collections.abc import Collection

from django.db import transaction
from django.db.models import Q

from core import audit
from core.errors import InvalidInput, SparkError
from core.events import raise_events
from core.models import User
from files import blobs
from files.accepted import blocked_extensions
from files.events import file_received
from files.labels import put_labels
from files.mime import MAX_BYTES, safe_name
from files.models import File, Label
from files.programs import program_kind
from files.search import index_files
from files.usable import shared_files, usable_files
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


def file_named(given: str, user: User | None) -> File:
    """By its id, or else the latest of that name, among those that workflows can use."""
    is_id = given.isascii() and given.isdigit() and len(given) < 18
    named = Q(pk=given) if is_id else Q(name=given)
    if file := usable_files(user).filter(named).order_by("pk").last():
        return file
    if shared_files(user).filter(named).exists():
        raise SparkError(
            f"The file {given!r} came with an email that is held or was rejected. "
            "Release the email on the Held page, or choose another file."
        )
    raise SparkError(f"There is no file {given!r} in a shared vault. Give a file's id or name.")
