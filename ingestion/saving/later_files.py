"""Files that a saved email gains: downloaded from a link, unlocked, or wanted by other settings."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from common.deadline import Deadline
from common.errors import SparkError
from common.text import fingerprint
from core.background import wake
from core.models import Event
from files.events import file_received
from files.labels import put_labels
from files.models import Blob, File, Label
from files.passwords import connections_for, keyring_for
from files.store import blobs
from files.uploads import blocked_extensions
from formats.containers.base import Keyring
from formats.containers.encrypted_mail import encrypted_bodies, is_encrypted
from formats.containers.unpack import HEAD_BYTES, Found, Unpacking
from formats.mime import parse
from formats.mime.filenames import safe_name, type_by_name
from ingestion.models import Lock, Outcome
from ingestion.saving.attachments import RETRY_LOCKED, Attacher, Keys, Terms
from ingestion.saving.filters import FileSelector, PlannedPart, Rules
from ingestion.saving.matching import TEXT_IS_LOCKED
from ingestion.saving.settings import Selection
from ingestion.search import index_emails
from ingestion.sender_checks.holds import raise_for
from records.models import Attachment, Mailbox, SavedEmail
from tables.data_objects import lock as lock_data_object
from workflows.engine.step import Step
from workflows.handling.retrying import retry_unlocked
from workflows.models import Handling, Queue, Run
from workflows.tags import tags_in

logger = logging.getLogger(__name__)

_CHOOSING_FILES = ("file_name", "file_type", "save_attachments", "unpack")


def event_origin(email: SavedEmail) -> dict[str, Any]:
    """For the events of files that it gains after it was saved."""
    return {
        "email": email.pk,
        "data_object": email.object_id,
        "mailbox": email.mailbox.name if email.mailbox else "",
        "from": email.sender,
        "from_address": email.from_address,
        "subject": email.subject,
        "received": email.received.isoformat(),
    }


def _store(parts: Iterable[PlannedPart]) -> list[Blob]:
    return blobs.store({each.part.sha256: each.part.content for each in parts if not each.reason})


def _rows_of(email: SavedEmail) -> list[Attachment]:
    return list(email.attachments.select_related("file"))


def _add(
    email: SavedEmail,
    parts: Iterable[PlannedPart],
    rows: Sequence[Attachment],
    terms: Terms,
    root: File | None = None,
    keys: Keys | None = None,
) -> tuple[list[int], list[Event]]:
    """Gives the ids of the parts' files, and the events of those that are new."""
    attacher = Attacher()
    attacher.learn_from(email.other_copies())
    wanted = attacher.attach(email, parts, rows, terms, root, keys)
    attacher.write()
    index_emails([email.pk])
    return [row.file_id for row in wanted if row.file_id], attacher.events()


@dataclass(frozen=True)
class Download:
    email: SavedEmail
    address: str

    @property
    def _key(self) -> str:
        return self._key_in(self.email)

    def _key_in(self, record: SavedEmail) -> str:
        return fingerprint("link", record.object_id, record.key, record.digest, self.address)

    def _of_any_copy(self) -> QuerySet[File]:
        keys = [self._key, *map(self._key_in, self.email.other_copies())]
        return File.objects.filter(event_key__in=keys).order_by("pk")

    def fetched_before(self) -> File | None:
        """For any record of the email in its vault, since a link may work only once."""
        return self._of_any_copy().filter(vault=self.email.vault_id).first()

    def _keys(self) -> Keys:
        earlier = self._of_any_copy().values_list("identity", flat=True).first()
        return Keys(earlier or fingerprint("link", self.email.fingerprint, self.address), self._key)

    def files(self) -> list[File]:
        """The download and then what it holds, or nothing if the email does not have it yet."""
        found: dict[int | None, File] = {}
        for row in self.email.attachments.select_related("file"):
            if row.file and (row.file.event_key == self._key or row.inside_id in found):
                found[row.file_id] = row.file
        return list(found.values())

    def attach(
        self, name: str, data: bytes, step: Step, labels: Collection[Label], unpack: bool
    ) -> None:
        email, vault, blocked = self.email, self.email.vault, blocked_extensions()
        kind = type_by_name(name) or "application/octet-stream"
        whole = Found(safe_name(name), kind, data, blobs.sha256_of(data))
        if unpack:
            keyring = partial(keyring_for, email.from_address, vault.pk)
            Unpacking(keyring, blocked, step.deadline).open_all([whole])
        parts = list(FileSelector(Rules(), blocked).plan([whole]))
        stored = _store(parts)
        with step.transaction():
            lock_data_object(email.object)
            if self.files():  # Another run was quicker.
                return
            blobs.register(stored)
            terms = Terms([], event_origin(email), step.cause, quiet=False)
            files, events = _add(email, parts, [], terms, keys=self._keys())
            put_labels(files, labels, quiet=True)
            raise_for(email, [] if vault.is_personal else events)
            step.did_work()


