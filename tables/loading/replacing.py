"""In a reprocess, each file's load gives way to a new one, in the transaction that publishes it."""

from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import Any

from django.db.models import Q

from common.errors import SparkError
from common.text import counted, fingerprint
from tables.data_objects import OnHold, refuse_if_held
from tables.loading.fit import BadFile, keep_earlier_types
from tables.loading.loader import Loader
from tables.loading.loads import withdraw
from tables.loading.modes import Part
from tables.loading.redo import Outcome, Redo, files_of, files_read_in, is_flawless, went_through
from tables.loading.row_changes import REMOVED, lines_in, lines_of, places_of
from tables.models import Load, LoadChange, LoadQuerySet
from tables.storage.state import refresh
from vaults import policy
from workflows.definitions.schema import each_step
from workflows.models import Correction, ReprocessItem, Run, Status
from workflows.registry import ACTIONS

NOT_LOADED_THERE = "Today's version does not load it into this table, so its rows stay."
UNSURE = "It gave no rows this time, but not every step went through, so its rows stay."
CORRECTED = "Someone had corrected cells of its earlier load in a review. Check that they hold."


def loads_of(item: ReprocessItem) -> LoadQuerySet:
    """Those in force that its workflow has made of it."""
    its = Q(file__in=files_of(item)) if item.file_id else Q(email=item.email_id or 0)
    loads = Load.objects.in_force().with_own_rows()
    return loads.filter(its, run__workflow=item.reprocess.workflow_id or 0)


def _undecided(item: ReprocessItem) -> LoadQuerySet:
    """The old loads that no step has yet replaced, or found to be right."""
    met = item.changes.exclude(old=None).exclude(step=None).values("old")
    return loads_of(item).exclude(pk__in=met).exclude(run__reprocessing=item).order_by("pk")


def _is_corrected(load: Load) -> bool:
    made = Correction.objects.filter(review__file=load.file_id, review__email=load.email_id)
    return bool(load.run and made.filter(review__run__in=load.run.passes).exists())


def _is_total(load: Load) -> bool:
    """Such rows have their step's label for a sheet."""
    sheets = {each.label for each in ACTIONS.values() if each.mixes_files}
    return any(line.sheet in sheets for line in islice(lines_in(load), 1))


