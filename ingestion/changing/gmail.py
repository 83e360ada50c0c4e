from collections.abc import Iterator, Sequence

from ingestion.changing.base import Change, MailChanger, Result, Target
from ingestion.sources.base import MailFolder
from ingestion.sources.gmail.labels import INBOX, label_ids
from ingestion.sources.gmail.source import GmailSource
from vaults.connectors.google.faults import NotFound

MODIFY_UNITS, TRASH_UNITS = 5, 20


class GmailChanger(GmailSource, MailChanger):
    """Labels and trashes. It never deletes for good, and has no right to."""

    def apply(
        self, change: Change, folder: MailFolder, targets: Sequence[Target]
    ) -> Iterator[Result]:
        client, labels = self._client, _relabelling(change, folder)
        for target in targets:
            message = {"userId": "me", "id": target.id}
            try:
                if any(labels.values()):
                    client.call(client.messages.modify(**message, body=labels), MODIFY_UNITS)
                if change.verb == "delete":
                    client.call(client.messages.trash(**message), TRASH_UNITS)
            except NotFound:
                yield Result(target, found=False)
            else:
                yield Result(target)


def _relabelling(change: Change, source: MailFolder) -> dict[str, list[str]]:
    add = label_ids(change.folder.id) if change.folder else []
    remove = {"UNREAD"} if change.marks_read else set()
    if change.verb == "move":
        # SENT cannot be taken off.
        remove |= {INBOX.id, *label_ids(source.id)} - {"SENT", *add}
    return {"addLabelIds": add, "removeLabelIds": sorted(remove)}
