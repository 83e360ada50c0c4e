"""What Read Table and Read Document share: which files, and what if they all fail."""

from collections.abc import Callable
from functools import partial

from pydantic import Field

from core.errors import SparkError
from core.schema import Schema, Several
from files.models import File
from tables.reading.inputs import Arrival, arrival_of, arrivals
from tables.reading.samples import refuse_sample
from workflows.engine.step import Step
from workflows.step_io import FileSetting, named_file


class FileChoice(Schema):
    file: FileSetting = Field(
        "",
        title="File",
        description="Empty means the files or emails of the trigger or the step before.",
        json_schema_extra={"picker": "file"},
    )
    attachment: Several = Field(
        [],
        title="Attachment name",
        description="The files to read. * and ? are wildcards.",
    )


def chosen_arrivals(
    choice: FileChoice, step: Step, alike: Callable[[File, File], bool]
) -> list[Arrival]:
    """`alike` tells whether one file could be a sample of another."""
    if choice.file:
        file = named_file(step, choice.file)
        refuse_sample(step, file, partial(alike, file))
        return [arrival_of(file)]
    found = arrivals(step)
    if step.dry_run and len(step.input) and not found:
        step.log("A dry run saves no email, so it has no files to read. Choose a File to try.")
    return found


def fail_if_none_read(step: Step, tried: int) -> None:
    """Then later steps do not run on an empty table, and the run can be resumed from here."""
    failed = step.record.set_aside.all()
    if tried and failed.count() == tried:
        raise SparkError(failed[0].reason)
