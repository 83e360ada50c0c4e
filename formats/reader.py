"""Read a table from a file: bytes, then cells in their places, their layout, and typed columns."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import date
from functools import cache, cached_property
from itertools import chain, compress, groupby, islice, repeat, takewhile
from typing import IO, Any

from common.deadline import Deadline
from common.errors import InvalidInput
from common.text import folded, has_extension
from formats.detection import (
    ENCRYPTED,
    TABLE_EXTENSIONS,
    is_table_content,
    open_source,
    other_kind,
)
from formats.tables.block import Rows
from formats.tables.cells import Cells
from formats.tables.choice import Usual, choose
from formats.tables.found_table import MOST_NOTES, FoundTable, Heading
from formats.tables.grid import Grid, NotATable, Sheet, Source
from formats.tables.header import filled
from formats.tables.layout import TOP_ROWS, Layout, unique
from formats.tables.options import ReadOptions
from formats.tables.prose import is_note
from formats.tables.scales import scale_in
from formats.tables.typed_rows import SheetBlock, TypedRows
from formats.tables.values import STORED

_WORKBOOKS = ["xlsx", "xlsm", "xlsb", "xls", "ods"]
_TEXTS = ["csv", "tsv", "tab", "psv", "json", "jsonl", "ndjson", "xml", "html", "htm"]
_WORKBOOK_SIGNS = (b"xl/workbook", b"xl/worksheets", b"xl/_rels", b"opendocument.spreadsheet")


def is_table(name: str, head_bytes: bytes) -> bool:
    """Whether a file is worth reading as a table, by its name and its first few kilobytes."""
    if has_extension(name, [*_WORKBOOKS, *_TEXTS, *TABLE_EXTENSIONS]):
        return True
    if head_bytes.startswith(b"PK"):
        signed = any(sign in head_bytes for sign in _WORKBOOK_SIGNS)
        return signed and not has_extension(name, ["zip"])
    if "." in name and not has_extension(name, ["txt", "dat"]):
        return False
    if is_table_content(head_bytes):
        return True
    lines = [line for line in head_bytes.splitlines() if line.strip(b" \0")][:20]
    whole = lines[-6:-1] if len(lines) > 2 else lines
    counts = [{line.count(separator) for line in whole} for separator in b",;\t|"]
    return len(whole) > 1 and any(len(each) == 1 and 0 not in each for each in counts)


def is_document(name: str, head_bytes: bytes) -> bool:
    """A PDF, a Word file or a scan. It may hold a table, but most that come by mail do not."""
    return has_extension(name, ["docx", "docm"]) or other_kind(head_bytes) not in ("", ENCRYPTED)


SECTION = "Section"
ROWS_SURVEYED = 2000
MOST_DETAILS = 50
LONGEST_TITLE = 150


class Survey:
    """One pass through a file, which finds its tables and types those that are likely meant."""

    def __init__(self, source: Source, options: ReadOptions, deadline: Deadline) -> None:
        self.source, self.options, self.deadline = source, options, deadline
        is_set = options.header_row or options.headers or options.separator
        if source.may_be_prose and not is_set:
            _refuse_prose(source.sheets[0])
        self.layouts = [Layout(s, options, deadline, source.comma_separated) for s in source.sheets]

    def rows(self) -> Iterator[tuple[tuple[int, int], Rows]]:
        """Each stretch with the place of its table, which is the same in every pass."""
        for number, layout in enumerate(self.layouts):
            places = cache(lambda table, layout=layout: layout.tables.index(table))
            yield from (((number, places(rows.table)), rows) for rows in layout.rows())

    @property
    def places(self) -> dict[FoundTable, tuple[int, int]]:
        found = {
            table: (number, nth)
            for number, layout in enumerate(self.layouts)
            for nth, table in enumerate(layout.tables)
            if table.names or layout.sheet.keys == []
        }
        if not found and any(layout.outside for layout in self.layouts):
            raise NotATable("No table was found in the file. Extract Fields reads single values.")
        if not found:
            raise NotATable("The file is empty. Ask its sender for it again.")
        return found


class Reading:
    """Whatever is wrong with the file is raised on making this, before any row is given."""

    def __init__(
        self, source: Source, options: ReadOptions, deadline: Deadline, usual: Usual = list
    ) -> None:
        survey = Survey(source, options, deadline)
        firsts = {(number, 0) for number in range(len(source.sheets)) if not options.table}
        self._type(survey, firsts)
        places = survey.places
        choice = choose(list(places), options, usual)
        for table in choice.tables:
            if table.fault:
                raise table.fault
        self._section = choice.section
        if (wanted := {places[each] for each in choice.tables}) != firsts & {*places.values()}:
            self._type(Survey(source, options, deadline), wanted)
        self._rows.declare([name for table in choice.tables for name in table.names])
        given = [name for table in choice.tables for name in table.given_names]
        self._rows.finish(given, source.comma_separated)
        self._tables = dict(
            zip((places[each] for each in choice.tables), choice.tables, strict=True)
        )
        self._layouts, self._chosen = survey.layouts, choice.tables
        self.columns = self._rows.columns
        self._has_sections = any(table.has_sections for table in choice.tables)
        if self._has_sections:
            name = unique([*(each["name"] for each in self.columns), SECTION])[-1]
            self.columns.append({"name": name, "type": "text"})
        own = (note for table in choice.tables for note in table.notes)
        notes = [*source.notes, *choice.notes, *self._rows.notes, *own]
        more = len(notes) - MOST_NOTES
        self.notes = notes[:MOST_NOTES] + ([f"And {more} more like these."] if more > 0 else [])

    def _type(self, survey: Survey, wanted: Collection[tuple[int, int]]) -> None:
        self._rows = TypedRows(survey.options, survey.deadline)
        self.by_ocr = False  # Whether any of the rows is from a scan.
        self._places: dict[str, tuple[int, int]] = {}
        # The stretches of lines that hold the rows, in order.
        self.lines_by_sheet: dict[str, list[range]] = {}
        for place, (table, lines, columns) in survey.rows():
            for label, part in _by_page(table.sheet, lines) if place in wanted else ():
                self._places[label] = place
                self.by_ocr |= bool(table.sheet.spot and table.sheet.spot(lines[part][0]).by_ocr)
                stretch = range(lines[part][0], lines[part][-1] + 1)
                self.lines_by_sheet.setdefault(table.sheet.name, []).append(stretch)
                own = columns if part == slice(None) else {n: c[part] for n, c in columns.items()}
                self._rows.add(table.sheet, label, lines[part], own)

    @cached_property
    def is_confirmed(self) -> bool:
        """Whether stated totals, or running or closing balances, bear out all of the rows."""
        return all(
            table.is_confirmed(line.cells for line in self._layouts[number].outside)
            for (number, _), table in self._tables.items()
        )

    @property
    def scale(self) -> str:
        """What the titles and units above the rows say that figures are in, such as thousands."""
        found = set()
        for (number, _), table in self._tables.items():
            layout, top = self._layouts[number], table.blocks[0].first
            ends = (block.last for each in layout.tables for block in each.blocks)
            start = max((end for end in ends if end < top), default=0)
            above = (line for line in layout.outside if start < line.number <= top + 1)
            titles = (" ".join(filled(line.cells)) for line in above)
            found |= {scale_in(title) for title in titles if len(title) <= LONGEST_TITLE}
        return " and ".join(sorted(found - {""}))

    @property
    def signs(self) -> dict[str, str]:
        return self._rows.signs

    def refuse_year_first(self, arrival: Callable[[], date | None]) -> None:
        self._rows.refuse_year_first(arrival)

    def blocks(self) -> Iterator[SheetBlock]:
        done: dict[FoundTable, int] = defaultdict(int)
        for block in self._rows.blocks():
            table = self._tables[self._places[block.sheet]]
            if not self._has_sections:
                yield block
                continue
            own = range(done[table], done[table] + len(block.lines))
            headings, is_titled = table.headings_of(own), len(table.titles) > 1
            done[table] = own.stop
            paths = [[each.title] * is_titled + [*each.sections] for each in headings]
            columns = [*block.columns, Cells([" / ".join(filter(None, p)) or None for p in paths])]
            kept = [self._is_in_section(each) for each in headings]
            if any(kept):
                columns = [Cells([*compress(each.values, kept)]) for each in columns]
                yield SheetBlock(block.sheet, [*compress(block.lines, kept)], columns)

    def sheet_of(self, block: SheetBlock) -> str:
        return self._tables[self._places[block.sheet]].sheet.name

    def around(self, sheet: str) -> list[tuple[int, list[str]]]:
        (layout,) = (each for each in self._layouts if each.sheet.name == sheet)
        return _around(layout, self._chosen)

    def _is_in_section(self, heading: Heading) -> bool:
        wanted, texts = self._section, [heading.title, *heading.sections]
        return not wanted or any(f" {wanted} " in f" {folded(t).removesuffix(':')} " for t in texts)

    def rows(self) -> Iterator[tuple[str, int, list[Any]]]:
        """Each row's sheet, number and values."""
        for sheet, lines, columns in self.blocks():
            rows = map(list, zip(*(each.values for each in columns), strict=True))
            yield from zip(repeat(sheet), lines, rows)


