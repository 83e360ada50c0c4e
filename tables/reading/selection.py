"""Which of an email's files Read Table reads, and why it reads none."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from pathlib import PurePath
from typing import Literal

from pydantic import Field

from common.errors import listed
from common.text import has_extension, header_key
from files.models import File
from files.search import type_of
from files.text import SMALLEST_PICTURE
from formats.fields.columns import TableOptions
from records.bodies import plain_text_of
from records.lookups import email_of
from tables.loading.fit import is_unlike
from tables.loading.siblings import Repeat
from tables.reading.body import body_of, only_quotes_a_table
from tables.reading.file_runs import FileRuns, fires
from tables.reading.inputs import (
    Arrival,
    Input,
    files_of_email,
    is_encrypted,
    is_shut,
    matching,
    may_be_table,
    may_hold_table,
    stopped_files,
    stored_input,
    what_it_is,
)
from tables.reading.layouts import (
    Header,
    Layout,
    file_last_read,
    header_of,
    is_no_table,
    layout_read,
    usual_layouts,
)
from tables.reading.settings import FileChoice, is_fixed
from workflows.engine.step import Step
from workflows.handling import effects
from workflows.table import Row

_REPORTS = ["csv", "tsv", "xlsx", "xls"]


class TableChoice(TableOptions, FileChoice):
    when_no_name_matches: Literal["attention", "pass_over", "largest"] = Field(
        "attention",
        title="When no attachment has that name",
        description="The email needs attention, or is passed over. Or its largest table is read "
        "with a warning, if that has the usual columns.",
    )
    when_no_table: Literal["attention", "pass_over"] = Field(
        "attention",
        title="When an email has no table",
        description="Pass over it if notes and other mail reach this step too.",
    )


@dataclass
class Choice:
    """What becomes of one email, or of one upload."""

    inputs: list[Input] = field(default_factory=list)
    faults: list[tuple[Row, str]] = field(default_factory=list)
    # That of a file of this email which the step read in an earlier run.
    beside: Layout | None = None
    is_read_elsewhere: bool = False  # Its email's table is, in another run.


def _may_be_report(file: File) -> bool:
    is_logo = type_of(file.name) == "image" and file.blob.size < SMALLEST_PICTURE
    return not is_logo and may_hold_table(file)


class Selector:
    def __init__(self, step: Step, settings: TableChoice) -> None:
        self._step, self._settings = step, settings
        self._found: list[Arrival] = []
        self._headers: dict[str | int, Header] = {}

    @cached_property
    def usual(self) -> list[Layout]:
        """Without the fields, which are in no file's header."""
        fields = {header_key(each.name) for each in self._settings.fields}
        layouts = self.usual_with_fields
        return [{key: type for key, type in e.items() if key not in fields} for e in layouts]

    @cached_property
    def usual_with_fields(self) -> list[Layout]:
        return usual_layouts(self._step)

    def choices(self, found: list[Arrival]) -> Iterator[Choice]:
        self._found = found
        for _, same in groupby(found, lambda arrival: arrival.email or -arrival.files[0].pk):
            first, *rest = same
            files = dict.fromkeys(file for each in (first, *rest) for file in each.files)
            whole = any(each.is_whole_email for each in (first, *rest))
            arrival = replace(first, files=list(files), is_whole_email=whole)
            is_named = is_fixed(self._step.definition)
            runs = None if is_named else FileRuns.of(self._step, self._settings, arrival)
            yield self._share(arrival, runs) if runs else self._choose(arrival)

    def _share(self, arrival: Arrival, runs: FileRuns) -> Choice:
        """This run's part of what the email would give as a whole."""
        if not (own := runs.own(arrival.files)):
            self._step.log(f"{arrival.title} was passed over. Another run reads what it holds.")
            return Choice(is_read_elsewhere=True)
        arrival, together = replace(arrival, files=own), replace(arrival, files=runs.files)
        tables = [self._input(file, arrival) for file in together.files if may_be_table(file)]
        if self._settings.attachment:
            tables = self._named(together).inputs
        elif runs.all_reach_the_step and len(tables) > 1:
            whole = self._like_the_largest(together, tables)
            if whole.faults and any(map(may_be_table, own)):
                return self._fault(arrival, whole.faults[0][1])
            tables = whole.inputs
            if chosen := {each.file for each in tables}:
                own = [file for file in own if file.pk in chosen]
                self._log_unread(arrival, chosen)
        if not own:
            return Choice(is_read_elsewhere=True)
        choice = self._choose(replace(arrival, files=own))
        for each in list(choice.inputs):
            if original := runs.original_of(each, tables):
                self._step.log(f"Skipped {each.title}: {Repeat(original.title)}")
                choice.inputs.remove(each)
                choice.is_read_elsewhere = True
        return choice

    def _log_unread(self, arrival: Arrival, read: set[int | None]) -> None:
        if others := [file.name for file in arrival.files if file.pk not in read]:
            self._step.log(f"Not read from {arrival.title}: {listed(others)}.")

    def _choose(self, arrival: Arrival) -> Choice:
        names = self._settings.attachment
        stopped = matching(stopped_files(self._step), names) if names else []
        is_its = (email_of(each.pk) == arrival.email for each in stopped)
        if any(is_its) and not matching(arrival.files, names):
            return Choice(is_read_elsewhere=True)
        choice = self._named(arrival) if names else self._likeliest(arrival)
        if choice.inputs or choice.faults:
            read = {each.file for each in choice.inputs}
            read |= {pk for row, _ in choice.faults for pk in row.files}
            if choice.inputs:
                self._log_unread(arrival, read)
            return choice
        if self._passes_beside_a_table(arrival):
            self._step.log(f"{arrival.title} was passed over. Its email has a table file.")
            return Choice(is_read_elsewhere=True)
        if names and not matching(arrival.files, names):
            return self._misnamed(arrival)
        return self._without_table(arrival, f"{arrival.title} has no table")

    def _named(self, arrival: Arrival) -> Choice:
        files, beside = self._with_the_name(arrival.files), self._read_before(arrival)
        if not (files or beside) and arrival.is_whole_email:
            # The name was mended, and a Retry hands over the file that was read by mistake.
            files = self._with_the_name(self._other_files(arrival))
        return Choice([self._input(file, arrival) for file in files], beside=beside)

    def _with_the_name(self, files: list[File]) -> list[File]:
        """The table may be in a container that did not open, so that is chosen too, and fails."""
        named = matching(files, self._settings.attachment)
        tables = [file for file in named if may_be_table(file)]
        # One that is asked for by name may be a table whatever its extension.
        others = [file for file in named if not what_it_is(file)]
        documents = [file for file in named if may_hold_table(file)]
        return tables or others or documents or [file for file in files if is_shut(file)]

    def _likeliest(self, arrival: Arrival) -> Choice:
        tables = [self._input(file, arrival) for file in arrival.files if may_be_table(file)]
        if not (arrival.is_whole_email and arrival.email):
            return Choice(self._handed_alone(arrival, tables) or self._documents(arrival))
        if len(tables) > 1 or (tables and self._read_before(arrival)):
            return self._like_the_largest(arrival, tables)
        if tables and not self._is_note(tables[0]):
            return Choice(tables)
        return self._body(arrival)

    def _handed_alone(self, arrival: Arrival, tables: list[Input]) -> list[Input]:
        only = arrival.files[0] if len(arrival.files) == 1 else None
        if only and not (tables or what_it_is(only) or may_hold_table(only)):
            tables = [self._input(arrival.files[0], arrival)]
            is_table = not self._passes_beside_a_table(arrival) and self._header(tables[0]).keys
            return tables if is_table else []
        return [each for each in tables if not self._is_note(each)]

    def _like_the_largest(self, arrival: Arrival, tables: list[Input]) -> Choice:
        tables = [each for each in tables if not self._header(each).is_no_table]
        if not tables:
            return self._body(arrival) if arrival.is_whole_email else Choice()
        largest = max(tables, key=lambda each: each.size)
        beside = self._read_before(arrival)
        keys = set(beside) if beside else self._report_among(tables, largest)
        if not keys:
            reason = f"{largest.title}: {self._header(largest).fault}"
            return Choice(faults=[(Row({"Subject": arrival.title}, [], arrival.email), reason)])
        alike = [each for each in tables if self._header(each).keys == keys]
        # One that cannot be opened may be another of these reports. Reading it says what is wrong.
        kinds = {PurePath(each.name).suffix.lower() for each in alike}
        return Choice(
            [
                each
                for each in tables
                if each in alike
                or (
                    self._header(each).fault
                    and (each is largest or PurePath(each.name).suffix.lower() in kinds)
                )
            ],
            beside=beside,
        )

    def _report_among(self, tables: list[Input], largest: Input) -> set[str]:
        """The largest one's columns, unless it is unlike the usual report, and that is here too."""
        keys = self._header(largest).keys
        found = [self._header(each).keys for each in tables]
        like = [each for each in found if any(not is_unlike(each, known) for known in self.usual)]
        if keys in like:
            return keys
        return next((set(each) for each in self.usual if set(each) in found), [*like, keys][0])

    def _body(self, arrival: Arrival) -> Choice:
        assert arrival.email
        if any(is_encrypted(file) or has_extension(file.name, _REPORTS) for file in arrival.files):
            return Choice()  # The report is a file that failed, and the body at most a summary.
        body = body_of(arrival.email, arrival.title, self._settings, self._step.deadline)
        is_table = body and not self._header(body).is_no_table
        return Choice([body] if body and is_table else self._documents(arrival))

    def _documents(self, arrival: Arrival) -> list[Input]:
        """Those with the usual table or, if there is none yet, with that of the largest."""
        if self._passes_beside_a_table(arrival):
            return []
        found = [self._input(file, arrival) for file in arrival.files if _may_be_report(file)]
        found = [each for each in found if not self._header(each).is_no_table]
        keys = [self._header(each).keys for each in sorted(found, key=lambda each: -each.size)]
        like = (k for k in keys if k and not all(is_unlike(k, known) for known in self.usual))
        wanted = next(like if self.usual else filter(None, keys), None)
        if not wanted:
            # Where the report comes as a document, this may be it, locked or in a new layout.
            last = file_last_read(self._step) if found else None
            return found if last and may_hold_table(last) else []
        # One that cannot be read may be another of these reports. Reading it says what is wrong.
        unread = [e for e in found if self._header(e).fault and type_of(e.name) != "image"]
        return [each for each in found if self._header(each).keys == wanted or each in unread]

    def _passed_over(self, arrival: Arrival) -> Choice:
        """So that it does not count as an expected delivery."""
        if arrival.email:
            effects.record(self._step, {f"email {arrival.email}": effects.PASSED_OVER})
        return Choice()

    def _misnamed(self, arrival: Arrival) -> Choice:
        settings = self._settings
        lack = f"{arrival.title} has no file named {' or '.join(settings.attachment)}"
        if settings.when_no_name_matches == "pass_over":
            self._step.warn(f"{lack}, so nothing was read from it.")
            return self._passed_over(arrival)
        others = self._likeliest(arrival)
        if not (others.inputs or others.faults):
            return self._without_table(arrival, lack)
        titles = " and ".join(each.title if each.file else "its body" for each in others.inputs)
        titles = titles or "what it has"
        was = "were" if len(others.inputs) > 1 else "was"
        if settings.when_no_name_matches == "attention" or not arrival.is_whole_email:
            remedy = "Change Attachment name if it was renamed, or ask the sender for the file."
            return self._fault(arrival, f"{lack}, and {titles} {was} not read. {remedy}")
        keys = next(filter(None, (self._header(each).keys for each in others.inputs)), None)
        if keys and self._expected and keys not in self._expected:
            return self._without_table(arrival, f"{lack}, and {titles} has other columns")
        self._step.warn(f"{lack}. {titles} {was} read in its place.")
        return others

    @cached_property
    def _expected(self) -> list[set[str]]:
        """A report that was renamed still has its columns. Another report must not load as it."""
        for arrival in self._found:
            for file in self._with_the_name(arrival.files):
                if keys := self._header(self._input(file, arrival)).keys:
                    return [keys]
        return [set(layout) for layout in self.usual]

    def _without_table(self, arrival: Arrival, lack: str) -> Choice:
        encrypted = any(map(is_encrypted, arrival.files))
        causes = [cause for file in arrival.files[:10] if (cause := self._cause(file, arrival))]
        if arrival.email and "-----BEGIN PGP MESSAGE" in plain_text_of(arrival.email):
            encrypted, causes = True, [*causes, "Its body is encrypted."]
        email = arrival.email if arrival.is_whole_email else None
        if email and only_quotes_a_table(email, self._settings, self._step.deadline):
            causes.append("A table that it quotes from an earlier email is not read.")
        if self._settings.when_no_table == "pass_over" and not encrypted:
            self._step.log(" ".join([f"{lack}, so it was passed over.", *causes]))
            return self._passed_over(arrival)
        remedy = "Ask the sender for a table file, or set the step to pass over mail with no table."
        if encrypted:
            remedy = "SPARK opens PGP and S/MIME, with Unpack on and a private key under Vaults."
        return self._fault(arrival, " ".join([f"{lack}.", *causes, remedy]))

    def _cause(self, file: File, arrival: Arrival) -> str:
        if _may_be_report(file):
            fault = self._header(self._input(file, arrival)).fault
            return f"{file.name}: {fault or 'Its table has other columns than usual.'}"
        if kind := what_it_is(file):
            return f"{file.name} is {kind}."
        header = self._header(self._input(file, arrival)) if may_be_table(file) else None
        return f"{file.name}: {header.fault}" if header and header.fault else ""

    def _fault(self, arrival: Arrival, reason: str) -> Choice:
        files = [] if arrival.is_whole_email else [file.pk for file in arrival.files]
        return Choice(faults=[(Row({"Name": arrival.title}, files, arrival.email), reason)])

    def _passes_beside_a_table(self, arrival: Arrival) -> bool:
        """Whether the email has a table that another run reads, or has read."""
        by_file = self._step.run.parsed.trigger_type == "file_received"
        if not by_file or is_fixed(self._step.definition):
            return bool(self._read_before(arrival))
        files = matching(self._other_files(arrival), self._settings.attachment or ["*"])
        tables = (file for file in files if fires(self._step, file) and may_be_table(file))
        return any(not self._header(self._input(file, arrival)).is_no_table for file in tables)

    def _read_before(self, arrival: Arrival) -> Layout | None:
        """A Retry hands over only the files that failed, which are still judged by the others."""
        others = self._other_files(arrival) if arrival.is_whole_email else []
        others = matching(others, self._settings.attachment or ["*"])
        return next(filter(None, (layout_read(self._step, file) for file in others)), None)

    def _other_files(self, arrival: Arrival) -> list[File]:
        """Those of its email that the step was not handed."""
        if not arrival.email:
            return []
        return [file for file in files_of_email(arrival.email) if file not in arrival.files]

    def _is_note(self, source: Input) -> bool:
        """A workbook is slow to open, and reading it will say if it is empty."""
        is_text = has_extension(source.name, ["txt", "dat", "csv", "htm", "html"])
        is_text |= "." not in source.name
        return is_text and is_no_table(source, self._settings, self._step.deadline)

    def _input(self, file: File, arrival: Arrival) -> Input:
        return stored_input(file, arrival.email, self._step.deadline)

    def _header(self, source: Input) -> Header:
        key = source.file or f"body {source.email}"
        if key not in self._headers:
            self._headers[key] = header_of(
                source, self._settings, self._step.deadline, lambda: self.usual
            )
        return self._headers[key]
