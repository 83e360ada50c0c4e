"""What one step hands to the next: typed columns, and where each row came from."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, compress, groupby
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict, cast

from django.db.models import QuerySet, TextField, Value
from django.db.models.functions import Cast
from pydantic_core import from_json, to_json

from common.iterables import batched
from core import prepared
from core.inserting import insert
from files.outlines import PAGE
from formats.tables.cells import Cells, pack, rows_a_block, unpack
from workflows.models import StepRun, TableChunk

CHUNK_ROWS = 500
SHORTEST_PACKED = 5
CHUNKS_A_QUERY = 50
_ROWS_AS_TEXT = Cast("rows", TextField())


class Column(TypedDict):
    name: str
    type: Literal["text", "number", "date", "datetime", "boolean", "list"]
    # Text, except that some files' cells have been read already, as numbers or dates.
    mixed: NotRequired[bool]


class Source(NamedTuple):
    """Where a row was read. In a stored row, numbers are exact decimals and dates ISO, as text."""

    file: int | None  # None for an email's body, a server file or a query.
    name: str  # Of the file, or else of what it was read from.
    sheet: str
    line: int

    @property
    def sheet_in_words(self) -> str:
        """For the middle of a message."""
        if PAGE.fullmatch(self.sheet):
            return self.sheet.replace("Page", "page")
        return self.sheet and f"sheet {self.sheet}"


@dataclass(frozen=True, slots=True)
class Row:
    values: dict[str, Any]
    files: list[int] = field(default_factory=list)
    record: int | None = None  # The email that it is, or came from.
    source: Source | None = None
    lineage: "Lineage | None" = None  # If it was joined with other rows, or adds them up.

    @property
    def items(self) -> list["Row"]:
        """A row for each file or email that needs attention if this row fails."""
        parents = self.lineage.parents if self.lineage else ()
        return [*parents] if parents and not (self.record or self.all_files) else [self, *parents]

    @property
    def identity(self) -> tuple[int | None, tuple[int, ...]]:
        return self.record, tuple(self.files)

    @property
    def origin(self) -> tuple[int | None, int | None, str] | None:
        """The file, the email and the name of what it was read from, if it was read."""
        return (self.source.file, self.record, self.source.name) if self.source else None

    @property
    def all_files(self) -> list[int]:
        """With the one that it was read from."""
        return [*self.files, self.source.file] if self.source and self.source.file else self.files

    @property
    def is_email(self) -> bool:
        """A file's row names its email too, but does not stand for it."""
        return not self.source and self.values.keys().isdisjoint(["Name", "File ID"])

    @property
    def title(self) -> str:
        """What a person calls the file or email behind it."""
        if self.source:
            return self.source.name
        return str(next(filter(None, map(self.values.get, ("Name", "Subject", "subject"))), ""))


@dataclass(frozen=True)
class Lineage:
    """The further files and emails behind a row. Deleting any of them for good empties it."""

    # Those that the run is working on, each as a row without its cells.
    parents: tuple[Row, ...] = ()
    # The ids of the parents, and of what was only looked up.
    records: frozenset[int] = frozenset()
    files: frozenset[int] = frozenset()

    @classmethod
    def of(cls, rows: Iterable[Row] = (), looked_up: Iterable[Row] = ()) -> "Lineage":
        parents: dict[object, Row] = {}
        records: set[int] = set()
        files: set[int] = set()
        for some, are_parents in ((rows, True), (looked_up, False)):
            for lineage, alike in groupby(some, lambda row: row.lineage):
                own = [*(lineage.parents if lineage and are_parents else ())]
                records.update(lineage.records if lineage else ())
                files.update(lineage.files if lineage else ())
                for row in chain(own, alike):
                    records.update([row.record] if row.record else ())
                    files.update(row.all_files)
                    key = row.identity, row.origin
                    if are_parents and key not in parents and (row.record or row.all_files):
                        parents[key] = _without_cells(row)
        return cls(tuple(parents.values()), frozenset(records), frozenset(files))


def _without_cells(row: Row) -> Row:
    if row.source:
        return Row({}, row.files, row.record, Source(*row.source[:2], "", 0))
    return Row({"Subject" if row.is_email else "Name": row.title}, row.files, row.record)


def ids_in(rows: Sequence[Row]) -> tuple[set[int], set[int]]:
    """Of all the emails, and all the files, that they stem from."""
    records = {row.record for row in rows if row.record}
    files = {pk for row in rows for pk in row.all_files}
    for lineage, _ in groupby(row.lineage for row in rows if row.lineage):
        records |= lineage.records
        files |= lineage.files
    return records, files


