"""How a file with no breaks, or fewer, clears the earlier ones from a table of breaks.

Compare Rows notes the keys that each file has covered. Save Rows stores those in the file's load,
as rows that supersede like any other and are never shown. Write to Database deletes their rows.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from django.db.models import QuerySet

from core import prepared
from formats.tables.cells import Cells
from tables.loading.modes import LOADERS, Part, key_or_scope, parts_of
from tables.storage.segments import CLEARING_LINE
from workflows.columns import find_column
from workflows.definitions.schema import StepDefinition
from workflows.engine.step import Step
from workflows.models import TRIGGER_PATH, SetAside, StepRun
from workflows.registry import ACTIONS
from workflows.table import Block, Row, Table

COVERS = "covers-"
_KEEP_THE_KEY = ("map_columns", "look_up", "filter_rows", "write_file")


def saves_after(step: Step, key: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    """For each later load that supersedes by some of this key: where it looks, and the columns."""
    for steps in step.definition.on_success, step.scope.following:
        for later in _fed_by(step.definition.name, steps):
            settings = later.settings
            if later.action in LOADERS and settings.get("mode") in ("upsert", "replace"):
                names = [find_column(name, key) for name in key_or_scope(settings)]
                if None not in names:
                    yield COVERS + later.id, list(dict.fromkeys(filter(None, names)))


def _fed_by(name: str, steps: Sequence[StepDefinition]) -> Iterator[StepDefinition]:
    has_them = True
    for later in (each for each in steps if not each.execute_if_error):
        if has_them := later.input == name if later.input else has_them:
            yield later
            action = ACTIONS.get(later.action)
            has_them = later.action in _KEEP_THE_KEY or bool(action and action.passes_on)


def _inner_inputs(run: int) -> QuerySet[StepRun]:
    return StepRun.objects.filter(run=run, path__contains=f".{COVERS}").order_by("-pk")


def _covered(save: StepRun) -> Table:
    """By the nearest Compare Rows, in this run or in the one that it goes on from."""
    end = f".{COVERS}{save.key.rpartition('/')[2]}.{TRIGGER_PATH}"
    run = save.run
    while True:
        inputs = prepared.fetch(_inner_inputs, run.pk)
        for record in (each for each in inputs if each.path.endswith(end)):
            own_list, dot, _ = record.path.removesuffix(end).rpartition(".")
            if save.path.startswith(own_list + dot):
                return Table(record)
        if not run.decision:
            return Table()
        run = run.decision.run


def clearing(block: Block) -> Block:
    return replace(block, lines=Cells.repeated(CLEARING_LINE, len(block)))


def parts_to_save(
    step: Step, earlier: StepRun | None = None, wanted: Callable[[Row], bool] = bool
) -> list[Part]:
    """Those of the input, and one with no rows for each file that only clears.

    With `earlier`, the input is what that step of another run has loaded.
    """
    save = earlier or step.record
    covered, cleared = _covered(save), defaultdict[object, list[Block]](list)
    if not (len(covered) and set(covered.names) <= set(step.input.names)):
        return parts_of(step, wanted=wanted)
    for block in covered.blocks():
        cleared[block.origin.origin].append(clearing(block))
    starts = list(step.input.first_rows())
    if earlier or covered.source.run_id == step.run.pk or not step.earlier_passes.exists():
        after = SetAside.objects.filter(step__pk__gt=covered.source.pk)
        stopped = list(after.filter(step__run__in=save.run.passes))
        values, present = dict.fromkeys(step.input.names), {row.origin for _, row in starts}
        starts += [
            (len(step.input), replace(row, values=values))
            for row in (blocks[0].origin for blocks in cleared.values())
            if row.origin not in present
            and not any(e.files in ([], item.files) for e in stopped for item in row.items)
        ]
    parts = parts_of(step, starts, wanted)
    for part in parts:
        part.clears = cleared[part.first.origin]
    return parts
