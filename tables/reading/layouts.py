"""The columns that a step's files usually have, and which files of a batch are the odd ones."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from django.db.models import Exists, OuterRef, QuerySet

from common.deadline import Deadline, OutOfTime
from common.errors import RetryableError, SparkError
from common.text import header_key
from files.models import File
from formats.reader import ReadOptions, column_names, require_table
from formats.tables.choice import Usual
from formats.tables.grid import NotATable
from records.models import DataObject
from tables.loading.fit import is_unlike
from tables.reading.inputs import Input
from workflows.definitions.schema import each_step
from workflows.engine.step import Step
from workflows.models import Status, StepRun
from workflows.table import Column, Table

Layout = dict[str, str]  # The type of each column, by its `header_key`.
_UNNAMED = re.compile(r"column\d+")


class Header(NamedTuple):
    keys: set[str]
    fault: str = ""
    is_no_table: bool = False


def header_of(
    source: Input, options: ReadOptions, deadline: Deadline, usual: Usual = list
) -> Header:
    try:
        with source.open() as stream:
            names = column_names(stream, source.name, source.options(options), deadline, usual)
    except (OutOfTime, RetryableError):
        raise
    except SparkError as error:
        return Header(set(), str(error), isinstance(error, NotATable))
    return Header({key for key in map(header_key, names) if not _UNNAMED.fullmatch(key)})


def is_no_table(source: Input, options: ReadOptions, deadline: Deadline) -> bool:
    """As its `Header` would say, for half the work."""
    try:
        with source.open() as stream:
            require_table(stream, source.name, source.options(options), deadline)
    except (OutOfTime, RetryableError):
        raise
    except SparkError as error:
        return isinstance(error, NotATable)
    return False


def layout_of(columns: Iterable[Column]) -> Layout:
    types = {header_key(column["name"]): column["type"] for column in columns}
    return {key: type for key, type in types.items() if not _UNNAMED.fullmatch(key)}


def usual_layouts(step: Step) -> list[Layout]:
    """Those of the tables that the workflow saves into, and what the step last read."""
    names = [
        str(each.settings.get("data_object"))
        for _, each in each_step(step.run.parsed.steps)
        if each.action == "save_rows"
    ]
    tables = DataObject.objects.visible_to(step.run.actor).filter(name__in=names, kind="table")
    found = [*tables.order_by("pk").values_list("columns", flat=True), _last_read(step)]
    return [layout for columns in found if (layout := layout_of(columns))]


def _last_read(step: Step) -> list[Column]:
    """But not what a later step refused."""
    failed = StepRun.objects.filter(run=OuterRef("run"), pk__gt=OuterRef("pk")).exclude(error="")
    own = _earlier_reads(step).filter(~Exists(failed), path=step.record.path)
    return Table(own.last()).columns


def layout_read(step: Step, file: File) -> Layout:
    """That of the table which this file went into, if the workflow has read it."""
    return layout_of(Table(_earlier_reads(step).filter(chunks__least_file=file.pk).last()).columns)


def file_last_read(step: Step) -> File | None:
    last = _earlier_reads(step).filter(key=step.record.key).last()
    return File.objects.filter(pk__in=last.chunks.values("least_file")).first() if last else None


def is_read_elsewhere(step: Step, file: int | None) -> bool:
    """Whether this step has read the file in another run, which this one is no retry of."""
    reads = _earlier_reads(step).filter(key=step.record.key, chunks__least_file=file)
    if item := step.run.reprocessing:
        reads = reads.filter(run__reprocessing__reprocess=item.reprocess_id)
    return reads.exclude(run__in=step.run.passes).exists()


def _earlier_reads(step: Step) -> QuerySet[StepRun]:
    reads = StepRun.objects.filter(
        run__workflow=step.run.workflow_id,
        run__workflow__isnull=False,
        run__dry_run=False,
        action=step.record.action,
        status=Status.SUCCEEDED,
        row_count__gt=0,
    )
    return reads.exclude(run=step.run).order_by("pk")


def prevailing(batch: Sequence[Layout], usual: Sequence[Layout]) -> set[str] | None:
    """The columns that a batch should have, or None if nothing tells."""
    votes = Counter(map(frozenset, batch))
    for layout in usual:
        if frozenset(layout) in votes:
            return set(layout)
    near = [keys for keys in votes if any(not is_unlike(keys, layout) for layout in usual)]
    most = max(votes[keys] for keys in near or votes)
    first, *tied = (keys for keys in near or votes if votes[keys] == most)
    typed = next(layout for layout in batch if set(layout) == first)
    return None if any(is_unlike(keys, typed) for keys in tied) else set(first)


def prevailing_type(key: str, types: Sequence[str], usual: Sequence[Layout]) -> str:
    """Of a column that files disagree on. In a tie, text is the odd one."""
    known = next((layout[key] for layout in usual if key in layout), None)
    return known or max(types, key=lambda type: (types.count(type), type != "text"))
