"""Extract Fields: a row for each document, with the values that its fields find."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import groupby

from common.deadline import OutOfTime
from common.errors import RetryableError, SparkError
from common.text import counted, has_extension
from files.models import File
from files.search import type_of
from files.text import document_type
from formats.fields.extraction import Extraction, FieldOptions, extract
from formats.fields.rows import Rows, rows_of_file, rows_of_text
from records.lookups import facts_of
from tables.checks.scans import review_scans
from tables.reading.email_rows import parts_of
from tables.reading.inputs import (
    LONG_WORK_BYTES,
    Arrival,
    Input,
    is_encrypted,
    matching,
    may_be_table,
    stored_input,
)
from tables.reading.scans import report_scans
from tables.reading.settings import FileChoice, chosen_arrivals, fail_if_none_read
from workflows.actions.support import WhenEmpty, nothing_turned_up
from workflows.engine.step import Step
from workflows.registry import Action
from workflows.table import Row, Source

_NO_DOCUMENTS = ["ics", "vcf", "p7s", "asc", "sig"]


class ExtractFieldsSettings(FileChoice, FieldOptions):
    when_empty: WhenEmpty = "carry_on"


def _alike(sample: File, other: File) -> bool:
    return type_of(sample.name) == type_of(other.name)


def _is_document(file: File) -> bool:
    """A picture in an email is mostly a logo."""
    if type_of(file.name) == "image" or has_extension(file.name, _NO_DOCUMENTS):
        return False
    return bool(document_type(file)) or may_be_table(file) or is_encrypted(file)


def _by_email(found: list[Arrival]) -> Iterator[Arrival]:
    for _, same in groupby(found, lambda each: each.email or -each.files[0].pk):
        alike = list(same)
        files = dict.fromkeys(file for each in alike for file in each.files)
        is_whole = any(each.is_whole_email or not each.files for each in alike)
        yield replace(alike[0], files=list(files), is_whole_email=is_whole and bool(alike[0].email))


class _Reader:
    """Reads the documents of one email, or of one upload."""

    def __init__(self, arrival: Arrival, settings: ExtractFieldsSettings, step: Step) -> None:
        self._arrival, self._settings, self._step = arrival, settings, step
        self.scans: set[int | None] = set()  # The files that were read by OCR.

    @cached_property
    def _subject(self) -> str:
        email = self._arrival.email
        return facts_of([email])[email].subject if email else ""

    def results(self) -> list[tuple[Input, Extraction]]:
        arrival, names = self._arrival, self._settings.attachment
        inputs = [stored_input(each, arrival.email, self._step.deadline) for each in self._files()]
        found = [(each, self._extracted(each)) for each in inputs]
        if not arrival.is_whole_email or any(each.is_relevant for _, each in found):
            return found
        body = Input(f"The body of {self._subject}", "", 0, io.BytesIO, None, arrival.email)
        if names and not found:
            lack = f"The email has no file named {' or '.join(names)}."
            remedy = "Change Attachment name if it was renamed, or ask the sender for the file."
            return [(replace(body, title=arrival.title), Extraction(faults=[f"{lack} {remedy}"]))]
        if names:
            return found
        in_body = self._extracted(body)
        return [(body, in_body)] if in_body.is_relevant or not found else found

    def _files(self) -> list[File]:
        files, settings = self._arrival.files, self._settings
        if settings.attachment:
            return matching(files, settings.attachment)
        if not self._arrival.is_whole_email:
            return files if len(files) == 1 else list(filter(_is_document, files))
        if all(each.within in ("body", "subject") for each in settings.fields):
            return []
        return list(filter(_is_document, files))

    def _extracted(self, source: Input) -> Extraction:
        @cache
        def parts(where: str) -> Sequence[Rows]:
            if where == "file_name":
                return [rows_of_text(source.name)]
            if where != "document" or not source.file:
                return parts_of(self._arrival.email, where)
            with source.open() as stream:
                on_scan = partial(self.scans.add, source.file)
                return [rows_of_file(stream, source.name, self._step.deadline, on_scan)]

        try:
            return extract(self._settings, parts, self._step.deadline)
        except (OutOfTime, RetryableError):
            raise
        except SparkError as error:  # It may be the very document, so the body is no stand-in.
            return Extraction(faults=[str(error)], is_relevant=True)


def _put_out(step: Step, source: Input, found: Extraction) -> None:
    if found.faults:
        step.set_aside(source.as_row, f"{source.title}: {' '.join(found.faults)}")
        return
    origin = Source(source.file, source.title, "", 1)
    with step.transaction():
        step.output.append([Row(found.values, source.as_row.files, source.email, origin)])


def _extract_fields(settings: ExtractFieldsSettings, step: Step) -> None:
    arrivals = list(_by_email(chosen_arrivals(settings, step, _alike)))
    if sum(file.blob.size for each in arrivals for file in each.files) > LONG_WORK_BYTES:
        step.make_way()
    with step.transaction():
        step.output.declare([{"name": f.name, "type": f.column_type} for f in settings.fields])
    tried, scans = 0, dict[int, bool]()
    for done, arrival in enumerate(arrivals, 1):
        reader = _Reader(arrival, settings, step)
        results = reader.results()
        for source, found in results:
            _put_out(step, source, found)
            if source.file and source.file in reader.scans and not found.faults:
                scans[source.file] = False
        read = {source.file for source, _ in results}
        if others := [file.name for file in arrival.files if file.pk not in read]:
            step.log(f"Not read from {arrival.title}: {', '.join(others)}.")
        tried += len(results)
        step.progress(done, len(arrivals))
    report_scans(step, scans)
    fail_if_none_read(step, tried)
    if tried:
        step.log(f"Read the fields of {counted(len(step.output), 'document')}.")
    else:
        nothing_turned_up(step, settings.when_empty, "No document turned up.")
    review_scans(step, settings.scans)


EXTRACT_FIELDS = Action(
    "extract_fields",
    "Extract Fields",
    "Data",
    "Finds values by label, type or pattern, and gives a row for each attached document, "
    "or else for the email's body.",
    ExtractFieldsSettings,
    _extract_fields,
    starts_table=lambda settings: bool(settings.get("file")),
    icon="scan-text",
)
