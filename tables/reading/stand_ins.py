"""Whether a file may be read in place of the attachment that a step names."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import tee

from core.errors import SparkError
from core.text import header_key
from files.formats.tables import ReadOptions, read_table
from tables.reading.inputs import Input
from workflows.engine.step import Step
from workflows.models import Status, StepRun
from workflows.table import Column, Table


def without_other_reports(
    step: Step, groups: Iterator[list[Input]], options: ReadOptions
) -> Iterator[list[Input]]:
    """A report that was renamed still has its columns. Another report must not load as it."""

    @cache
    def usual() -> set[str]:
        named = (each for group in among for each in group if not each.in_place_of)
        found = (_columns_of(each, step, options) for each in named)
        return next(filter(None, found), None) or _columns_last_read(step)

    groups, among = tee(groups)
    for group in groups:
        first, lack = group[0], group[0].in_place_of
        if not lack:
            yield group
        elif usual() and _columns_of(first, step, options) not in (usual(), None):
            step.warn(f"{lack}. {first.title} has other columns, so it was passed over.")
        else:
            step.warn(f"{lack}. {first.title} was read in its place.")
            yield group


def _columns_of(source: Input, step: Step, options: ReadOptions) -> set[str] | None:
    """None if it cannot be read, which the step reports when it comes to the file."""
    with suppress(SparkError), source.open() as stream:
        return _keys(read_table(stream, source.name, options, step.deadline).columns)
    return None


def _columns_last_read(step: Step) -> set[str]:
    earlier = StepRun.objects.filter(
        run__workflow=step.run.workflow_id,
        run__workflow__isnull=False,
        run__dry_run=False,
        path=step.record.path,
        action=step.record.action,
        status=Status.SUCCEEDED,
        row_count__gt=0,
    )
    return _keys(Table(earlier.order_by("pk").last()).columns)


def _keys(columns: list[Column]) -> set[str]:
    return {header_key(column["name"]) for column in columns}
