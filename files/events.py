from typing import Any

from core.models import Event
from files.models import File

FILE_RECEIVED = "file.received"


def file_received(file: File, origin: dict[str, Any], cause: dict[str, Any], quiet: bool) -> Event:
    """`origin` tells where the file came from. A quiet event triggers no workflow."""
    payload = {"file": file.pk, "name": file.name, "vault": file.vault_id, "quiet": quiet, **origin}
    return Event(
        kind=FILE_RECEIVED, key=file.event_key, payload=payload, cause=cause, pending=not quiet
    )
