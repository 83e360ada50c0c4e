"""Which messages a label shows, as a folder."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from ingestion.sources.base import MailFolder

INBOX = MailFolder("INBOX", "INBOX", is_inbox=True)
# Gmail has no such label: it stands for asking with none.
ALL_MAIL = MailFolder("ALL_MAIL", "All Mail")
UNSENT = {"DRAFT", "SCHEDULED"}
BINS = {"SPAM", "TRASH"}
NOT_FOLDERS = UNSENT | {"UNREAD", "CHAT"}


def label_ids(folder: str) -> list[str]:
    return [] if folder == ALL_MAIL.id else [folder]


def _hiding(folder: str) -> set[str]:
    # A message keeps its other labels in Spam and Trash.
    return UNSENT if folder in BINS else UNSENT | BINS


def shows(folder: str, labels: Collection[str]) -> bool:
    return set(label_ids(folder)) <= set(labels) and _hiding(folder).isdisjoint(labels)


def changes(folder: str, history: Iterable[dict[str, Any]]) -> dict[str, bool]:
    """For each message that came or went, whether it may be in the folder now. Oldest first."""
    records = sorted(history, key=lambda record: int(record["id"]))
    return {
        entry["message"]["id"]: there
        for record in records
        for entry, there in _moves(folder, record)
    }


def just_sent(history: Iterable[dict[str, Any]]) -> set[str]:
    added = (entry for record in history for entry in record.get("labelsAdded", []))
    return {entry["message"]["id"] for entry in added if "SENT" in entry.get("labelIds", [])}


def _moves(folder: str, record: dict[str, Any]) -> Iterator[tuple[dict[str, Any], bool]]:
    """Within a record, coming outweighs going: a message's labels are checked when it is read."""

    def touching(kind: str, labels: set[str]) -> list[dict[str, Any]]:
        return [each for each in record.get(kind, []) if labels & set(each.get("labelIds", []))]

    hiding = _hiding(folder)
    for entry in (*touching("labelsRemoved", {folder}), *touching("labelsAdded", hiding)):
        yield entry, False
    for entry in (
        *record.get("messagesAdded", []),
        *touching("labelsAdded", {folder, "SENT"}),  # Scheduled mail gains SENT when it leaves.
        *touching("labelsRemoved", hiding),
    ):
        yield entry, True
    for entry in record.get("messagesDeleted", []):
        yield entry, False
