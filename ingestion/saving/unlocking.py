"""Tries locked files again, whenever the passwords for their senders have changed."""

import logging
from typing import Any

from django.db import transaction
from django.utils import timezone

from core.deadline import Deadline
from core.errors import SparkError
from core.text import fingerprint
from core.wake import wake
from files import blobs
from files.accepted import blocked_extensions
from files.events import file_received
from files.labels import put_labels
from files.models import Blob, File
from files.passwords import FILE_PASSWORDS, connections_for, passwords_for
from files.unpack.tree import Found, Unpacking
from ingestion.models import Lock
from ingestion.saving.attaching import RETRY_LOCKED, Attacher, Terms
from ingestion.saving.filters import MailFilter
from ingestion.saving.parts import PlannedPart, Sieve
from ingestion.saving.rules import Rules
from ingestion.search import index_emails
from ingestion.verifying.holds import raise_for
from tables.objects import lock as lock_data_object
from vaults.models import Connection
from workflows.models import Queue

logger = logging.getLogger(__name__)

TASK = RETRY_LOCKED


def retry_soon(instance: Connection, **signal: Any) -> None:
    if instance.kind == FILE_PASSWORDS.name:
        wake(TASK, Queue.RUNS)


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
        for lock in due.select_related("file", "email"):
            try:
                if _retry(lock, passwords_for(sender, vault)):
                    opened.add(lock.file_id)
                Lock.objects.filter(pk=lock.pk).update(tried=version)
            except SparkError as error:
                logger.warning("Locked file %s will be tried again: %s", lock.file_id, error)
            except Exception:  # One file must not hold up the rest.
                logger.exception("Locked file %s will be tried again.", lock.file_id)
    return len(opened)


def _retry(lock: Lock, passwords: list[str]) -> bool:
    file, blocked = lock.file, blocked_extensions()
    data = blobs.read(file.blob_id)
    found = Found(file.name, file.content_type, data, file.blob_id, level=lock.level)
    Unpacking(lambda: passwords, blocked, Deadline()).open_all([found])
    if found.locked:
        return False
    rules = Rules(*map(MailFilter.model_validate, lock.terms["filters"]))
    parts = list(Sieve(rules, blocked).plan(found.contents))
    stored = blobs.store({each.part.sha256: each.part.content for each in parts if not each.reason})
    return _record(lock, found, parts, stored)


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
    attacher, rows = Attacher(), list(email.attachments.select_related("file"))
    attacher.learn_from(email.other_copies())
    saved = attacher.attach(email, parts, rows, terms, root=file)
    attacher.write()
    index_emails({email.pk})
    put_labels([row.file_id for row in saved if row.file_id], file.labels.all(), terms.quiet)
    if not file.vault.is_personal:
        # A container's own event was raised when it was saved, so this one is dropped.
        own = file_received(file, terms.origin, terms.cause, terms.quiet)
        raise_for(email, [own, *attacher.events()])
    return True
