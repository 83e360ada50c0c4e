"""Where in a mailbox a saved email lies, by the ledger, and whether it is safe to touch."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Exists, OuterRef, Subquery

from core.iterables import batched
from core.text import fingerprint
from files import blobs
from files.mime import MAX_BYTES
from ingestion.models import Fate, Listed, Outcome
from ingestion.sources.base import MailFolder, MailSource, RawMessage
from records.identity import is_copy_of
from records.models import Mailbox, SavedEmail


@dataclass(frozen=True)
class Place:
    folder_key: str
    folder_name: str
    provider_id: str
    shown: bool  # By the folder's last listing.
    received: datetime | None


def places_of(emails: Iterable[int], mailbox: Mailbox) -> dict[int, set[Place]]:
    """For each record, where listings have shown a copy of its email."""
    listed = Listed.objects.filter(
        folder=OuterRef("ledger__folder"), provider_id=OuterRef("provider_id")
    )
    saved = Outcome.objects.filter(ledger__folder__mailbox=mailbox, fate=Fate.SAVED).annotate(
        shown=Exists(listed.filter(gone=False)), arrived=Subquery(listed.values("received"))
    )
    columns = "ledger__folder__key", "ledger__folder__name", "provider_id", "shown", "arrived"
    places: dict[str, set[Place]] = defaultdict(set)
    fingerprints: dict[int, str] = {}
    for batch in batched(emails, 500):
        some = dict(SavedEmail.objects.filter(pk__in=batch).values_list("pk", "fingerprint"))
        copies = SavedEmail.objects.filter(fingerprint__in=some.values()).values("pk")
        for its, *place in saved.filter(email__in=copies).values_list(
            "email__fingerprint", *columns
        ):
            places[its].add(Place(*place))
        fingerprints |= some
    return {pk: places[its] for pk, its in fingerprints.items() if its in places}


class Locator:
    """Tells which of an email's places are in the account that is behind a connection now."""

    def __init__(self, source: MailSource) -> None:
        self._source = source
        # The key holds the account too, so an id is never trusted on another one.
        self._by_key = {fingerprint(source.identity, each.id): each for each in source.folders()}
        self._by_name = {each.name: each for each in self._by_key.values() if each.name}

    def messages_of(self, email: SavedEmail, places: set[Place]) -> set[tuple[MailFolder, str]]:
        """Folders and ids. Where listings still show it, or else where they once did."""
        here = [each for each in places if each.folder_key in self._by_key]
        here = [each for each in here if each.shown] or here
        found = {(self._by_key[each.folder_key], each.provider_id) for each in here}
        for place in places:
            folder = self._by_name.get(place.folder_name)
            unknown = (
                place.folder_key not in self._by_key and (folder, place.provider_id) not in found
            )
            if folder and unknown and self._is_still_there(email, folder, place):
                found.add((folder, place.provider_id))
        return found

    def _is_still_there(self, email: SavedEmail, folder: MailFolder, place: Place) -> bool:
        """After a change of login, only the message itself shows that the account is the same."""
        ref = self._source.find(folder, place.provider_id)
        item = next(self._source.fetch([ref]), None) if ref and ref.size <= MAX_BYTES else None
        if not (isinstance(item, RawMessage) and item.ref.received == place.received):
            return False
        return is_copy_of(email, item.raw, item.ref.arrival)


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
