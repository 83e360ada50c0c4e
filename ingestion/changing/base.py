from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Literal, Protocol

from ingestion.sources.base import MailFolder, MailSource
from records.models import Mailbox, SavedEmail
from vaults.connectors.base import Use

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


class MailChanger(MailSource, Protocol):
    """A mailbox that is open for changes. A step that reads is never given one."""

    def apply(
        self, change: Change, folder: MailFolder, targets: Sequence[Target]
    ) -> Iterator[Result]:
        """A result for each target, once it is final. Applying it again changes nothing more."""


@dataclass(frozen=True)
class ChangerKind:
    open: Callable[[Mailbox, Use], AbstractContextManager[MailChanger]]
    verbs: tuple[Verb, ...] = ("mark_as_read", "move", "delete")