class Replacer(Redo):
    def __init__(self, loader: Loader, item: ReprocessItem) -> None:
        super().__init__(loader.step, item)
        self._loader = loader
        if item.reprocess.undo_id:
            raise SparkError(f"{item.reprocess} has been undone. Reprocess this again.")
        old = _undecided(item).filter(object=loader.table.pk)
        self._going = [each for each in old if not self.has_set_aside(each.file_id)]
        loader.ignore(self._going)

    def mended_columns(self) -> list[Any]:
        """Those that the reprocess has given the table's files so far. A preview stores none."""
        changes = LoadChange.objects.filter(item__reprocess=self.item.reprocess_id)
        own = changes.filter(table=self._loader.table.name, in_database=False).exclude(old=None)
        return own.exclude(step=None).values_list("columns", flat=True).last() or []

    def in_place_of(self, parts: Sequence[Part]) -> Load | None:
        """The load of another file of its email, which today's version no longer reads."""
        handed = {each.file for each in parts}
        for each in self._going:
            is_own = each.slot in ("", self._loader.earlier_loads.slot)
            if is_own and each.file_id not in handed and self.has_dropped(each.file_id):
                self._going.remove(each)
                return each
        return None

    def replace(self, part: Part, old: Load | None) -> Load | None:
        """Gives the load that is in force after this. A preview makes none."""
        loader, step = self._loader, self.step
        if old:
            self._open(old)
            keep_earlier_types(part, old.columns, loader.matching)
            self._require_no_others_rows(part, old)
        else:
            self._require_own_load()
        names = [each["name"] for each in old.columns] if old else []
        found = self.compare(part, lines_in(old) if old else (), lines_of(part), names, loader.key)

        def record(outcome: str) -> None:
            note = CORRECTED if old and outcome == Outcome.CHANGED and _is_corrected(old) else ""
            self.record(part, loader.table.name, outcome, old=old, note=note, **found)

        if old and not any(found["counts"].values()) and loader.would_repeat(part, old):
            loader.keep(part, old)
            record(Outcome.SAME)
            step.log(f"{part.name} gives the rows of load {old.pk}, which stays.")
            return old
        outcome = Outcome.CHANGED if old else Outcome.ADDED
        what = f"{counted(len(part), 'row')} of {part.name} into {loader.table.name!r}"
        what += f" in place of load {old.pk}" if old else ""
        if step.dry_run:
            loader.preview(part, old)
            record(outcome)
            step.log(f"Would load {what}.")
            return None
        load = loader.load(part, old, partial(record, outcome))
        step.log(f"Loaded {what}, as load {load.pk}.")
        return load

    def _open(self, old: Load) -> None:
        if old.object.legal_hold:
            raise BadFile(f"{old.object} is under a legal hold, so no load can be replaced.")
        for vault in old.vaults.exclude(runs=self.step.run):
            self.uses(vault)
        self._loader.ignore([old])

    def _require_no_others_rows(self, part: Part, old: Load) -> None:
        """The mend may read further rows of the file, which another workflow has loaded."""
        alike = Load.objects.filter(object=old.object_id, identity=old.identity).exclude(pk=old.pk)
        others = alike.exclude(run__workflow=self.item.reprocess.workflow_id or 0)
        loads = [each for each in others if each.state == Load.State.LOADED]
        gained = places_of(lines_of(part)) - places_of(lines_in(old)) if loads else set()
        for load in (each for each in loads if gained & places_of(lines_in(each))):
            raise BadFile(
                f"Another workflow has loaded some of these rows, as load {load.pk}, so they "
                "would count twice. Undo that load, and then retry this file."
            )

    def _require_own_load(self) -> None:
        if not self.item.earlier:
            return
        loads = Load.objects.in_force().filter(run__in=self.item.earlier.passes)
        shared = loads.filter(object=self._loader.table.pk, file=None, email=None, mode="append")
        # A total of one email's files is the load of the last, which may now be kept back.
        stay = _undecided(self.item).filter(slot=self._loader.earlier_loads.slot)
        for each in (e for e in stay if self.has_set_aside(e.file_id) and _is_total(e)):
            raise BadFile(
                f"Load {each.pk}, of {each.name}, stays and may add it up too, so it would "
                "count twice. Settle that file, and then retry this one."
            )
        if load := shared.first():
            raise BadFile(
                f"Load {load.pk} may add it up with other files, so it would count twice. "
                "Undo that load, and reprocess all that its run had."
            )


def settle_the_rest(run: Run) -> None:
    """As a run ends: the old loads that no step has met go, if today's version has no such rows."""
    if not (item := run.reprocessing) or not run.finished or item.reprocess.undo_id:
        return
    item.changes.filter(step=None, outcome=Outcome.KEPT).delete()
    is_through = run.status == Status.SUCCEEDED and went_through(run)
    is_sure = is_through and is_flawless(run)
    retried = files_read_in(run) if is_through and not is_sure else set()
    steps = (step for _, step in each_step(run.parsed.steps) if step.action == "save_rows")
    tables = {str(each.settings.get("data_object")) for each in steps}
    tables.update(item.changes.filter(in_database=False).values_list("table", flat=True))
    unread = list(policy.limited_against(run.actor))
    for load in _undecided(item).outside(unread).select_related("object"):
        run.vaults.add(*load.vault_ids)
        note = "" if load.object.name in tables else NOT_LOADED_THERE
        note = note or (_take_out(load, run) if is_sure or load.file_id in retried else UNSURE)
        item.changes.update_or_create(
            part=fingerprint(load.pk),
            defaults={
                "table": load.object.name,
                "file_id": load.file_id,
                "old": load,
                "outcome": Outcome.KEPT if note else Outcome.REMOVED,
                "note": note,
                "counts": {} if note else {REMOVED: load.row_count},
            },
        )


def _take_out(load: Load, run: Run) -> str:
    """Gives the reason why not."""
    try:
        refuse_if_held(load.object)
    except OnHold as error:
        return str(error)
    load.refresh_from_db()
    if load.state == Load.State.LOADED and not run.dry_run:
        withdraw(load, quiet=run.is_quiet, by=run.reprocessing)
        refresh(load.object)
    return ""
