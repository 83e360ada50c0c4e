"""What a provider's mailbox must be able to do, to be read and to be changed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Literal, Protocol

from common.errors import SparkError, listed
from common.text import counted, fingerprint, folded
from files.store.blobs import sha256_of
from formats.mime import MAX_BYTES, Envelope, parse_envelope
from records.models import Mailbox, SavedEmail
from vaults.models import RESERVED_NAME
from vaults.registry import READ_MAIL, Capability, Use, config_of

SAMPLES_TRIED = 5
# Not the present or a file's own time: those change, and a copy would pass for another email.
UNKNOWN_ARRIVAL = datetime.fromtimestamp(0, UTC)

Period = tuple[datetime, datetime]

_OUTGOING = {"sent", "sent items", "sent mail", "sent messages", "drafts", "draft", "outbox"}


@dataclass(frozen=True)
class MailFolder:
    id: str
    name: str  # Its whole path, with / between the levels.
    is_inbox: bool = False
    # What it was picked by, folded, if that is not its name: "inbox" for a Posteingang.
    alias: str = field(default="", compare=False)


def folder_meant(setting: str) -> str:
    """As the names of folders are compared. Empty means the Inbox."""
    return folded(setting.strip("/")) or "inbox"


def folder_key(source: "MailSource", folder: MailFolder) -> str:
    """It holds the account too, so that an id is never trusted on another one."""
    return fingerprint(source.identity, folder.id)


def is_outgoing(folder_name: str) -> bool:
    """A reminder to a sender, which such a folder holds, can look much like their delivery."""
    return folder_name.rpartition("/")[2].casefold() in _OUTGOING


@dataclass(frozen=True, slots=True)
class Ref:
    """A message in a folder. A source may learn its arrival and size only when it reads it."""

    folder: str
    id: str
    received: datetime | None = field(default=None, compare=False)
    size: int = field(default=0, compare=False)

    @property
    def arrival(self) -> datetime:
        assert self.received, "Heads and raw messages carry their arrival time."
        return self.received

    @property
    def sequence(self) -> int:
        """The number that ends its id, as with IMAP and the Mailbox. Later mail has a greater."""
        number = self.id.rpartition(":")[2]
        return int(number) if number.isdecimal() and len(number) <= 12 else 0


@dataclass(frozen=True)
class Listing:
    """What came or went since the cursor. Refs with no arrival time go oldest first."""

    refs: list[Ref]
    cursor: str
    # After a full listing, every id in the folder: the rest are gone.
    present: set[str] | None = None
    removed: set[str] = field(default_factory=set)
    # Where ids may be reused: the latest of the messages that the cursor had passed, as it is now.
    witness: Ref | None = None
    # How many more the server itself counts in the folder than it could be made to list.
    unlisted: int = 0

    def shortfall_in(self, folder: MailFolder) -> str:
        if not self.unlisted:
            return ""
        return (
            f"The server counts {counted(self.unlisted, 'more email')} in "
            f"{folder.name or 'the mailbox'} than it lists, and SPARK cannot read those. "
            "Move some of its mail to another folder."
        )


@dataclass(frozen=True)
class Head:
    ref: Ref
    envelope: Envelope | None  # None if only the whole message can tell.


@dataclass(frozen=True)
class RawMessage:
    ref: Ref
    raw: bytes
    link: str = ""
    # Attachments that cannot be had, and why. A part of that name is a placeholder.
    not_saved: Mapping[str, str] = field(default_factory=dict)
    # It was put together from pieces, so a later download may have another digest.
    provisional: bool = False
    # Attachments are still to come. It is fetched again, and its record completed.
    waiting: bool = False

    @cached_property
    def sha256(self) -> str:
        return sha256_of(self.raw)


@dataclass(frozen=True)
class Failure:
    """One message cannot be had or kept. The others can."""

    ref: Ref
    reason: str


class MailSource(Protocol):
    """A mailbox to read. No method changes it. Sources inherit from it, for its defaults."""

    # Ids hold only as long as this stays the same.
    identity: str
    # How many heads to ask for at once. A page of undated messages is then sorted by arrival.
    page: int = 200
    # Whether a message has the same id in every folder that shows it.
    ids_span_folders: bool = False
    # Whether an id can come to name another message. Listings then give arrival and size, if
    # the server will.
    may_reuse_ids: bool = False

    def folders(self) -> list[MailFolder]: ...

    def pick(self, name: str, subfolders: bool) -> list[MailFolder]:
        """The folder of that name, or the Inbox, and on request those below it."""
        folders = self.folders()
        if not subfolders:
            return [find_folder(folders, name)]
        top = find_folder(folders + _bare_parents(folders), name)
        below = [each for each in folders if each.name.startswith(f"{top.name}/")]
        return [top, *below] if top in folders else below

    def listing(self, folder: MailFolder, cursor: str) -> Listing:
        """With an empty, expired or doubtful cursor, the whole folder."""

    def unread(self, folder: MailFolder) -> set[str] | None:
        """The ids of the unread messages. None if the source does not track reading."""
        return None

    def arrived_about(self, folder: MailFolder, first: datetime, last: datetime) -> set[str] | None:
        """Where listings are undated: at least the ids of this period. None if it cannot tell."""
        return None

    def newest(self, folder: MailFolder, period: Period | None = None) -> Iterator[Ref]:
        """Newest first, at least those of the period. Where it can, a source lists as it goes."""
        refs = self.listing(folder, "").refs
        if all(ref.received for ref in refs):
            refs = sorted(refs, key=lambda ref: ref.arrival)
        return reversed(refs)

    def find(self, folder: MailFolder, id: str) -> Ref | None:
        """What to fetch for an id, which may be any text. None if it is surely not there."""
        return next((ref for ref in self.newest(folder) if ref.id == id), None)

    def heads(self, refs: Sequence[Ref]) -> Iterator[Head | Failure]:
        """In any order. A message that is left out is judged once it is fetched."""
        return iter(())

    def fetch(self, refs: Sequence[Ref]) -> Iterator[RawMessage | Failure]:
        """In the order asked, without those that are gone, and never all in memory at once."""

    def expect(self, refs: Sequence[Ref]) -> None:
        """The next call will fetch these, so the source may start on them now."""
        return

    def sample(self) -> Envelope | None:
        """Read one recent message of the Inbox, to show that reading works."""
        refs = self.listing(self.pick("", False)[0], "").refs
        return self._first_of(refs[::-1][:SAMPLES_TRIED])

    def _first_of(self, refs: Sequence[Ref]) -> Envelope | None:
        failure = None
        for ref in refs:
            for item in self.fetch([ref] if ref.size <= MAX_BYTES else []):
                if isinstance(item, RawMessage):
                    return parse_envelope(item.raw)
                failure = item
        if failure:
            raise SparkError(f"No message could be read. {failure.reason}")
        return None


@dataclass(frozen=True)
class SourceKind(Capability):
    capability = READ_MAIL

    connector: str  # As records name it.
    open: Callable[[Mailbox, Use], AbstractContextManager[MailSource]]
    account: Callable[[Mailbox], str] = lambda mailbox: config_of(mailbox.connected).account
    # The name of its own data object.
    own_object: str = "Emails - {connector} ({account})"
    # What to tell someone who has just connected.
    caveats: tuple[str, ...] = ()
    has_folders: bool = True


def source_kinds() -> list[str]:
    """The kinds of mailbox that can be read again and again, which an import cannot."""
    return [RESERVED_NAME, *SourceKind.kinds()]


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


def _bare_parents(folders: list[MailFolder]) -> list[MailFolder]:
    """The levels of a path that hold only other folders, and so are not listed themselves."""
    paths = [folder.name.split("/") for folder in folders]
    parents = {"/".join(path[:depth]) for path in paths for depth in range(1, len(path))}
    listed_ones = {folded(folder.name) for folder in folders}
    return [MailFolder(name, name) for name in sorted(parents) if folded(name) not in listed_ones]


Verb = Literal["mark_as_read", "move", "label", "delete"]


@dataclass(frozen=True)
class Change:
    verb: Verb
    marks_read: bool
    folder: MailFolder | None = None  # To move to, or to label with.


@dataclass(frozen=True)
class Target:
    """A message in a folder, and the record that was saved from it."""

    id: str
    email: SavedEmail


@dataclass(frozen=True)
class Result:
    target: Target
    found: bool = True
    refusal: str = ""
    link: str = ""  # To the message, if the change has given it another.


class MailChanger(MailSource, Protocol):
    """A mailbox that is open for changes. A step that reads is never given one."""

    def apply(
        self, change: Change, folder: MailFolder, targets: Sequence[Target]
    ) -> Iterator[Result]:
        """A result for each target, once it is final. Applying it again changes nothing more."""

    def make_folder(self, name: str, parent: MailFolder | None) -> None:
        """One level. It is no fault if someone else has just made it."""
        raise SparkError("This mailbox has no folders.", field="folder")


@dataclass(frozen=True)
class ChangerKind(Capability):
    capability = "change_mail"

    open: Callable[[Mailbox, Use], AbstractContextManager[MailChanger]]
    verbs: tuple[Verb, ...] = ("mark_as_read", "move", "delete")
