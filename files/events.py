"""The event that a file raises when it arrives."""

from collections.abc import Collection
from typing import Any

from django.urls import reverse

from core.accounts.actor import Actor
from core.background import wake_triggers
from core.events import Alert, EventKind, Feed, offer_again
from core.models import Event
from files.models import File
from files.search import for_listing


def _alert(event: Event) -> Alert | None:
    file = File.objects.filter(pk=event.payload["file"]).first()
    if not file:
        return None
    url, data = reverse("file-detail", args=[file.pk]), {"file": file.pk, "name": file.name}
    return Alert(f"File received: {file.name}", "", url, file.vault_ids, data)


def _for_feed(ids: Collection[int], actor: Actor) -> dict[int, dict[str, Any]]:
    from files.content import FileOutput  # It brings in every reader.

    files = for_listing(File.objects.visible_to(actor).filter(pk__in=ids))
    return {file.pk: FileOutput.of(file).data for file in files}


FILE_RECEIVED = EventKind("file.received", "A file is received", _alert, Feed("file", _for_feed))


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
