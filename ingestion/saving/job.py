"""What one save is to do, and its counts of what it has done."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

from django.utils import timezone

from files.models import Label
from ingestion.saving.earlier_vaults import EarlierVaults
from ingestion.saving.filters import Rules
from ingestion.saving.handover import Handover
from ingestion.saving.settings import SaveOptions
from records.models import DataObject, Mailbox, SavedEmail
from vaults.models import Vault
from workflows.engine.step import Step


@dataclass(frozen=True)
class Caps:
    saves: int
    examined: int


@dataclass(frozen=True)
class Job:
    """One reading of a mailbox, with every name in its settings looked up."""

    step: Step
    mailbox: Mailbox
    connector: str
    account: str
    target: DataObject
    filter: Rules
    options: SaveOptions
    labels: list[Label]
    blocked: frozenset[str]
    caps: Caps | None
    quiet: bool
    earlier: EarlierVaults
    # The Email Received workflow that each matching email is to start, if this is its poll.
    watcher: int | None = None
    # If set, only the messages with these provider ids are read, whatever the ledger says of them.
    chosen: frozenset[str] | None = None
    # Where this mail went before its connection moved to another vault. It stays there.
    former: tuple[DataObject, ...] = ()
    # If it saves for a workflow.
    handover: Handover | None = None

    @cached_property
    def vault(self) -> Vault:
        return self.mailbox.vault

    @cached_property
    def listed_by(self) -> datetime:
        """First asked when it writes, so all that it has listed had truly arrived by then."""
        return timezone.now()

    @property
    def homes(self) -> tuple[DataObject, ...]:
        """An email that has a record in one of these is already saved."""
        return (self.target, *self.former) if self.options.skip_already_saved else (self.target,)

    def home_of(self, record: SavedEmail) -> DataObject:
        known = [each for each in self.homes if each.pk == record.object_id]
        return known[0] if known else record.object

    @property
    def demand(self) -> str:
        return self.options.demand(self.filter.reads_sender)

    def ledger_settings(self) -> dict[str, Any]:
        """Change any of these, and every message deserves another look."""
        settings: dict[str, Any] = {
            "filters": self.filter.lasting(),
            "save_attachments": self.options.save_attachments,
            "labels": sorted(label.pk for label in self.labels),
            "blocked": sorted(self.blocked),
        }
        settings |= {} if self.options.unpack else {"unpack": False}
        return settings | ({"watcher": self.watcher} if self.watcher else {})


@dataclass
class SaveCounts:
    saved: int = 0
    already_saved: int = 0
    left_out: int = 0
    deleted: int = 0
    failed: int = 0
    awaiting_retry: int = 0
    waiting: int = 0
    held: int = 0
    unlisted: int = 0  # The server counts them, but does not show them.
    # In a workflow: saved before and handed on, saved but older than its start, and undecided.
    handed_on: int = 0
    before_start: int = 0
    undecided: int = 0
    stopped_by: str = ""
    timed_out: bool = False
    # How many emails got a lasting verdict, and when the newest that a cap left behind arrived.
    settled: int = 0
    newest_left: datetime | None = None
    failures: list[dict[str, Any]] = field(default_factory=list)
    # The ledgers and dates that it read, for `ingestion.actions.save_emails`.
    covered: dict[str, Any] = field(default_factory=dict)