@dataclass(frozen=True)
class Block:
    """Consecutive rows with the same columns, from one sheet of one file, a column at a time."""

    columns: dict[str, Cells]
    lines: Cells  # Of each row in its file. They count only if the origin has a source.
    # What the rows share: their files, email and lineage, and their source but for its line.
    origin: Row

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, part: slice) -> "Block":
        columns = {name: cells[part] for name, cells in self.columns.items()}
        return Block(columns, self.lines[part], self.origin)

    @cached_property
    def packed(self) -> bytes:
        return pack([self.lines, Cells(list(self.columns)), *self.columns.values()])

    def only(self, wanted: Sequence[object]) -> "Block":
        """The rows at whose place `wanted` is true."""
        if all(wanted):
            return self
        kept = [
            Cells([*compress(each.values, wanted)]) for each in (self.lines, *self.columns.values())
        ]
        return Block(dict(zip(self.columns, kept[1:], strict=True)), kept[0], self.origin)

    def __iter__(self) -> Iterator[Row]:
        columns = [each.values for each in (self.lines, *self.columns.values())]
        return (self._row(line, cells) for line, *cells in zip(*columns, strict=True))

    @property
    def first(self) -> Row:
        return self._row(self.lines.first, [each.first for each in self.columns.values()])

    def _row(self, line: int, cells: list[Any]) -> Row:
        origin, values = self.origin, dict(zip(self.columns, cells, strict=True))
        source = origin.source and Source(*origin.source[:3], line)
        return Row(values, origin.files, origin.record, source, origin.lineage)


def blocks_of(rows: Iterable[Row]) -> Iterator[Block]:
    def shared(row: Row) -> object:
        return list(row.values), row.files, row.record, row.source and row.source[:3], row.lineage

    for _, alike in groupby(rows, shared):
        first = next(alike)
        for some in batched(chain([first], alike), rows_a_block(len(first.values))):
            columns = {name: Cells([row.values[name] for row in some]) for name in first.values}
            lines = Cells([row.source.line if row.source else 0 for row in some])
            yield Block(columns, lines, first)


def in_batches(blocks: Iterable[Block], rows: int) -> Iterator[list[Block]]:
    """Each but the last has at least so many rows."""
    batch: list[Block] = []
    size = 0
    for block in blocks:
        batch.append(block)
        if (size := size + len(block)) >= rows:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _dumped(rows: Iterable[Row]) -> list[list[Any]]:
    """A lineage can be long, so it is written only where it changes."""
    stored: list[list[Any]] = []
    for lineage, alike in groupby(rows, lambda row: row.lineage):
        start = len(stored)
        stored += ([row.values, row.files, row.record, row.source] for row in alike)
        if lineage or start:
            ids = lineage and [sorted(lineage.records), sorted(lineage.files)]
            stored[start].append(lineage and [_dumped(lineage.parents), ids])
    return stored


def _loaded(stored: list[list[Any]]) -> list[Row]:
    rows, lineage = [], None
    for values, files, record, source, *changes in stored:
        for new in changes:
            lineage = new and Lineage(tuple(_loaded(new[0])), *map(frozenset, new[1]))
        rows.append(Row(values, files, record, Source._make(source) if source else None, lineage))
    return rows


def _as_stored(chunks: QuerySet[TableChunk]) -> QuerySet[TableChunk, tuple[int, str, Any]]:
    return chunks.values_list("start", _ROWS_AS_TEXT, "packed")


def _holding(step: int, place: int) -> QuerySet[TableChunk, tuple[int, str, Any]]:
    return _as_stored(TableChunk.objects.filter(step=step, start__lte=place).order_by("-start"))


def _chunks_of(step: int) -> QuerySet[TableChunk, int]:
    return TableChunk.objects.filter(step=step).order_by("start").values_list("pk", flat=True)


def _firsts_of(ids: Sequence[int]) -> QuerySet[TableChunk, tuple[int, bool, str]]:
    chunks = TableChunk.objects.filter(pk__in=ids).order_by("start")
    return chunks.values_list("start", "one_origin", _ROWS_AS_TEXT)


def _unpacked(text: str, packed: Any) -> Block | list[Row]:
    rows = _loaded(from_json(text))
    if packed is None:
        return rows
    lines, names, *columns = unpack(bytes(packed))
    return Block(dict(zip(names.values, columns, strict=True)), lines, rows[0])


def origins_in(chunk: int) -> list[Row]:
    """Its rows, or the first of a block."""
    texts = TableChunk.objects.filter(pk=chunk).values_list(_ROWS_AS_TEXT, flat=True)
    return [row for text in texts for row in _loaded(from_json(text))]