def _around(layout: Layout, read: Collection[FoundTable]) -> list[tuple[int, list[str]]]:
    """Titles, labels and remarks, and the short tables that are not read, such as of details."""
    lines = {line.number: line.cells for line in layout.outside}
    short = (t for t in layout.tables if t not in read and t.row_count <= MOST_DETAILS)
    if blocks := [block for table in short for block in table.blocks]:
        end = max(block.last for block in blocks)
        rows = chain.from_iterable(layout.sheet.batches())
        for line, row in takewhile(lambda each: each[0] <= end, rows):
            for first, last, strip, _ in blocks:
                if first <= line <= last:
                    lines[line] = [*lines.get(line, ()), *row[strip]]
    return sorted(lines.items())


def around_the_tables(
    file: IO[bytes], name: str, options: ReadOptions, deadline: Deadline
) -> list[tuple[int, list[str]]]:
    """On every sheet."""
    file.seek(0)
    every = ReadOptions(sheet="all", encoding=options.encoding, separator=options.separator)
    found: list[tuple[int, list[str]]] = []
    for sheet in open_source(file, name, every, deadline).sheets:
        layout, above = Layout(sheet, every, deadline), found[-1][0] + 10 if found else 0
        try:
            for rows in layout.rows():
                if rows.table.row_count > ROWS_SURVEYED:
                    break
        except InvalidInput as error:
            if error.field != "header_row":
                raise
            # With no line of names, as on a cover that has one label, it is all labels and values.
            top = islice(chain.from_iterable(sheet.batches()), TOP_ROWS)
            found += [(above + line, list(cells)) for line, cells in top]
            continue
        # A cover of labels and values looks like a table of two columns.
        grids = [table for table in layout.tables if len(filled(table.given_names)) > 2]
        found += [(above + line, cells) for line, cells in _around(layout, grids)]
    return found


