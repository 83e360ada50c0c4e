from collections.abc import Iterator, Sequence
from contextlib import nullcontext

from files import blobs
from ingestion.mailbox.address import address_of
from ingestion.models import Mailbox
from ingestion.sources.base import (
    Failure,
    Listing,
    MailFolder,
    MailSource,
    RawMessage,
    Ref,
    SourceKind,
)


class WorkspaceSource(MailSource):
    """The deliveries that the workspace's Mailbox has accepted."""

    identity = "workspace"

    def __init__(self, mailbox: Mailbox) -> None:
        self._deliveries = mailbox.deliveries

    def folders(self) -> list[MailFolder]:
        return [MailFolder("", "", is_inbox=True)]

    def listing(self, folder: MailFolder, cursor: str) -> Listing:
        last, count = map(int, (cursor or "0 0").split())
        # A delivery can commit after one with a higher id. The count gives that away.
        if self._deliveries.filter(pk__lte=last).count() != count:
            last = count = 0
        new = list(
            self._deliveries.filter(pk__gt=last)
            .order_by("pk")
            .values_list("pk", "received", "blob__size")
        )
        refs = [Ref(folder.id, str(pk), received, size) for pk, received, size in new]
        cursor = f"{new[-1][0] if new else last} {count + len(new)}"
        return Listing(refs, cursor, None if last else {ref.id for ref in refs})

    def fetch(self, refs: Sequence[Ref]) -> Iterator[RawMessage | Failure]:
        stored = self._deliveries.filter(pk__in=[ref.id for ref in refs])
        hashes = {str(pk): sha256 for pk, sha256 in stored.values_list("pk", "blob_id")}
        for ref in refs:
            try:
                if ref.id in hashes:
                    yield RawMessage(ref, blobs.read(hashes[ref.id]))
            except blobs.BytesMissing as error:
                yield Failure(ref, str(error))


WORKSPACE = SourceKind(
    "workspace",
    "Mailbox",
    lambda mailbox, use: nullcontext(WorkspaceSource(mailbox)),
    account=address_of,
    own_object="Emails - Mailbox",
)
