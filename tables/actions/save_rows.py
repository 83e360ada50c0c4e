"""Save Rows."""

from collections import Counter
from contextlib import suppress
from typing import Any

from django.db.models import QuerySet
from pydantic import Field

from common.errors import SparkError, listed
from common.text import counted, header_key
from core import prepared
from tables.actions.read_again import stands_appended
from tables.actions.replace_whole import parts_for
from tables.loading.fit import ISO_DATE, BadFile, OtherColumns, keep_types, require_columns
from tables.loading.loader import Loader
from tables.loading.loads import was_superseded
from tables.loading.modes import ModeSettings, Part, Places, no_rows, pass_on, place_of
from tables.loading.replacing import Replacer, settle_the_rest
from tables.loading.siblings import Repeat
from tables.loading.units import note_units
from tables.models import Load
from tables.rows import LINEAGE
from tables.storage.compaction import compact_after
from tables.storage.state import columns_without
from tables.table_records import TABLE
from tables.vault_moves import supersede_in, table_for
from workflows.actions.support import (
    LONG_WORK_ROWS,
    WhenEmpty,
    unread_vaults,
    warn_if_new,
)
from workflows.engine.step import Step
from workflows.references import TargetRef
from workflows.registry import Action
from workflows.runs.starting import TRIAL


class SaveRowsSettings(ModeSettings):
    data_object: TargetRef = Field(
        min_length=1,
        max_length=500,
        title="Data object",
        description="A table, which is made on first use.",
        json_schema_extra={"kinds": [TABLE.name]},
    )
    when_empty: WhenEmpty = "carry_on"


def _save_rows(settings: SaveRowsSettings, step: Step) -> None:
    if stands_appended(step, settings):
        return
    table, former = table_for(settings.data_object, step)
    if not (parts := parts_for(step, settings)):
        step.pass_on(step.input)
        message = f"There are no rows to save, so {table.name!r} stays as it is."
        no_rows(step, settings.when_empty, message)
        return
    if len(step.input) > LONG_WORK_ROWS:
        step.make_way()
    _check_names(step.input.names)
    with Loader(step, table, settings) as loader:
        loader.prepare()
        loads = _load_all(loader, parts, settings)
        # Later steps had each file's rows on its day, whatever has superseded them since.
        kept: dict[Part, Places] = dict.fromkeys(loads)
        if not step.run.reprocessing_id:
            compact_after(filter(None, loads.values()), step.deadline, step.transaction)
            kept = loader.places_in_force(loads)
    for each in former:
        supersede_in(each, step, settings, loads)
    for part, places in kept.items():
        if places is not None:
            late = counted(len(part) - len(places), "row")
            step.warn(f"What arrived after {part.name} supersedes {late} of it.")
    pass_on(list(kept.items()), step)
    if not len(step.input):
        message = f"There are no breaks, so the earlier ones in {table.name!r} are cleared."
        no_rows(step, settings.when_empty, message)


def _load_all(
    loader: Loader, parts: list[Part], settings: SaveRowsSettings
) -> dict[Part, Load | None]:
    step, table = loader.step, loader.table
    unread = unread_vaults(step)
    known = columns_without(loader.table, unread)
    # After a change of layout that was accepted, the table still has the old columns too.
    layouts = prepared.fetch(_last_layout, table.pk, unread)
    layouts += [known] if layouts else []
    note_units(step.run.pk, parts)
    loads: dict[Part, Load | None] = {}
    item = step.run.reprocessing
    replacer = Replacer(loader, item) if item else None
    if replacer and (mended := replacer.mended_columns()):
        known, layouts = mended, [mended]
    for part in parts:
        redo = replacer if replacer and replacer.owns(part.file, part.email) else None
        if replacer and not redo and replacer.passes_over(part, loader.mode):
            continue
        try:
            earlier = loader.earlier(part) or (redo.in_place_of(parts) if redo else None)
            if not earlier and settings.when_layout_changes == "attention":
                require_columns(part, table.name, layouts, loader.matching)
                keep_types(part, known)
                loader.require_units(part)
            if redo and _is_due(loader, earlier):
                loads[part] = redo.replace(part, earlier)
            else:
                loads |= _save(loader, part, earlier)
        except Repeat as repeat:
            step.log(f"Skipped {part.name}: {repeat}")
        except BadFile as fault:
            others = (e for e in loader.siblings(part).files if e.identity != part.load_identity)
            if isinstance(fault, OtherColumns) and any(others):
                step.warn(
                    f"Passed over {part.name}: it is another report, and its email has loaded."
                )
            else:
                step.set_aside(part.first, f"{part.name}: {fault}")
    if loads:
        _report_columns(known, table.name, step)
    return loads