def _by_page(sheet: Sheet, lines: Sequence[int]) -> Iterator[tuple[str, slice]]:
    """What rows give as their sheet: in a document, their page."""
    if not (spot := sheet.spot):
        yield sheet.name, slice(None)
        return
    start = 0
    for (page, by_ocr), alike in groupby(map(spot, lines), lambda each: (each.page, each.by_ocr)):
        part = slice(start, start := start + len(list(alike)))
        yield f"Page {page}" + " (OCR)" * by_ocr, part


def opened(file: IO[bytes], name: str, options: ReadOptions, deadline: Deadline) -> Source:
    """A table that is named may be on any sheet."""
    wide = (
        options.model_copy(update={"sheet": "all"})
        if options.table and not options.sheet
        else options
    )
    return open_source(file, name, wide, deadline)


def read_table(
    file: IO[bytes],
    name: str,
    options: ReadOptions | None = None,
    deadline: Deadline | None = None,
) -> Reading:
    options, deadline = options or ReadOptions(), deadline or Deadline()
    return Reading(opened(file, name, options, deadline), options, deadline)


def require_table(file: IO[bytes], name: str, options: ReadOptions, deadline: Deadline) -> None:
    """Raises NotATable as reading it would, but stops at the first rows and types none."""
    survey = Survey(opened(file, name, options, deadline), options, deadline)
    if not next(survey.rows(), None):
        _ = survey.places


