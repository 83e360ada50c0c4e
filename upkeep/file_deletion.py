"""Deletes for good a file that came with no email: an upload, or one that a workflow made."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.db import transaction

from common.errors import RetryableError, SparkError, listed
from core.accounts import audit
from core.accounts.actor import Actor
from core.background import wake
from core.models import Event, Scope
from files.events import FILE_RECEIVED
from files.models import File
from files.store.blob_gc import remove_unnamed
from records.models import Attachment, DataObject
from tables.data_objects import refuse_if_held
from upkeep.emptying import Doomed, close_handlings_of, empty_runs_of
from vaults import policy
from workflows.definitions.versions import naming
from workflows.models import Queue, WorkflowState
from workflows.references import ATTACHMENT, FILE

SCRUB_TASK = "upkeep.scrub_file_words"


def _tables_loaded_from(file: File) -> list[DataObject]:
    return list(DataObject.objects.filter(pk__in=file.loads.values("object")).order_by("pk"))


def delete_file(file: File, actor: Actor) -> None:
    policy.require(actor, Scope.DELETE, *file.vault_ids)
    if Attachment.objects.filter(file=file).exists():
        raise SparkError(f"{file} came with an email, and goes only with it. Delete that email.")
    _refuse_if_named(file)

    @contextmanager
    def unless_held() -> Iterator[None]:
        with transaction.atomic():
            for table in _tables_loaded_from(file):
                refuse_if_held(table)
            yield

    doomed = Doomed(files={file.pk})
    empty_runs_of(doomed, unless_held)  # First and in steps, as outputs can be long.
    with unless_held():
        empty_runs_of(doomed, unless_held)  # Any that has begun meanwhile.
        close_handlings_of(doomed)
        for event in Event.objects.filter(kind=FILE_RECEIVED, key=file.event_key):
            event.payload["name"], event.pending, event.announced = "", False, True
            event.save()
        if File.objects.filter(pk=file.pk).delete()[0]:
            audit.record(actor, "Deleted a file", file, private=file.vault.is_personal)
    with suppress(RetryableError):  # The hourly task tries again.
        remove_unnamed({file.blob_id})
    wake(SCRUB_TASK, Queue.BACKFILLS)


def _refuse_if_named(file: File) -> None:
    """By its name too, unless another file has that name and would be taken in its place."""
    others = File.objects.filter(name=file.name, vault__owner=None).exclude(pk=file.pk)
    known_as = {str(file.pk), *([] if others.exists() else [file.name])}
    users = {
        version.workflow.name
        for ref in (FILE, ATTACHMENT)
        for version, names in naming(ref, workflow__state=WorkflowState.ACTIVE)
        if known_as.intersection(names)
    }
    if users and not file.vault.is_personal:
        raise SparkError(
            f"{file} cannot be deleted while an active workflow names it. "
            f"First pause or change {listed(users)}."
        )
