"""The steps that a step's input has been through, and the files that they left with no rows."""

from itertools import pairwise
from typing import NamedTuple

from workflows.definitions.schema import StepDefinition
from workflows.engine.earlier_passes import definition_at
from workflows.engine.step import Step
from workflows.models import SetAside, Status, StepRun
from workflows.registry import ACTIONS
from workflows.table import Row, Table

# Other steps leave a file out because they have dealt with it, as Save Rows does.
_DROP_ROWS = ("filter_rows", "look_up", "query_tables", "unpivot")


class Maker(NamedTuple):
    record: StepRun
    definition: StepDefinition


def makers_of(step: Step) -> list[Maker]:
    """In the order in which they ran."""
    paths = step.input.made_by
    records = {each.path: each for each in step.run.steps.filter(path__in=paths)}
    return [Maker(records[at], definition_at(step.run, at)) for at in paths if at in records]


def takes_files_together(makers: list[Maker]) -> bool:
    tests = ((ACTIONS[each.action].mixes_files, each.settings) for _, each in makers)
    return any(mixes_files and mixes_files(settings, False) for mixes_files, settings in tests)


def emptied_files(step: Step, makers: list[Maker]) -> list[Row]:
    """A row with no cells for each file that was read, did not fail, and has no row left."""
    gone: dict[object, Row] = {}
    for before, after in pairwise(each.record for each in makers):
        if ACTIONS[before.action].looks_up:  # A table's rows only name the files of old loads.
            return []
        if after.action in _DROP_ROWS and after.status == Status.SUCCEEDED:
            left = {item.origin for _, row in Table(after).first_rows() for item in row.items}
            gone |= {key: row for key, row in _files_in(before).items() if key not in left}
    return _due(step, list(gone.values())) if gone else []


def _files_in(record: StepRun) -> dict[object, Row]:
    rows = (row for _, row in Table(record).first_rows())
    return {
        row.origin: Row({}, row.files, row.record, row.source._replace(sheet="", line=0))
        for row in rows
        if row.source and (row.record or row.all_files)
    }


def _due(step: Step, rows: list[Row]) -> list[Row]:
    """Without those that failed or wait, or were compared in the run that this one goes on from."""
    run = step.run
    stopped = SetAside.objects.filter(step__run=run).exclude(step=step.record)
    rows = _without(rows, list(stopped))
    if not run.decision:
        return rows
    decided = _files_in(run.decision.rows)
    others = [row for row in rows if row.origin not in decided]
    if step.earlier_passes.filter(status=Status.SUCCEEDED).exists():
        others = []
    others = _without(others, list(SetAside.objects.filter(step__run__in=run.passes)))
    return [*(row for row in rows if row.origin in decided), *others]


def _without(rows: list[Row], stopped: list[SetAside]) -> list[Row]:
    files = {pk for each in stopped for pk in each.files}
    emails = {each.record for each in stopped if each.record and not each.files}
    return [row for row in rows if files.isdisjoint(row.all_files) and row.record not in emails]
