"""Corrections must go on replacing a workflow's rows when its mail comes from another vault.

A table that is open to all stays the workflow's table, since each load in it is as closed as its
run. A limited vault's table cannot serve those outside it. It gets only the keys of later files,
in loads that supersede and show nothing, so that none of its rows stays current by mistake.
"""

from collections.abc import Callable, Collection
from dataclasses import replace

from django.db.models import Q, QuerySet

from common.errors import SparkError
from common.iterables import batched
from common.text import header_key
from core import prepared
from records.models import DataObject, SavedEmail
from tables.data_objects import data_object_for
from tables.loading.clearing import clearing
from tables.loading.fit import BadFile
from tables.loading.loader import Loader
from tables.loading.modes import ModeSettings, Part
from tables.models import ONLY_SUPERSEDES, Load, LoadQuerySet
from tables.table_records import TABLE
from workflows.actions.support import output_vault
from workflows.engine.step import Step


def table_for(name: str, step: Step) -> tuple[DataObject, list[DataObject]]:
    """Where its rows go, and the other tables of that name that have its earlier ones."""
    own = data_object_for(name, TABLE, output_vault(step), step.run.actor)
    return after_moves(own, lambda: _earlier_loads(step)) if step.run.workflow_id else (own, [])


def after_moves(
    own: DataObject, earlier_loads: Callable[[], LoadQuerySet]
) -> tuple[DataObject, list[DataObject]]:
    """`own` is the table that today's vault gives. The loads are asked for if it has namesakes."""
    named = prepared.fetch(_shared_tables, own.name)
    if all(each == own for each in named):
        return own, []
    earlier = earlier_loads()
    had = [each for each in named if earlier.filter(object=each).exists()]
    table = own if own in had else next((each for each in had if each.vault.is_open), own)
    return table, [each for each in had if each != table]


def loads_by(workflow: int | None, mailboxes: Collection[int | None] | None) -> LoadQuerySet:
    """Not those of other mailboxes, whose vaults have tables of their own."""
    loads = Load.objects.with_own_rows().filter(run__workflow=workflow)
    if mailboxes is None:
        return loads
    known = set(mailboxes) - {None}
    of_totals = Q(email=None, run__handlings__mailbox__in=known)
    return loads.filter(Q(email__mailbox__in=known) | of_totals)


def _shared_tables(name: str) -> QuerySet[DataObject]:
    return DataObject.objects.filter(name=name, kind=TABLE.name, vault__owner=None).order_by("pk")


def _earlier_loads(step: Step) -> LoadQuerySet:
    run = step.run
    if not (run.variables or run.handlings.exists()):  # Each of its runs reads the same things.
        return loads_by(run.workflow_id, None)
    mailboxes: set[int | None] = set()
    emails = {item.record for row in step.origins() for item in row.items if item.record}
    for some in batched(emails, 900):
        mailboxes.update(SavedEmail.objects.filter(pk__in=some).values_list("mailbox", flat=True))
    mailboxes = mailboxes or set(run.handlings.values_list("mailbox", flat=True))
    return loads_by(run.workflow_id, mailboxes)


def supersede_in(
    former: DataObject, step: Step, settings: ModeSettings, loads: dict[Part, Load | None]
) -> None:
    """Only in the way that the workflow loaded it, since its author may not see that table."""
    key = settings.matching_columns(step.input.names)
    alike = former.loads.in_force().filter(run__workflow=step.run.workflow_id, mode=settings.mode)
    ways = alike.values_list("matched_on", flat=True)
    if settings.mode == "append" or step.dry_run or ways.last() != sorted(map(header_key, key)):
        return
    try:
        with Loader(step, former, settings) as loader:
            loader.earlier_loads.slot += ONLY_SUPERSEDES
            for part, load in loads.items():
                if load and alike.filter(rank__lt=load.rank).exists():
                    _supersede(loader, part, load)
    except BadFile as fault:
        raise SparkError(f"Its rows from before a move cannot be superseded. {fault}") from None


def _supersede(loader: Loader, part: Part, load: Load) -> None:
    names = loader.matching
    keys = [
        clearing(replace(block, columns={n: c for n, c in block.columns.items() if n in names}))
        for block in part.blocks()
    ]
    known = {header_key(each["name"]) for each in loader.table.columns}
    columns = [each for each in part.columns if header_key(each["name"]) in known]
    clears = [*keys, *part.clears] if names else []
    bare = replace(part, columns=columns, spans=[range(0)], clears=clears)
    old = loader.earlier(bare)
    if not old or (loader.step.run.reprocessing_id and old.pk < load.pk):
        loader.load(bare, old)
