"""Publishing a load, undoing it, and listing loads."""

from collections.abc import Collection
from datetime import date, datetime, time
from typing import Any
from zoneinfo import ZoneInfo

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.urls import reverse
from django.utils import timezone
from pydantic import Field

from common.errors import InvalidInput, SparkError
from core import prepared
from core.accounts import audit
from core.accounts.actor import Actor
from core.db import passing
from core.events import Alert, EventKind, Feed, raise_events
from core.models import Event, Scope, Workspace
from core.output import Output, UtcTime, read
from records.models import DataObject, SavedEmail
from tables.data_objects import refuse_if_held
from tables.models import ONLY_SUPERSEDES, Load, TableState
from tables.storage.compaction import compact_later
from tables.storage.state import note_added, note_removed, refresh, state_of
from vaults import policy
from workflows.handling.claims import load_undone
from workflows.models import ReprocessItem, StepRun


def publish(load: Load, state: TableState, *, quiet: bool = False) -> None:
    """Call it with the table locked. With `quiet`, the feed has it but nobody is notified."""
    load.loaded_at = timezone.now()
    load.new_at = load.new_at or load.loaded_at
    prepared.save(load, "rank", "claim", "loaded_at", "new_at")
    note_added(state, load)
    _announce(load, LOADED, quiet)


def withdraw(load: Load, *, quiet: bool = False, by: ReprocessItem | None = None) -> None:
    """Call it with the table locked, and `refresh` that before the transaction ends."""
    load.state, load.undone_at, load.replaced_in = Load.State.UNDONE, timezone.now(), by
    load.save(update_fields=["state", "undone_at", "replaced_in"])
    note_removed(load)
    _announce(load, UNDONE, quiet)


def bring_back(replaced: Load) -> None:
    """As a new load, so that the table at any earlier moment stays what it was."""
    state, load = state_of(replaced.object), Load.objects.get(pk=replaced.pk)
    load.pk, load.serial = None, state.serial + 1
    load.state, load.undone_at, load.replaced_in = Load.State.LOADED, None, None
    load.save(force_insert=True)
    load.vaults.add(*replaced.vaults.all())
    for chunk in replaced.chunks.all():
        load.chunks.create(start=chunk.start, names=chunk.names, packed=chunk.packed)
    publish(load, state, quiet=True)


@transaction.atomic
def undo(load: Load, actor: Actor) -> None:
    """The table becomes what it would be without this load, and the file can load again."""
    policy.require(actor, Scope.MANAGE, *load.vault_ids)
    refuse_if_held(load.object)
    load.refresh_from_db()
    if load.state != Load.State.LOADED:
        raise SparkError(f"Load {load.pk} is undone already. Run its workflow to load it again.")
    namesakes = DataObject.objects.filter(name=load.object.name)
    its = {"identity": load.identity, "slot": load.slot + ONLY_SUPERSEDES}
    for each in (load, *Load.objects.in_force().filter(object__in=namesakes, **its)):
        refuse_if_held(each.object)
        withdraw(each, quiet=each != load)
        refresh(each.object)
        compact_later(each.object)
    if load.run:
        load_undone(load.run, load.email_id, load.file_id)
    private = load.object.vault.is_personal
    audit.record(actor, "Undid a load", f"{load} in {load.object}", private=private)


def _announce(load: Load, kind: str, quiet: bool) -> None:
    if not load.object.vault.is_personal:
        about = {"kind": kind, "key": str(load.pk), "payload": {"load": load.pk}}
        raise_events([Event(**about, pending=False, announced=quiet)])


def find_loads(
    table: DataObject,
    actor: Actor,
    sender: str = "",
    since: date | None = None,
    until: date | None = None,
) -> QuerySet[Load]:
    """Latest arrival first. The days are those of the workspace's time zone, and both count."""
    loads, zone = table.loads.visible_to(actor), ZoneInfo(Workspace.current().time_zone)
    if sender:
        seen = SavedEmail.objects.visible_to(actor).filter(pk=OuterRef("email"))
        loads = loads.filter(Exists(seen.filter(passing("sender", "icontains", sender))))
    for day, clock, test in (since, time.min, "gte"), (until, time.max, "lte"):
        if day and not 1 < day.year < 9999:
            raise InvalidInput(f"{day} is too far off. Leave it out for no limit.")
        if day:
            loads = loads.filter(**{f"arrived__{test}": datetime.combine(day, clock, zone)})
    return loads.order_by("-rank")


class LoadOutput(Output):
    id: int
    data_object: int = read("object_id")
    state: str = Field(description="`loaded` or `undone`.")
    mode: str
    rows: int = read("row_count")
    name: str = Field(description="Of what the rows were read from.")
    file: int | None = read("file_id")
    email: int | None = read("email_id")
    run: int | None = read("run_id")
    arrived: UtcTime
    reprocess: int | None = read("reprocess_id", "The one that made it, if any.")


def _for_feed(ids: Collection[int], actor: Actor) -> dict[int, dict[str, Any]]:
    loads = Load.objects.visible_to(actor).filter(pk__in=ids)
    return {load.pk: LoadOutput.of(load).data for load in loads}


def _alert(event: Event) -> Alert | None:
    if not (load := Load.objects.filter(pk=event.payload["load"]).first()):
        return None
    return Alert(
        f"{'Rows loaded into' if event.kind == LOADED else 'Load undone in'} {load.object.name}",
        str(load),
        reverse("load-list", args=[load.object_id]),
        load.vault_ids,
        {"load": LoadOutput.of(load).data},
    )


LOADED = EventKind("rows.loaded", "Rows are loaded", _alert, Feed("load", _for_feed))
UNDONE = EventKind("rows.undone", "A load is undone", _alert, Feed("load", _for_feed))


def was_superseded(step: StepRun) -> bool:
    """Whether a later arrival or a reprocess may have overtaken rows that this step passed on."""
    later = Load.objects.in_force().exclude(mode="append")
    later = later.filter(
        object=OuterRef("object"), rank__gt=OuterRef("rank"), loaded_at__gt=step.finished_at
    )
    replaced = Q(replaced_in__isnull=False, undone_at__gt=step.finished_at)
    return Load.objects.filter(Exists(later) | replaced, run__in=step.run.passes).exists()
