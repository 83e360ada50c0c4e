"""Read Table: the rows of a file, of several files, or of an email."""

from collections.abc import Iterator
from typing import Literal, Self

from pydantic import Field, model_validator

from common.schema import ADVANCED
from core.workspace import allowed_path
from files.models import File
from tables.checks.scans import review_scans
from tables.loading.fit import is_unlike
from tables.loading.modes import READ_ELSEWHERE, no_rows
from tables.reading.batch import Batch
from tables.reading.inputs import LONG_WORK_BYTES, may_be_table, server_file, stored_input
from tables.reading.layouts import header_of
from tables.reading.selection import Choice, Selector, TableChoice
from tables.reading.settings import chosen_arrivals, fail_if_none_read
from workflows.actions.support import WhenEmpty
from workflows.engine.step import Step
from workflows.registry import Action


class ReadTableSettings(TableChoice):
    path: str = Field(
        "",
        title="Server file",
        description="In the exchange folder, or a full path in a folder that an admin allows.",
        json_schema_extra=ADVANCED,
    )
    emails: Literal["all", "first", "latest"] = Field(
        "all", title="Of several emails", description="All are read oldest first."
    )
    different_columns: Literal["set_aside", "combine"] = Field(
        "set_aside",
        title="When files have different columns",
        description="Set the odd ones aside, or output the columns of all.",
        json_schema_extra=ADVANCED,
    )
    when_empty: WhenEmpty = "carry_on"

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.file and self.path:
            raise ValueError("Give either a file or a server file's path, not both")
        return self


def _choices(selector: Selector, settings: ReadTableSettings, step: Step) -> Iterator[Choice]:
    if settings.path:
        yield Choice([server_file(allowed_path(settings.path))])
        return

    def columns(file: File) -> set[str]:
        source = stored_input(file, None, step.deadline)
        return header_of(source, settings, step.deadline).keys if may_be_table(file) else set()

    def alike(sample: File, other: File) -> bool:
        return bool(keys := columns(other)) and not is_unlike(
            keys, dict.fromkeys(columns(sample), "text")
        )

    found = chosen_arrivals(settings, step, alike)
    for choice in selector.choices(found[::-1] if settings.emails == "latest" else found):
        yield choice
        if choice.inputs and settings.emails != "all":
            return


def _read_table(settings: ReadTableSettings, step: Step) -> None:
    selector = Selector(step, settings)
    choices = list(_choices(selector, settings, step))
    inputs = [each for choice in choices for each in choice.inputs]
    if sum(each.size for each in inputs) > LONG_WORK_BYTES:
        step.make_way()
    for row, reason in (fault for choice in choices for fault in choice.faults):
        step.set_aside(row, reason)
    batch = Batch(step, settings, lambda: selector.usual)
    batch.read(inputs)
    is_strict = settings.different_columns == "set_aside"
    batch.set_aside_notices(lambda: selector.usual_with_fields if is_strict else [])
    if is_strict:
        beside = [choice.beside for choice in choices if choice.beside]
        batch.set_aside_odd(lambda: selector.usual_with_fields, beside)
    batch.finish()
    if not batch.reads:
        fail_if_none_read(step, step.record.set_aside.count())
    if not len(step.output):
        if choices and all(choice.is_read_elsewhere for choice in choices):
            step.report({READ_ELSEWHERE: True})
        no_rows(step, settings.when_empty, "No row turned up.")
    review_scans(step, settings.scans)


READ_TABLE = Action(
    "read_table",
    "Read Table",
    "Data",
    "Reads the rows of a spreadsheet, CSV, PDF, scan, bank file or the like, or of an email.",
    ReadTableSettings,
    _read_table,
    starts_table=lambda settings: bool(settings.get("file") or settings.get("path")),
    icon="sheet",
)
