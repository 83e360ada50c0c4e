"""Reads several files into one table, without those that do not go with the rest."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from common.deadline import OutOfTime
from common.errors import RetryableError, SparkError, listed
from common.text import counted, header_key
from formats.fields.columns import FieldReading, TableOptions
from formats.reader import Reading
from formats.tables.cells import Cells
from formats.tables.choice import Usual
from tables.loading.fit import family, is_unlike, stray_cell
from tables.loading.siblings import Content, Twins, content_of
from tables.loading.units import Stated, report_units
from tables.reading.email_rows import parts_of
from tables.reading.inputs import Input
from tables.reading.layouts import Layout, layout_of, prevailing, prevailing_type
from tables.reading.scans import report_scans
from workflows.engine.step import Step
from workflows.handling import effects
from workflows.table import Block, Column, Row, Table


class SharedColumns:
    """Headers match regardless of case, spacing and order. The first file spells them."""

    def __init__(self) -> None:
        self._columns: dict[str, Column] = {}
        self._filled: set[str] = set()

    @property
    def columns(self) -> list[Column]:
        return list(self._columns.values())

    def names_for(self, columns: Sequence[Column]) -> list[str]:
        own = [column["name"] for column in columns]
        known = {header_key(name): name for name in self._columns}
        names = [
            name if name in self._columns else known.get(header_key(name), name) for name in own
        ]
        return names if len(set(names)) == len(names) else own

    def add(self, names: Sequence[str], columns: Sequence[Column], empty: set[str]) -> list[str]:
        """Gives those that have become text. A column with no values says nothing of its type."""
        changed = []
        for name, column in zip(names, columns, strict=True):
            if name not in self._filled:
                self._columns[name] = {"name": name, "type": column["type"]}
            elif name not in empty and column["type"] != (known := self._columns[name]["type"]):
                if {known, column["type"]} == {"date", "datetime"}:
                    self._columns[name] = {"name": name, "type": "datetime"}
                else:
                    self._columns[name] = {"name": name, "type": "text", "mixed": True}
                    changed.append(name)
        self._filled |= set(names) - empty
        return changed


def output_rows(step: Step, reading: Reading, names: Sequence[str], origin: Row) -> set[str]:
    """Each row leads back to what `origin` does. Gives the columns that were wholly empty."""
    assert origin.source
    source, empty = origin.source, set(names)

    def blocks() -> Iterator[Block]:
        for sheet, lines, cells in reading.blocks():
            columns = dict(zip(names, cells, strict=True))
            empty.difference_update([name for name in empty if not columns[name].is_blank])
            yield Block(columns, Cells(lines), replace(origin, source=source._replace(sheet=sheet)))

    step.put_out(blocks())
    return empty


COMBINE = "If its layout has really changed, set the step to combine columns, and Retry."
_NOTICE = re.compile(
    r"(error|exception|failure)\b\W*(\d|$)|.*\b(failed|not found|unavailable|denied|timed out)\W*$"
    r"|error:|no (data|records|rows|results)\b",
    re.IGNORECASE,
)


@dataclass(eq=False)
class Read:
    """A file whose rows are in the step's output."""

    source: Input
    output: Table
    span: range
    columns: list[Column]
    empty: set[str]
    notes: list[str]
    is_confirmed_scan: bool | None  # None if it is no scan.
    units: Stated

    def __iter__(self) -> Iterator[Row]:
        return (row for rows in self.output.chunks(self.span) for row in rows)

    @cached_property
    def layout(self) -> Layout:
        return layout_of(self.columns)

    @cached_property
    def content(self) -> Content:
        return content_of(row.values for row in self)


