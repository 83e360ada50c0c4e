"""Chooses a saved email's files anew for a retry, as its step's settings may have been mended."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from django.db import transaction

from core.deadline import Deadline
from files import blobs
from files.accepted import blocked_extensions
from files.mime import parse
from files.passwords import passwords_for
from files.unpack.tree import Found, Unpacking
from ingestion.saving.attaching import Attacher, Terms, origin_of
from ingestion.saving.parts import Sieve
from ingestion.saving.rules import Rules
from ingestion.saving.settings import Selection
from ingestion.search import index_emails
from ingestion.verifying.holds import raise_for
from tables.objects import lock
from workflows.models import Handling, Run
from workflows.tags import tags_in

_CHOOSING_FILES = ("file_name", "file_type", "save_attachments", "unpack")


def files_for(written: Mapping[str, Any], handling: Handling, run: Run) -> list[int] | None:
    chosen = {name: written[name] for name in _CHOOSING_FILES if name in written}
    email, mailbox = handling.email, handling.mailbox
    if not email or email.provisional or any(tags_in(chosen)):
        return None
    settings, blocked = Selection.model_validate(chosen | {"mailbox": "any"}), blocked_extensions()
    rules = Rules.of(settings, mailbox.connection if mailbox else None)
    found = [Found.of(part) for part in parse(blobs.read(email.original_id)).parts]
    if settings.unpack:
        passwords = partial(passwords_for, email.from_address, email.object.vault_id)
        Unpacking(passwords, blocked, Deadline()).open_all(found)
    parts = list(Sieve(rules, blocked, settings.save_attachments).plan(found))
    stored = blobs.store({each.part.sha256: each.part.content for each in parts if not each.reason})
    cause = {"run": run.pk, "workflows": [*run.chain, run.workflow_id]}
    with transaction.atomic():
        lock(email.object)
        blobs.register(stored)
        attacher, rows = Attacher(), list(email.attachments.select_related("file"))
        attacher.learn_from(email.other_copies())
        terms = Terms(rules.on_files(), origin_of(email), cause, quiet=False)
        wanted = attacher.attach(email, parts, rows, terms)
        attacher.write()
        index_emails({email.pk})
        raise_for(email, attacher.events())
    return [row.file_id for row in wanted if row.file_id]
