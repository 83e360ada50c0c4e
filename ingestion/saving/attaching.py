"""Writes the files of emails, with their rows and locks. It runs inside a transaction."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from core.models import Event
from core.text import fingerprint
from core.wake import wake
from files.events import file_received
from files.models import File
from files.search import index_files
from files.unpack.tree import Found
from ingestion.models import Lock
from ingestion.saving.parts import PlannedPart
from records.models import Attachment, SavedEmail
from workflows.models import Queue

RETRY_LOCKED = "ingestion.retry_locked"


@dataclass(frozen=True)
class Terms:
    """How an email was saved. A locked file's contents are later saved on the same terms."""

    filters: list[dict[str, Any]]
    origin: dict[str, Any]
    cause: dict[str, Any]
    quiet: bool


class Attacher:
    def __init__(self, vault_id: int) -> None:
        self._vault_id = vault_id
        self.new_rows: list[Attachment] = []
        self.new_files: list[tuple[File, Found, Terms]] = []
        self._filled_rows: list[Attachment] = []
        self._locks: list[Lock] = []

    def attach(
        self,
        record: SavedEmail,
        parts: Iterable[PlannedPart],
        rows: Sequence[Attachment],
        terms: Terms,
        identity: Sequence[object] = (),
        root: File | None = None,
    ) -> list[Attachment]:
        """Add what the email's `rows` lack, and give the rows of the parts that are saved.

        The outermost parts lie in `root`, or else in the email that `identity` tells apart.
        """
        unclaimed = _Unclaimed(rows)
        files: dict[Found | None, File | None] = {None: root}
        copies: Counter[tuple[Found | None, str]] = Counter()
        wanted = []
        for planned in parts:
            part, parent = planned.part, files[planned.inside]
            copies[planned.inside, part.sha256] += 1
            row = unclaimed.claim(part, parent)
            if row is None:
                row = Attachment(
                    email=record, name=part.name, sha256=part.sha256, reason=planned.reason
                )
                if parent:
                    row.inside = parent
                self.new_rows.append(row)
            if planned.reason:
                continue
            if row.file is None:
                place = [parent.event_key] if parent else identity
                key = fingerprint(*place, part.sha256, copies[planned.inside, part.sha256])
                row.file, row.reason = self._file(part, parent, key), ""
                self.new_files.append((row.file, part, terms))
                if row.pk:
                    self._filled_rows.append(row)
            elif part.is_shut and row.file_id not in unclaimed.opened:
                row.file.locked, row.file.problem = part.locked, part.problem
                row.file.save(update_fields=["locked", "problem"])
            if row.file.locked:
                self._locks.append(_lock(row.file, record, part, terms))
            files[part] = row.file
            wanted.append(row)
        return wanted

    def _file(self, part: Found, parent: File | None, key: str) -> File:
        file = File(
            blob_id=part.sha256,
            name=part.name,
            content_type=part.content_type,
            vault_id=self._vault_id,
            event_key=key,
            identity=key,
            locked=part.locked,
            problem=part.problem,
        )
        if parent:
            file.parent = parent
        return file

    def write(self) -> None:
        # A file names its container's id, so the outer ones go first.
        for level in sorted({part.level for _, part, _ in self.new_files}):
            File.objects.bulk_create(
                file for file, part, _ in self.new_files if part.level == level
            )
        Attachment.objects.bulk_create(self.new_rows)
        Attachment.objects.bulk_update(self._filled_rows, ["file", "reason"])
        Lock.objects.bulk_create(self._locks, ignore_conflicts=True)
        if self._locks:  # A password that came since the file was tried found no lock to open.
            wake(RETRY_LOCKED, Queue.RUNS)
        index_files(file for file, _, _ in self.new_files)

    def events(self) -> list[Event]:
        """A locked document's event waits for its password."""
        return [
            file_received(file, terms.origin, terms.cause, terms.quiet)
            for file, part, terms in self.new_files
            if part.is_container or not part.locked
        ]


def _lock(file: File, record: SavedEmail, part: Found, terms: Terms) -> Lock:
    key = fingerprint(repr(terms.filters))
    return Lock(file=file, email=record, level=part.level, key=key, terms=vars(terms))


class _Unclaimed:
    """An email's stored rows, each of which can stand for one part."""

    def __init__(self, rows: Sequence[Attachment]) -> None:
        self._by_bytes, self._by_name = defaultdict(list), defaultdict(list)
        self.opened = {row.inside_id for row in rows}
        for row in rows:
            self._by_bytes[row.inside_id, row.sha256].append(row)
            self._by_name[row.inside_id, row.name].append(row)

    def claim(self, part: Found, parent: File | None) -> Attachment | None:
        """Line ends differ between copies of an email, so the name counts too."""
        if not self.opened or (parent and not parent.pk):
            return None
        place = parent.pk if parent else None
        same_bytes = self._by_bytes[place, part.sha256] if part.sha256 else []
        named = same_bytes or self._by_name[place, part.name]
        row = next((row for row in named if row.name == part.name), next(iter(same_bytes), None))
        if row:
            self._by_bytes[place, row.sha256].remove(row)
            self._by_name[place, row.name].remove(row)
        return row