def secrets_changed() -> None:
    """Call it in the transaction that stores a password or a key, or moves one."""
    now = timezone.now()
    Outcome.objects.filter(retry_at__gt=now, reason=TEXT_IS_LOCKED).update(retry_at=now)
    wake(RETRY_LOCKED, Queue.RUNS)


def retry_locked() -> int:
    """Gives how many files it opened. It may run twice at once, or be killed at any point."""
    current = Lock.objects.filter(email__archived_at=None)
    opened = set()
    for sender, vault in set(current.values_list("email__from_address", "file__vault").distinct()):
        if not (connections := connections_for(sender, vault)):
            continue
        version = fingerprint(*(connection.sealed_secret for connection in connections))
        due = current.filter(email__from_address=sender, file__vault=vault).exclude(tried=version)
        due = due.order_by("email__received", "email__sequence", "pk")
        for each in due.select_related("file", "email"):
            try:
                if _retry(each, keyring_for(sender, vault)):
                    opened.add(each.file_id)
                Lock.objects.filter(pk=each.pk).update(tried=version)
            except SparkError as error:
                logger.warning("Locked file %s will be tried again: %s", each.file_id, error)
            except Exception:  # One file must not hold up the rest.
                logger.exception("Locked file %s will be tried again.", each.file_id)
    return len(opened)


def _retry(lock: Lock, keyring: Keyring) -> bool:
    file, blocked = lock.file, blocked_extensions()
    data = blobs.read(file.blob_id)
    found = Found(file.name, file.content_type, data, file.blob_id, level=lock.level)
    if not lock.level and is_encrypted(data[:HEAD_BYTES]):
        original = parse(blobs.read(lock.email.original_id))
        found.is_body = any(part.sha256 == found.sha256 for part in encrypted_bodies(original))
    Unpacking(lambda: keyring, blocked, Deadline()).open_all([found])
    if found.locked:
        return False
    parts = list(FileSelector(Terms(**lock.terms).rules, blocked).plan(found.contents))
    return _record(lock, found, parts, _store(parts))


@transaction.atomic
def _record(lock: Lock, found: Found, parts: list[PlannedPart], stored: list[Blob]) -> bool:
    file, email, terms = lock.file, lock.email, Terms(**lock.terms)
    lock_data_object(email.object)
    if not Lock.objects.filter(pk=lock.pk).delete()[0]:
        return False
    File.objects.filter(pk=file.pk).update(
        locked=False, problem=found.problem, text_due=timezone.now()
    )
    blobs.register(stored)
    files, events = _add(email, parts, _rows_of(email), terms, root=file)
    put_labels(files, file.labels.all(), terms.quiet)
    if not file.vault.is_personal:
        # A container's own event was raised when it was saved, so this one is dropped.
        own = file_received(file, terms.origin, terms.cause, terms.quiet)
        raise_for(email, [own, *events])
    if not (found.problem or Lock.objects.filter(file=file).exists()):
        retry_unlocked(email, file)
    return True


def planned_files(
    written: Mapping[str, Any], email: SavedEmail, mailbox: Mailbox | None
) -> tuple[Rules, list[PlannedPart]] | None:
    """What a save with these settings makes of its parts. None if only a run can tell."""
    chosen = {name: written[name] for name in _CHOOSING_FILES if name in written}
    if email.provisional or any(tags_in(chosen)):
        return None
    settings, blocked = Selection.model_validate(chosen | {"mailbox": "any"}), blocked_extensions()
    rules = Rules.of(settings, mailbox.connection if mailbox else None)
    original = parse(blobs.read(email.original_id))
    found = Found.to_unpack(original) if settings.unpack else [*map(Found.of, original.parts)]
    if settings.unpack:
        keyring = partial(keyring_for, email.from_address, email.vault_id)
        Unpacking(keyring, blocked, Deadline()).open_all(found)
    return rules, list(FileSelector(rules, blocked, settings.save_attachments).plan(found))


def files_for(
    written: Mapping[str, Any], handling: Handling, run: Run, *, quiet: bool = False
) -> list[int] | None:
    if not (email := handling.email) or not (
        planned := planned_files(written, email, handling.mailbox)
    ):
        return None
    rules, parts = planned
    stored = _store(parts)
    cause = {"run": run.pk, "workflows": [*run.chain, run.workflow_id]}
    with transaction.atomic():
        lock_data_object(email.object)
        blobs.register(stored)
        terms = Terms(rules.on_files(), event_origin(email), cause, quiet=quiet)
        files, events = _add(email, parts, _rows_of(email), terms)
        raise_for(email, events)
    return files