def column_names(
    file: IO[bytes], name: str, options: ReadOptions, deadline: Deadline, usual: Usual = list
) -> list[str]:
    """Without minding faults in the rows, or going far into a long file."""
    survey = Survey(opened(file, name, options, deadline), options, deadline)
    # Typing adds a column for the currency codes beside amounts.
    typed: dict[FoundTable, TypedRows] = defaultdict(lambda: TypedRows(options, deadline))
    for layout in survey.layouts:
        for table, lines, columns in layout.rows():
            if table.row_count - len(lines) < ROWS_SURVEYED:
                typed[table].add(table.sheet, "", lines, columns)
            elif not options.table:
                break
    tables = choose(list(survey.places), options, usual).tables
    names = [name for t in tables for name in [*t.names, *(c["name"] for c in typed[t].columns)]]
    return [*dict.fromkeys(names), *[SECTION] * any(table.has_sections for table in tables)]


def grids_in(file: IO[bytes], name: str, options: ReadOptions, deadline: Deadline) -> list[Grid]:
    source = open_source(
        file, name, options.model_copy(update={"sheet": options.sheet or "all"}), deadline
    )
    if source.grids:
        return list(source.grids())
    survey = Survey(source, options, deadline)
    for _ in survey.rows():
        pass
    return [grid for table in survey.places for grid in _grids_of(table)]


def _grids_of(table: FoundTable) -> Iterator[Grid]:
    sheet = table.sheet
    rows = [(line, row) for batch in sheet.batches() for line, row in batch if filled(row)]
    for first, last, strip, title in table.blocks:
        own = {
            line: row[strip] for line, row in rows if first <= line <= last and filled(row[strip])
        }
        cells = [[cell.removeprefix(STORED).strip() for cell in row] for row in own.values()]
        cells = [list(sheet.keys), *cells] if sheet.keys else cells
        width, places = max(map(len, cells), default=0), {line: at for at, line in enumerate(own)}
        merged = [
            (places[top], left, places.get(bottom, places[top]), right)
            for line in own
            for top, left, bottom, right in sheet.spans_from(line)
            if right < width
        ]
        if cells:
            yield Grid(
                title or sheet.name,
                None,
                [[*r, *[""] * (width - len(r))] for r in cells],
                merged,
            )


def _refuse_prose(sheet: Sheet) -> None:
    if is_note([row for batch in islice(sheet.batches(), 1) for row in batch.rows]):
        raise NotATable("The file is a note, not a table. If it is a table, set Header row.")


def cells_as_they_stand(source: Source, deadline: Deadline) -> Iterator[list[str]]:
    """Every row, the headings too, for a caller that has no settings to settle a doubt with."""
    for sheet in source.sheets:
        if sheet.keys:
            yield list(sheet.keys)
        for batch in sheet.batches():
            deadline.check()
            yield from ([cell.removeprefix(STORED) for cell in row] for row in batch.rows)
