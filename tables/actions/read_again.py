"""Files and records are read again after a failure, and must not be appended again in a total.

Rows of one file or email are known again by it. A result of several is not.
"""

from collections.abc import Iterable, Sequence

from common.errors import SparkError
from tables.actions.read_records import claims_of, runs_repeated_by, shares_records
from tables.loading.modes import ModeSettings
from tables.models import Load
from workflows.definitions.versions import definition_of_run
from workflows.engine.step import Step
from workflows.handling.effects import WHOLE_RUN, part_of
from workflows.handling.sources import each_key
from workflows.models import Carries, Status, StepRun
from workflows.table import Row, Table

_TARGET = ("mode", "data_object", "connection", "schema_name", "table")


def stands_appended(step: Step, settings: ModeSettings) -> bool:
    """It raises if the input would count something twice.

    True if the step has nothing to do, since an earlier pass has appended all of it.
    """
    if settings.mode != "append" or step.run.reprocessing_id:
        return False
    claims = claims_of(step.run) if step.input.carries == Carries.LOOKUP else []
    if not (claims or step.run.original_id):
        return False
    passes = step.earlier_passes.filter(status=Status.SUCCEEDED).select_related("run")
    if not (claims or passes):
        return False
    rows = list(step.origins())
    for earlier in (each for each in passes if _has_same_target(each, step)):
        if claims and earlier.run.emptied and _may_repeat(rows, _rows_in(earlier)):
            step.pass_on(step.input)
            step.log(f"Run {earlier.run_id} has appended the result of these records.")
            return True
        if earlier.run.version_id != step.run.version_id:
            _require_no_part_appended(rows, earlier)
    for claim in claims:
        _require_not_repeated(step, rows, claim)
    return False


def _require_no_part_appended(rows: Sequence[Row], earlier: StepRun) -> None:
    """An edit has put a total before a step that had appended some of its files."""
    undone = Load.objects.filter(run=earlier.run, step=earlier.path, state=Load.State.UNDONE)
    known = {*undone.values_list("file", "email", "name"), *(row.origin for row in rows)}
    others = [row for row in _rows_in(earlier) if row.origin not in known]
    appended = {*map(part_of, others), *_parts(filter(_is_of_no_file, others))} - {WHOLE_RUN}
    if appended & _parts(row for row in rows if row.lineage):
        raise SparkError(
            f"Run {earlier.run_id} has appended some of these files here, so their total would "
            "count them twice. Give the total another table, or undo those loads, and retry."
        )


def _require_not_repeated(step: Step, rows: Sequence[Row], claim: StepRun) -> None:
    same = StepRun.objects.filter(key=step.record.key, turn=step.record.turn)
    same = same.filter(run__in=runs_repeated_by(claim), status=Status.SUCCEEDED)
    same = same.exclude(run__in=step.run.passes).select_related("run").order_by("-pk")
    read = _parts(_rows_in(claim)) if same else set()
    for earlier in same:
        had = _rows_in(earlier)
        known = {row.origin for row in had if not _is_of_no_file(row)}
        new = _parts(row for row in rows if row.origin not in known) - {WHOLE_RUN}
        # Once an email is deleted, rows no longer name it, and only the places read can tell.
        is_vague = (earlier.run.emptied or WHOLE_RUN in read) and _may_repeat(rows, had)
        if new & read & _parts(had) or (is_vague and shares_records(claim, earlier.run)):
            remedy = "Resume that run"
            if earlier.run.emptied:
                remedy = f"Press Run again on run {earlier.run_id}"
            raise SparkError(
                f"Run {earlier.run_id} appended a result of some of these records, and then "
                f"stopped, so this one would count them twice. {remedy}. The next one then takes "
                "the newer records."
            )


def _may_repeat(rows: Sequence[Row], had: Sequence[Row]) -> bool:
    """Unless each file was appended by itself, and is so now."""
    return bool(had) and (any(map(_is_of_no_file, rows)) or all(map(_is_of_no_file, had)))


def _has_same_target(earlier: StepRun, step: Step) -> bool:
    if earlier.run.version_id == step.run.version_id:
        return True
    then = dict(each_key(definition_of_run(earlier.run))).get(earlier.key)
    now = step.definition.settings
    return not then or all(then.settings.get(name) == now.get(name) for name in _TARGET)


def _is_of_no_file(row: Row) -> bool:
    return not any((row.origin or ())[:2])


def _parts(rows: Iterable[Row]) -> set[str]:
    return {part_of(item) for row in rows for item in row.items}


def _rows_in(record: StepRun) -> list[Row]:
    return [row for _, row in Table(record).first_rows()]
