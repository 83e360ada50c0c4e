"""What Read Table and Read Document share: which files, and what if they all fail."""

from collections.abc import Callable
from functools import partial
from typing import Literal

from pydantic import Field

from common.errors import SparkError
from common.schema import Schema, Several, advanced
from files.models import File
from records.lookups import email_of
from tables.loading.modes import LOADERS
from tables.reading.inputs import Arrival, arrival_of, arrivals
from workflows.actions.support import named_file
from workflows.definitions.schema import READERS, StepDefinition, each_step
from workflows.engine.step import Step
from workflows.references import FileRef
from workflows.registry import ACTIONS
from workflows.tags import tags_in


def refuse_sample(step: Step, named: File, resembles: Callable[[File], bool]) -> None:
    """A lookup file is no sample: it is unlike what was handed over, or another step reads that."""
    steps = [each for _, each in each_step(step.run.parsed.steps)]
    if not is_fixed(step.definition) or any(map(_reads_what_came, steps)):
        return
    if any(row.source for row in step.input[:1]):
        return  # These rows were read from their files already.
    rows = [row for row in step.rows() if row.record or row.files]
    handed = File.objects.filter(pk__in={pk for row in rows for pk in row.files}, contents=None)
    source = ACTIONS.get(step.input.source.action)
    # An emailed file that is named after Save Emails is read again while no new one comes.
    replaces = bool(rows) or bool(source and source.brings_in and not email_of(named.pk))
    replaces = replaces and not any(named.pk in row.files for row in rows)
    loads = any(each.action in LOADERS for each in steps)
    problem = f"File is set to {named.name}, so the files that reach this step are not read."
    remedy = "Clear File to read them. To read that file in every run, give it as a file variable."
    if step.dry_run:
        if replaces:
            step.warn(f"{problem} {remedy}")
    elif (replaces and loads) or any(map(resembles, handed.exclude(pk=named.pk))):
        raise SparkError(f"{problem} {remedy}", field="file")
    elif replaces:
        step.warn(problem)


def is_fixed(step: StepDefinition) -> bool:
    file = step.settings.get("file")
    return bool(file) and not any(tags_in(file))


def _reads_what_came(step: StepDefinition) -> bool:
    return step.action in READERS and not is_fixed(step) and not step.settings.get("path")


class FileChoice(Schema):
    file: FileRef = Field(
        "",
        title="File",
        description="Empty means the files or emails of the trigger or the step before.",
    )
    attachment: Several = Field(
        [],
        title="Attachment name",
        description="The files to read. * and ? are wildcards.",
    )
    scans: Literal["review", "trust"] = advanced(
        "review",
        "Rows read by OCR",
        "They wait for review unless a total, a balance or a sum rule confirms them, or all go on.",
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
