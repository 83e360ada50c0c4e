"""Save Rows."""

import re
from collections import Counter

from pydantic import Field

from core.errors import SparkError, listed
from core.text import counted, header_key
from tables.loading.cells import BadFile
from tables.loading.current import rows_of
from tables.loading.loader import Loader
from tables.loading.modes import ModeSettings, Part, output_only, parts_of, place_of
from tables.models import Load
from tables.objects import data_object_for
from tables.rows.kind import TABLE
from workflows.engine.step import Step
from workflows.registry import Action
from workflows.step_io import WhenEmpty, nothing_turned_up, output_vault

LONG_WORK_ROWS = 100_000
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(T.+)?")


class SaveRowsSettings(ModeSettings):
    data_object: str = Field(
        min_length=1,
        max_length=500,
        title="Data object",
        description="A table, which is made on first use.",
        json_schema_extra={"picker": "data_object", "kinds": [TABLE.name]},
    )
    when_empty: WhenEmpty = "carry_on"


def _save_rows(settings: SaveRowsSettings, step: Step) -> None:
    table = data_object_for(settings.data_object, TABLE, output_vault(step), step.run.user)
    if not len(step.input):
        step.pass_on(step.input)
        message = f"There are no rows to save, so {table.name!r} stays as it is."
        nothing_turned_up(step, settings.when_empty, message)
        return
    if len(step.input) > LONG_WORK_ROWS:
        step.make_way()
    _check_names(step.input.names)
    loader = Loader(step, table, settings)
    loader.prepare()
    _report_columns(loader, step)
    parts, loaded = parts_of(step), []
    for part in parts:
        try:
            if _save(loader, part, step):
                loaded.append(part)
        except BadFile as fault:
            step.set_aside(part.first, f"{part.name}: {fault}")
    if len(loaded) == len(parts):
        step.pass_on(step.input)
    else:
        output_only(loaded, step)


def _check_names(names: list[str]) -> None:
    if not names:
        raise SparkError("The rows have no columns. Keep at least one with Map Columns.")
    uses = Counter(map(header_key, [*names, *TABLE.lineage]))
    if clashing := [name for name in names if uses[header_key(name)] > 1]:
        raise SparkError(
            f"A table cannot tell these columns from each other or from its lineage fields: "
            f"{listed(clashing)}. Rename them with Map Columns."
        )


def _report_columns(loader: Loader, step: Step) -> None:
    known = {header_key(column["name"]): column["name"] for column in loader.table.columns}
    given = {header_key(name): name for name in step.input.names}
    if known and (new := given.keys() - known.keys()):
        step.warn(f"New to {loader.table.name!r}: {listed(given[name] for name in new)}.")
    if missing := known.keys() - given.keys():
        step.warn(f"Not in these rows, so left empty: {listed(known[name] for name in missing)}.")


def _save(loader: Loader, part: Part, step: Step) -> bool:
    """Whether this step loads the file."""
    load = loader.earlier(part)
    what = f"{counted(len(part), 'row')} of {part.name} into {loader.table.name!r} ({loader.mode})"
    if not load:
        _require_dates(loader, part)
    if not load and step.dry_run:
        loader.rehearse(part)
        step.log(f"Would load {what}.")
        return True
    load = load or loader.load(part)
    if not loader.is_own(load):
        _report_skipped(loader, part, load, step)
        return False
    step.log(f"Loaded {what}, as load {load.pk}.")
    if load.object.loads.in_force().filter(rank__gt=load.rank).exclude(mode="append").exists():
        late = load.row_count - rows_of([load.object]).filter(load=load).count()
        if late:
            step.warn(f"What arrived after {part.name} supersedes {counted(late, 'row')} of it.")
    return True


def _require_dates(loader: Loader, part: Part) -> None:
    """One stray cell leaves a column of dates as text. 31/01/2026 would then supersede nothing."""
    dated = {header_key(c["name"]) for c in loader.table.columns if c["type"].startswith("date")}
    texts = {column["name"] for column in part.step.input.columns if column["type"] == "text"}
    for name in loader.matching:
        for row in part if name in texts and header_key(name) in dated else ():
            if (cell := row.values.get(name)) and not _ISO_DATE.fullmatch(str(cell)):
                raise BadFile(
                    f"{loader.table.name!r} matches rows on the dates in {name}, and this file has "
                    f"text there, such as {str(cell)[:60]!r} in {place_of(row)}. "
                    "Correct the file, or give the column its type in Map Columns."
                )


def _report_skipped(loader: Loader, part: Part, load: Load, step: Step) -> None:
    skipped = f"Skipped {part.name}: it was loaded before, as load {load.pk}."
    if loader.rehearse(part, check=False) == load.digest:
        step.log(skipped)
    else:
        step.warn(f"{skipped} These rows differ from those. To load them, undo that load first.")


SAVE_ROWS = Action(
    "save_rows",
    "Save Rows",
    "Data",
    "Loads rows into a table data object, each file wholly or not at all.",
    SaveRowsSettings,
    _save_rows,
)
