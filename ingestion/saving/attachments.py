"""Writes the files of emails, with their rows and locks. It runs inside a transaction."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from common.text import fingerprint
from core.background import wake
from core.inserting import insert
from core.models import Event
from files.events import file_received
from files.models import File
from files.search import index_files
from formats.containers.base import DECRYPTED
from formats.containers.encrypted_mail import with_text
from formats.containers.unpack import Found
from ingestion.models import Lock
from ingestion.saving.filters import MailFilter, PlannedPart, Rules
from records.identity import Counterparts, PartOfCopy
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

    @property
    def rules(self) -> Rules:
        return Rules(*map(MailFilter.model_validate, self.filters))


class Keys(NamedTuple):
    identity: str
    event_key: str


class Attacher:
    def __init__(self) -> None:
        self.new_rows: list[Attachment] = []
        self.new_files: list[tuple[File, Found, Terms]] = []
        self._filled_rows: list[Attachment] = []
        self._locks: list[Lock] = []
        self._texts: list[tuple[int, str, str]] = []  # An email, a container, and what it says.
        # By fingerprint, the parts of the emails' other records, oldest first.
        self._copies: dict[str, dict[SavedEmail, list[PartOfCopy]]] = defaultdict(dict)

    def learn_from(self, copies: Iterable[SavedEmail]) -> None:
        """Files that are attached after this adopt the identities that they have in these."""
        if not (by_id := {copy.pk: copy for copy in copies}):
            return
        columns = "inside__identity", "name", "sha256", "file__identity", "file__event_key"
        rows = Attachment.objects.filter(email__in=by_id).order_by("email", "pk")
        for pk, *values in rows.values_list("email", *columns):
            parts = self._copies[by_id[pk].fingerprint].setdefault(by_id[pk], [])
            parts.append(PartOfCopy(*(value or "" for value in values)))

    def attach(
        self,
        record: SavedEmail,
        parts: Iterable[PlannedPart],
        rows: Sequence[Attachment],
        terms: Terms,
        root: File | None = None,
        keys: Keys | None = None,
    ) -> list[Attachment]:
        """Add what the email's `rows` lack, and give the rows of the parts that are saved.

        The outermost parts lie in `root`, if there is one. A download brings its own `keys`.
        """
        unclaimed = _Unclaimed(rows)
        places = _Places(record, self._copies.get(record.fingerprint, {}))
        files: dict[Found | None, File | None] = {None: root}
        wanted = []
        for planned in parts:
            part, parent = planned.part, files[planned.inside]
            its_keys = keys if keys and not parent else places.keys_of(part, parent)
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
                row.file, row.reason = self._file(record, part, parent, its_keys), ""
                self.new_files.append((row.file, part, terms))
                if row.pk:
                    self._filled_rows.append(row)
            elif part.is_shut and row.file_id not in unclaimed.opened:
                row.file.locked, row.file.problem = part.locked, part.problem
                row.file.save(update_fields=["locked", "problem"])
            if part.text and part.level == 1 and parent and not keys:
                self._texts.append((record.pk, parent.blob_id, part.text))
            if row.file.locked:
                self._locks.append(_lock(row.file, record, part, terms))
            files[part] = row.file
            wanted.append(row)
            if part.is_shut and row.file_id and row.file_id in unclaimed.opened:
                wanted += _opened_earlier(row, rows, terms.rules)
        return wanted

    def _file(self, record: SavedEmail, part: Found, parent: File | None, keys: Keys) -> File:
        file = File(
            blob_id=part.sha256,
            name=part.name,
            content_type=part.content_type,
            vault_id=record.vault_id,
            event_key=keys.event_key,
            identity=keys.identity,
            locked=part.locked,
            problem=part.problem,
        )
        if parent:
            file.parent = parent
        return file

    def write(self) -> None:
        # A file names its container's id, so the outer ones go first.
        for level in sorted({part.level for _, part, _ in self.new_files}):
            insert(file for file, part, _ in self.new_files if part.level == level)
        insert(self.new_rows)
        Attachment.objects.bulk_update(self._filled_rows, ["file", "reason"])
        Lock.objects.bulk_create(self._locks, ignore_conflicts=True)
        if self._locks:  # A password that came since the file was tried found no lock to open.
            wake(RETRY_LOCKED, Queue.RUNS)
        for pk, container, text in self._texts:
            email = SavedEmail.objects.filter(pk=pk)
            email.update(
                body=with_text(email.values_list("body", flat=True).get(), container, text)
            )
        index_files(file for file, _, _ in self.new_files)

    def events(self) -> list[Event]:
        """A locked document's event waits for its password."""
        return [
            file_received(file, terms.origin, terms.cause, terms.quiet)
            for file, part, terms in self.new_files
            if part.is_container or not part.locked
        ]


def _opened_earlier(
    container: Attachment, rows: Sequence[Attachment], rules: Rules
) -> list[Attachment]:
    """What came out of it before its password or key was removed, as far as it is asked for."""
    found = []
    for row in rows:
        if row.file_id and row.inside_id == container.file_id:
            inner = _opened_earlier(row, rows, rules)
            if inner or row.name == DECRYPTED or not rules.judge_file(row.name):
                found += [row, *inner]
    return found


def _lock(file: File, record: SavedEmail, part: Found, terms: Terms) -> Lock:
    key = fingerprint(repr(terms.filters))
    return Lock(file=file, email=record, level=part.level, key=key, terms=vars(terms))


class _Places:
    """Gives the parts of one email their keys. It must be asked of each, saved or not, in order."""

    def __init__(self, record: SavedEmail, copies: Mapping[SavedEmail, list[PartOfCopy]]) -> None:
        self._record = record
        self._copies = {copy: Counterparts(parts) for copy, parts in copies.items()}
        self._adoptable = {part.identity for parts in copies.values() for part in parts}
        self._namesakes: Counter[tuple[str, str]] = Counter()

    def keys_of(self, part: Found, parent: File | None) -> Keys:
        record, inside = self._record, parent.identity if parent else ""
        self._namesakes[inside, part.name] += 1
        saved = {
            copy: found
            for copy, parts in self._copies.items()
            if (found := parts.claim(inside, part.name, part.sha256)) and found.identity
        }
        if saved:
            identity = next(iter(saved.values())).identity
        else:
            place = inside or record.fingerprint, part.name, self._namesakes[inside, part.name]
            identity = fingerprint(*place)
            if identity in self._adoptable:  # An earlier parser gave that name to another part.
                identity = fingerprint(*place, part.sha256)
        earlier = (found.event_key for copy, found in saved.items() if self._is_saved_anew(copy))
        own = fingerprint(record.object_id, record.vault_id, record.original_id, identity)
        return Keys(identity, next(earlier, own))

    def _is_saved_anew(self, copy: SavedEmail) -> bool:
        """Then its files are no news. Those of a sound copy that replaces a held one are."""
        record = self._record
        doubted = copy.is_held_or_rejected and copy.original_id != record.original_id
        same = copy.object_id == record.object_id and copy.vault_id == record.vault_id
        return same and not doubted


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
