"""Read Table: the rows of a file, of several files, or of an email."""

from typing import Literal, Self

from pydantic import Field, model_validator

from core.deadline import OutOfTime
from core.errors import PassingError, SparkError
from core.schema import ADVANCED
from core.server_folders import allowed_path
from core.text import counted
from files.formats.tables import Reading, ReadOptions, read_table
from tables.reading.choosing import FileChoice, chosen_arrivals, fail_if_none_read
from tables.reading.columns import SharedColumns
from tables.reading.inputs import Input, server_file, tables_by_email
from tables.reading.rows import output_rows
from tables.reading.stand_ins import without_other_reports
from workflows.engine.step import Step
from workflows.registry import Action
from workflows.step_io import WhenEmpty, nothing_turned_up

LONG_WORK_BYTES = 5_000_000


class ReadTableSettings(ReadOptions, FileChoice):
    path: str = Field(
        "",
        title="Server file",
        description="In the exchange folder, or a full path in a folder that an admin allows.",
        json_schema_extra=ADVANCED,
    )
    emails: Literal["all", "first", "latest"] = Field(
        "all", title="Of several emails", description="All are read oldest first."
    )
    when_no_name_matches: Literal["largest", "pass_over"] = Field(
        "largest",
        title="When no attachment has that name",
        description="The largest, or else the body, is read with a warning if it has the usual "
        "columns. Pass over the email if only the name tells one report from another.",
    )
    different_columns: Literal["set_aside", "combine"] = Field(
        "set_aside",
        title="When files have different columns",
        description="Set aside those that differ from the first, or output the columns of all.",
        json_schema_extra=ADVANCED,
    )
    when_empty: WhenEmpty = "carry_on"

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.file and self.path:
            raise ValueError("Give either a file or a server file's path, not both")
        return self


def _inputs(settings: ReadTableSettings, step: Step) -> list[Input]:
    if settings.path:
        return [server_file(allowed_path(settings.path))]
    found = chosen_arrivals(settings, step)
    in_order = found[::-1] if settings.emails == "latest" else found
    stand_ins = settings.when_no_name_matches == "largest"
    groups = tables_by_email(step, in_order, settings.attachment, stand_ins)
    groups = without_other_reports(step, groups, settings)
    if settings.emails == "all":
        return [each for group in groups for each in group]
    return next(groups, [])


def _read_table(settings: ReadTableSettings, step: Step) -> None:
    inputs, shared = _inputs(settings, step), SharedColumns()
    if sum(each.size for each in inputs) > LONG_WORK_BYTES:
        step.make_way()
    for done, each in enumerate(inputs, 1):
        before = len(step.output)
        try:
            with each.open() as stream:
                reading = read_table(stream, each.name, settings, step.deadline)
                _output(reading, each, shared, settings, step)
        except (OutOfTime, PassingError):
            raise
        except SparkError as error:
            step.take_back(before)
            step.set_aside(each.as_row, f"{each.title}: {error}")
        step.progress(done, len(inputs))
    fail_if_none_read(step, len(inputs))
    if not len(step.output):
        nothing_turned_up(step, settings.when_empty, "No row turned up.")


def _output(
    reading: Reading, source: Input, shared: SharedColumns, settings: ReadTableSettings, step: Step
) -> None:
    names = shared.names_for(reading.columns)
    if names and (difference := shared.difference(names)):
        message = f"Beside the files before it, it {difference}."
        if settings.different_columns == "set_aside":
            raise SparkError(f"{message} Read it by itself, or set the step to combine columns.")
        step.warn(f"{source.title}: {message}")
    before = len(step.output)
    empty = output_rows(step, reading, names, source.as_row)
    for name in shared.add(names, reading.columns, empty):
        step.warn(f"{source.title}: {name} has another type in earlier files, so it is text.")
    with step.transaction():
        step.output.declare(shared.columns)
    step.log(f"Read {counted(len(step.output) - before, 'row')} from {source.title}.")
    for note in reading.notes:
        step.log(f"{source.title}: {note}")


READ_TABLE = Action(
    "read_table",
    "Read Table",
    "Data",
    "Reads the rows of a spreadsheet, CSV, JSON, XML or HTML file, or of an email.",
    ReadTableSettings,
    _read_table,
)
