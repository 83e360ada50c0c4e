from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from core.deadline import Deadline
from core.errors import SparkError, listed
from core.text import folded
from files.mime import Envelope
from ingestion.models import Mailbox


@dataclass(frozen=True)
class MailFolder:
    id: str
    name: str  # Its whole path, with / between the levels.
    is_inbox: bool = False


@dataclass(frozen=True, slots=True)
class Ref:
    folder: str
    id: str
    received: datetime
    size: int


@dataclass(frozen=True)
class Listing:
    """What came since the cursor."""

    refs: list[Ref]
    cursor: str
    # Every id in the folder, where the source knows them: the rest are gone.
    present: set[str] | None = None


@dataclass(frozen=True)
class RawMessage:
    ref: Ref
    raw: bytes
    link: str = ""


@dataclass(frozen=True)
class Failure:
    """One message cannot be had or kept. The others can."""

    ref: Ref
    reason: str


class MailSource(Protocol):
    """A mailbox to read. No method changes it."""

    @property
    def identity(self) -> str:
        """Ids hold only as long as this stays the same."""

    def folders(self) -> list[MailFolder]: ...

    def listing(self, folder: MailFolder, cursor: str) -> Listing:
        """With an empty, expired or doubtful cursor, the whole folder."""

    def envelopes(self, refs: Sequence[Ref]) -> dict[Ref, Envelope]:
        """Those that can be had without the body. The others are judged once fetched."""

    def fetch(self, refs: Sequence[Ref]) -> Iterator[RawMessage | Failure]:
        """In any order, and without the messages that have left their folder."""


@dataclass(frozen=True)
class SourceKind:
    name: str
    connector: str
    account: Callable[[Mailbox], str]
    open: Callable[[Mailbox, Deadline], AbstractContextManager[MailSource]]
    # The name of its own data object.
    own_object: str = "Emails - {connector} ({account})"


SOURCES: dict[str, SourceKind] = {}


def register_source(kind: SourceKind) -> None:
    SOURCES[kind.name] = kind


def find_folder(folders: list[MailFolder], name: str) -> MailFolder:
    """By its exact name, or else by the one name that differs only in case."""
    wanted = folded(name.strip("/"))
    for matches in (
        [folder for folder in folders if name and name in (folder.name, folder.id)],
        [folder for folder in folders if folder.is_inbox and wanted in ("", "inbox")],
        [folder for folder in folders if folded(folder.name) == wanted],
    ):
        if len(matches) == 1:
            return matches[0]
    if names := [folder.name for folder in folders if folder.name]:
        raise SparkError(f"There is no folder {name!r}. Folders: {listed(names)}.", field="folder")
    raise SparkError("This mailbox has no folders. Leave Folder empty.", field="folder")