def empty_chunk(chunk: int, goes: Callable[[Row], bool], left: Callable[[Row], Row]) -> None:
    """A row is emptied in its place, since steps and the delivery log know rows by their number.

    `left` gives what may still be known of where it came from.
    """

    def emptied(row: Row) -> Row:
        return replace(left(row), values=dict.fromkeys(row.values))

    stored = TableChunk.objects.filter(pk=chunk)
    list(stored.select_for_update(no_key=True).values("pk"))
    for _, text, packed in _as_stored(stored):
        rows = _unpacked(text, packed)
        if not isinstance(rows, Block):
            stored.update(**_fields([emptied(row) if goes(row) else row for row in rows]))
        elif goes(rows.origin):
            nothing = Cells.repeated(None, len(rows))
            cells = dict.fromkeys(rows.columns, nothing)
            stored.update(**_fields(Block(cells, rows.lines, emptied(rows.origin))))


def _fields(stored: Block | Sequence[Row]) -> dict[str, Any]:
    if isinstance(stored, Block):
        rows, packed = [stored.first], stored.packed
    else:
        rows, packed = list(stored), None
    # Pydantic reads and writes JSON several times as fast as the field would.
    text = to_json(_dumped(rows))
    records, files = ids_in(rows)
    return {
        "rows": Value(text.decode()),
        "packed": packed,
        "one_origin": len(list(groupby((row.origin, row.lineage) for row in rows))) == 1,
        "least_record": min(records, default=None),
        "most_record": max(records, default=None),
        "least_file": min(files, default=None),
        "most_file": max(files, default=None),
    }


class Table:
    """What one step hands to the next. It lives in the database, and is read a chunk at a time."""

    def __init__(self, step: StepRun | None = None, made_by: tuple[str, ...] = ()) -> None:
        self.source = (step.passes_on or step) if step else StepRun()
        self.carries = step.carries if step else ""
        self.made_by = made_by  # The paths of the steps that it has been through.

    @property
    def columns(self) -> list[Column]:
        return self.source.columns

    @property
    def names(self) -> list[str]:
        return [column["name"] for column in self.columns]

    def __len__(self) -> int:
        return self.source.row_count

    def __iter__(self) -> Iterator[Row]:
        return chain.from_iterable(self.chunks(range(len(self))))

    def __getitem__(self, part: slice) -> list[Row]:
        """Consecutive rows, without reading the chunks before them."""
        start, stop, _ = part.indices(len(self))
        return list(chain.from_iterable(self.chunks(range(start, stop))))

    def chunks(self, *spans: range) -> Iterator[Block | list[Row]]:
        """The rows in these places, as they are stored together."""
        held: Block | list[Row]
        first, held = 0, []
        for span in spans:
            start = span.start
            while start < span.stop:
                if not first <= start < first + len(held):
                    found = prepared.first(_holding, self.source.pk, start)
                    first, held = (found[0], _unpacked(*found[1:])) if found else (start, [])
                is_whole = start == first and first + len(held) <= span.stop
                stored = held if is_whole else held[start - first : span.stop - first]
                if not len(stored):
                    raise LookupError(f"Row {start + 1} of {self.source} is gone.")
                yield stored
                start += len(stored)

    def blocks(self, *spans: range) -> Iterator[Block]:
        """For a step that works a column at a time, which is many times as fast."""
        found = self.chunks(*spans or [range(len(self))])
        for are_blocks, alike in groupby(found, lambda stored: isinstance(stored, Block)):
            some = cast("Iterator[Any]", alike)
            yield from some if are_blocks else blocks_of(chain.from_iterable(some))

    def first_rows(self) -> Iterator[tuple[int, Row]]:
        """With their places, at least the rows that have another origin than the one before."""
        chunks = prepared.fetch(_chunks_of, self.source.pk) if len(self) else []
        for some in batched(chunks, CHUNKS_A_QUERY):
            for start, one_origin, text in prepared.fetch(_firsts_of, some):
                stored = from_json(text)
                yield from enumerate(_loaded(stored[:1] if one_origin else stored), start)

    def declare(self, columns: list[Column]) -> None:
        self.source.columns = columns
        prepared.save(self.source, "columns")

    def append(self, rows: Iterable[Row]) -> None:
        """Call it in the step's transaction, so that rows commit with the work they tell of."""
        self._append(batched(rows, CHUNK_ROWS))

    def append_blocks(self, blocks: Iterable[Block]) -> None:
        """Like `append`. Short ones, as of a row for each email, are stored together."""
        for is_short, alike in groupby(blocks, lambda block: len(block) < SHORTEST_PACKED):
            some = list(alike)
            self._append(batched(chain.from_iterable(some), CHUNK_ROWS) if is_short else some)

    def _append(self, pieces: Iterable[Block | Sequence[Row]]) -> None:
        before = len(self)
        for piece in pieces:
            insert([TableChunk(step=self.source, start=len(self), **_fields(piece))])
            self.source.row_count += len(piece)
        if len(self) > before:
            prepared.save(self.source, "row_count")

    def clear(self) -> None:
        if len(self):
            self.source.chunks.all().delete()
            self.source.row_count = 0
            prepared.save(self.source, "row_count")
