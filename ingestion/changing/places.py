"""Where in a mailbox a saved email lies, by the ledger, and whether it is safe to touch."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from django.db.models import Exists, OuterRef

from core.iterables import batched
from files import blobs
from ingestion.models import Fate, Listed, Outcome
from records.models import Mailbox, SavedEmail


@dataclass(frozen=True)
class Place:
    folder_key: str
    provider_id: str


def places_of(emails: Iterable[int], mailbox: Mailbox) -> dict[int, set[Place]]:
    """For each email, where listings still show it, or else where they once did."""
    listed = Listed.objects.filter(
        folder=OuterRef("ledger__folder"), provider_id=OuterRef("provider_id"), gone=False
    )
    saved = Outcome.objects.filter(ledger__folder__mailbox=mailbox, fate=Fate.SAVED)
    now: dict[int, set[Place]] = defaultdict(set)
    once: dict[int, set[Place]] = defaultdict(set)
    for batch in batched(emails, 500):
        rows = saved.filter(email__in=batch).annotate(shown=Exists(listed))
        for email, shown, *place in rows.values_list(
            "email", "shown", "ledger__folder__key", "provider_id"
        ):
            (now if shown else once)[email].add(Place(*place))
    return {**once, **now}


def why_unsafe(email: SavedEmail) -> str:
    """Empty if SPARK holds the whole original, so that the mailbox's copy can be spared."""
    if email.waiting:
        return "Its attachments are still to come. Repeat this step once they are saved."
    if email.provisional:
        return "Only a rebuilt copy of it could be saved, so the original must stay as it is."
    try:
        with blobs.open_blob(email.original_id) as file:
            digest = hashlib.sha256()
            while chunk := file.read(1 << 20):
                digest.update(chunk)
    except blobs.BytesMissing:
        return "Its original is missing from the file store. Restore it from a backup."
    if digest.hexdigest() != email.original_id:
        return "Its original is damaged in the file store. Restore it from a backup."
    return ""
