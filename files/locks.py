"""Reading a workbook or PDF that is protected by a password."""

from core.deadline import Deadline
from core.errors import SparkError
from core.models import Event
from files import blobs
from files.apart import apart
from files.events import FILE_RECEIVED
from files.models import File
from files.origins import origins_of
from files.passwords import passwords_for
from files.unpack.protected import decrypted, may_be_protected

SECONDS_TO_DECRYPT = 120


class FileLocked(SparkError):
    pass


def sender_of(file: File) -> str:
    if origin := origins_of([file.pk], file.vault.owner).get(file.pk):
        return origin.from_address
    event = Event.objects.filter(kind=FILE_RECEIVED, key=file.event_key).first()
    return event.payload.get("from_address", "") if event else ""


def readable_bytes(file: File, deadline: Deadline | None = None) -> bytes:
    """The file's bytes, decrypted if need be. What is stored stays as it came."""
    data = blobs.read(file.blob_id)
    if not may_be_protected(data):
        return data
    passwords = passwords_for(sender_of(file), file.vault_id)
    deadline = (deadline or Deadline()).at_most(SECONDS_TO_DECRYPT)
    for plain in apart(decrypted, data, passwords, deadline=deadline):
        return plain
    raise FileLocked(
        f"{file.name} is locked, and no password for its sender opens it. "
        "Add one under Vaults, as File passwords."
    )