class Batch:
    def __init__(self, step: Step, options: TableOptions, usual: Usual) -> None:
        self._step, self._options, self._usual = step, options, usual
        self._shared = SharedColumns()
        self.reads: list[Read] = []
        self._twins = Twins[Read]()  # Of the last email.

    def read(self, inputs: Sequence[Input]) -> None:
        step = self._step
        for done, each in enumerate(inputs, 1):
            before = len(step.output)
            try:
                self._add(self._read(each))
            except (OutOfTime, RetryableError):
                raise
            except SparkError as error:
                step.take_back(before)
                step.set_aside(each.as_row, f"{each.title}: {error}")
            step.progress(done, len(inputs))

    def _read(self, source: Input) -> Read:
        step, before = self._step, len(self._step.output)
        with source.open() as stream:
            options, email = source.options(self._options), partial(parts_of, source.email)
            reading = FieldReading(stream, source.name, options, step.deadline, self._usual, email)
            reading.refuse_year_first(source.day_of_arrival)
            names = self._shared.names_for(reading.columns)
            empty = output_rows(step, reading, names, source.as_row)
        columns = [each | {"name": name} for name, each in zip(names, reading.columns, strict=True)]
        span = range(before, len(step.output))
        confirmed = reading.is_confirmed if reading.by_ocr else None
        units = Stated(reading.scale, reading.signs)
        return Read(source, step.output, span, columns, empty, reading.notes, confirmed, units)

    def _add(self, read: Read) -> None:
        email = read.source.email
        if not self.reads or self.reads[-1].source.email != email:
            self._twins = Twins()
        for other in self._twins.of(read.source, len(read.span)) if email else ():
            if read.content == other.content:
                self._step.take_back(read.span.start)
                self._step.log(f"{read.source.title} has the same rows as {other.source.title}.")
                return
        self.reads.append(read)
        self._twins.add(read.source, len(read.span), read)
        if read.span:  # A nil return adds no column.
            self._shared.add([each["name"] for each in read.columns], read.columns, read.empty)

    @property
    def _filled(self) -> list[Read]:
        return [read for read in self.reads if read.span]

    def set_aside_notices(self, usual: Callable[[], list[Layout]]) -> None:
        """A line with no rows under it is a nil return only if it is the report's header."""
        bare = [read for read in self.reads if read.layout and not read.span]
        known = usual() if bare else []
        or_else = f" {COMBINE}" if known else ""
        for read in bare:
            names = [each["name"] for each in read.columns]
            if known:
                layouts = [*known, *(each.layout for each in self._filled)]
                is_header = not all(is_unlike(read.layout, each) for each in layouts)
            else:
                is_words = len(names) == 1 and len(names[0].split()) > 2
                is_header = not (is_words or _NOTICE.match(names[0]))
            if not is_header:
                self.reads.remove(read)
                self._step.set_aside(
                    read.source.as_row,
                    f"{read.source.title}: It has no rows, and {', '.join(names)[:200]!r} is not "
                    f"the report's header. Ask the sender for the report.{or_else}",
                )

    def set_aside_odd(self, usual: Callable[[], list[Layout]], beside: list[Layout]) -> None:
        """`beside` has the layouts of files of the same emails that were read in another run."""
        layouts = [*beside, *(read.layout for read in self._filled)]
        if all(layout == layouts[0] for layout in layouts):
            return
        known = [*beside, *usual()]
        odd = self._other_columns(prevailing(layouts, known))
        odd |= self._other_types([read for read in self._filled if read not in odd], known, beside)
        if not odd:
            return
        for read, reason in odd.items():
            self._step.set_aside(read.source.as_row, f"{read.source.title}: {reason}")
        # Reading again is rare, and cheaper than going through every batch twice.
        rest = [read.source for read in self.reads if read not in odd]
        self._step.take_back(0)
        self._shared, self.reads = SharedColumns(), []
        self.read(rest)

    def _other_columns(self, keys: set[str] | None) -> dict[Read, str]:
        if keys is None:
            return dict.fromkeys(
                self._filled,
                "The files have different columns, and nothing tells which are the right ones. "
                "Set Attachment name, or Retry the right file by itself.",
            )
        return {
            read: f"Beside the other files, it {self._difference(read, keys)}. {COMBINE}"
            for read in self._filled
            if set(read.layout) != keys
        }

    def _difference(self, read: Read, keys: set[str]) -> str:
        spelt = {header_key(each["name"]): each["name"] for each in self._shared.columns}
        ways = {"lacks": keys - set(read.layout), "adds": set(read.layout) - keys}
        return " and ".join(
            f"{verb} {listed(spelt.get(key, key) for key in found)}"
            for verb, found in ways.items()
            if found
        )

    def _other_types(
        self, reads: list[Read], known: list[Layout], beside: list[Layout]
    ) -> dict[Read, str]:
        odd: dict[Read, str] = {}
        for name in (each["name"] for each in self._shared.columns):
            key = header_key(name)
            types = {
                read: family(read.layout[key])
                for read in reads
                if key in read.layout and name not in read.empty
            }
            earlier = (family(layout[key]) for layout in beside if key in layout)
            if not types or len({*types.values(), *earlier}) < 2:
                continue
            wanted = family(prevailing_type(key, list(types.values()), known))
            for read, type in types.items() if wanted in ("number", "date") else ():
                if type == "text" and (cell := stray_cell(read, name, wanted)):
                    odd.setdefault(read, f"{cell} Correct the file. {COMBINE}")
        return odd

    def finish(self) -> None:
        """Declares the columns, and logs what was read."""
        step, shared = self._step, SharedColumns()
        for read in self._filled or self.reads[:1]:
            keys = set(layout_of(shared.columns))
            if keys and (difference := self._difference(read, keys)):
                step.warn(f"{read.source.title}: Beside the files before it, it {difference}.")
            for name in shared.add([c["name"] for c in read.columns], read.columns, read.empty):
                step.warn(
                    f"{read.source.title}: {name} has another type in earlier files, so it is text."
                )
        with step.transaction():
            step.output.declare(shared.columns)
            report_units(step, {(e.source.file, e.source.email): e.units for e in self._filled})
            if nil := [
                read.source.file for read in self.reads if read.source.file and not read.span
            ]:
                effects.record(step, {f"file {pk}": effects.NIL_RETURN for pk in nil})
        scans = {read.source.file: read.is_confirmed_scan for read in self.reads}
        report_scans(step, {pk: each for pk, each in scans.items() if pk and each is not None})
        lines = []
        for read in self.reads:
            lines.append(f"Read {counted(len(read.span), 'row')} from {read.source.title}.")
            lines += [f"{read.source.title}: {note}" for note in read.notes]
        step.log_all(lines)