def _last_layout(table: int, unread: list[int]) -> QuerySet[Load, Any]:
    loads = Load.objects.in_force().filter(object=table).outside(unread)
    return loads.order_by("-serial").values_list("columns", flat=True)[:1]


def _is_due(loader: Loader, old: Load | None) -> bool:
    """Not if it has expired, or if this run has loaded it."""
    return not old or not (
        old.state != Load.State.LOADED
        or old.run_id == loader.step.run.pk
        or loader.earlier_loads.is_of_another_step(old)
    )


def _check_names(names: list[str]) -> None:
    if not names:
        raise SparkError("The rows have no columns. Keep at least one with Map Columns.")
    uses = Counter(map(header_key, [*names, *LINEAGE]))
    if clashing := [name for name in names if uses[header_key(name)] > 1]:
        raise SparkError(
            f"A table cannot tell these columns from each other or from its lineage fields: "
            f"{listed(clashing)}. Rename them with Map Columns."
        )


def _report_columns(columns: list[Any], table: str, step: Step) -> None:
    known = {header_key(column["name"]): column["name"] for column in columns}
    given = {header_key(name): name for name in step.input.names}
    if known and (new := given.keys() - known.keys()):
        step.warn(f"New to {table!r}: {listed(given[name] for name in new)}.")
    if missing := known.keys() - given.keys():
        gist = f"left empty: {listed(known[name] for name in missing)}."
        warn_if_new(step, f"Not in these rows, so {gist}", gist)


def _save(loader: Loader, part: Part, load: Load | None) -> dict[Part, Load | None]:
    """The part with its load, if this step loads it. A dry run makes no load."""
    step = part.step
    what = f"{counted(len(part), 'row')} of {part.name} into {loader.table.name!r} ({loader.mode})"
    if load:
        with suppress(BadFile):
            keep_types(part, load.columns)
    else:
        _require_dates(loader, part)
    if not load and step.dry_run:
        loader.preview(part)
        step.log(f"Would load {what}.")
        return {part: None}
    load = load or loader.load(part)
    if loader.earlier_loads.is_of_another_step(load):
        raise BadFile(
            f"Another step or turn of this run has loaded some of these very rows into "
            f"{loader.table.name!r}, as load {load.pk}, and a row loads once. "
            "Give each step its own rows, or these another table."
        )
    if not loader.earlier_loads.is_own(load):
        _report_earlier(loader, part, load, f"Skipped {part.name}: it")
        return {}
    if load.run_id == step.run.pk:
        step.log(f"Loaded {what}, as load {load.pk}.")
    else:
        _report_earlier(loader, part, load, part.name)
    return {part: load}


def _require_dates(loader: Loader, part: Part) -> None:
    """One stray cell leaves a column of dates as text. 31/01/2026 would then supersede nothing."""
    dated = {header_key(c["name"]) for c in loader.table.columns if c["type"].startswith("date")}
    texts = {column["name"] for column in part.columns if column["type"] == "text"}
    for name in loader.matching:
        for row in part if name in texts and header_key(name) in dated else ():
            if (cell := row.values.get(name)) and not ISO_DATE.fullmatch(str(cell)):
                raise BadFile(
                    f"{loader.table.name!r} matches rows on the dates in {name}, and this file has "
                    f"text there, such as {str(cell)[:60]!r} in {place_of(row)}. "
                    "Correct the file, or give the column its type in Map Columns."
                )


def _report_earlier(loader: Loader, part: Part, load: Load, subject: str) -> None:
    told = f"{subject} was loaded before, as load {load.pk}."
    if load.state == Load.State.EXPIRED or loader.has_same_rows(part, load):
        part.step.log(told)
    elif part.step.run.trigger == TRIAL:  # It may well be the draft that misreads the file.
        part.step.warn(
            f"{told} With these settings it would give other values than it did. Check which are "
            "right before you save. A reprocess would replace them."
        )
    else:
        part.step.warn(f"{told} These rows differ from those. To load them, reprocess it.")


SAVE_ROWS = Action(
    "save_rows",
    "Save Rows",
    "Data",
    "Loads rows into a table data object, each file wholly or not at all.",
    SaveRowsSettings,
    _save_rows,
    icon="table",
    passes_on=True,
    is_stale=was_superseded,
    on_stop=settle_the_rest,
)
