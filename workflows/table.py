from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypedDict

from core.iterables import batched
from workflows.models import StepRun, TableChunk

CHUNK_ROWS = 500


class Column(TypedDict):
    name: str
    type: Literal["text", "number", "date", "datetime", "boolean", "list"]


class Source(NamedTuple):
    """Where a row was read. In a stored row, numbers are exact decimals and dates ISO, as text."""

    file: int | None  # None for an email's body, a server file or a query.
    name: str  # Of the file, or else of what it was read from.
    sheet: str
    line: int


@dataclass(frozen=True)
class Row:
    values: dict[str, Any]
    files: list[int] = field(default_factory=list)
    record: int | None = None  # The email that it is, or came from.
    source: Source | None = None

    @property
    def identity(self) -> tuple[int | None, tuple[int, ...]]:
        return self.record, tuple(self.files)

    @property
    def title(self) -> str:
        """What a person calls the file or email behind it."""
        if self.source:
            return self.source.name
        return str(next(filter(None, map(self.values.get, ("Name", "Subject", "subject"))), ""))


def _loaded(stored: list[Any]) -> Row:
    values, files, record, source = stored
    return Row(values, files, record, Source(*source) if source else None)


class Table:
    """What one step hands to the next. It lives in the database, and is read a chunk at a time."""

    def __init__(self, step: StepRun | None = None) -> None:
        self.source = (step.passes_on or step) if step else StepRun()

    @property
    def columns(self) -> list[Column]:
        return self.source.columns

    @property
    def names(self) -> list[str]:
        return [column["name"] for column in self.columns]

    def __len__(self) -> int:
        return self.source.row_count

    def __iter__(self) -> Iterator[Row]:
        start = 0
        while start < len(self):
            rows = self.source.chunks.get(start=start).rows
            yield from map(_loaded, rows)
            start += len(rows)

    def __getitem__(self, part: slice) -> list[Row]:
        """Consecutive rows, without reading the chunks before them."""
        start, stop, _ = part.indices(len(self))
        if start >= stop:
            return []
        chunks = self.source.chunks.filter(start__gt=start - CHUNK_ROWS, start__lt=stop)
        return [
            _loaded(row)
            for chunk in chunks.order_by("start")
            for row in chunk.rows[max(0, start - chunk.start) : stop - chunk.start]
        ]

    def declare(self, columns: list[Column]) -> None:
        self.source.columns = columns
        self.source.save(update_fields=["columns"])

    def append(self, rows: Iterable[Row]) -> None:
        """Call it in the step's transaction, so that rows commit with the work they tell of."""
        for batch in batched(rows, CHUNK_ROWS):
            stored = [[row.values, row.files, row.record, row.source] for row in batch]
            TableChunk.objects.create(step=self.source, start=len(self), rows=stored)
            self.source.row_count += len(batch)
            self.source.save(update_fields=["row_count"])

    def clear(self) -> None:
        if len(self):
            self.source.chunks.all().delete()
            self.source.row_count = 0
            self.source.save(update_fields=["row_count"])
