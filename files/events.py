from collections.abc import Collection
from typing import Any

from core.events import offer_again
from core.models import Event
from core.wake import wake_triggers
from files.models import File

FILE_RECEIVED = "file.received"


def file_received(file: File, origin: dict[str, Any], cause: dict[str, Any], quiet: bool) -> Event:
    """`origin` tells where the file came from. A quiet event triggers no workflow."""
    return Event(
        kind=FILE_RECEIVED,
        key=file.event_key,
        payload={"file": file.pk, "name": file.name, "vault": file.vault_id, **origin},
        cause=cause,
        quiet=quiet,
        pending=not quiet,
    )


def files_changed(file_ids: Collection[int]) -> None:
    keys = File.objects.filter(pk__in=file_ids).values_list("event_key", flat=True)
    offer_again(FILE_RECEIVED, keys)


def files_wanted(file_ids: Collection[int]) -> None:
    """Their events are offered to the triggers after all, if they were quiet."""
    keys = File.objects.filter(pk__in=file_ids).values("event_key")
    quiet = Event.objects.filter(kind=FILE_RECEIVED, key__in=keys, quiet=True)
    if file_ids and quiet.update(quiet=False, pending=True):
        wake_triggers()
