from collections.abc import Collection
from typing import Any

from core.events import offer_again
from core.models import Event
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


def files_labelled(file_ids: Collection[int]) -> None:
    keys = File.objects.filter(pk__in=file_ids).values_list("event_key", flat=True)
    offer_again(FILE_RECEIVED, keys)
