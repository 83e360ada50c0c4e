"""What passes between SPARK and the process that runs a query, and the limits of both."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from common.errors import InvalidInput

LONGEST_QUERY = 20_000
PLACES = 12  # Of a quotient or an average.
MEMORY_MB = 512  # Beyond this, DuckDB works on disk.
PROCESS_MB = 1536  # For what DuckDB does not count, such as long texts.
DISK_MB = 4096
LARGEST_ROW_MB = 16
IDLE_SECONDS = 300

# It starts the names of SPARK's own columns and views, which no query can write.
HIDDEN = "\ue000"
ORIGIN, PLACE, LINE = (f"{HIDDEN}{name}" for name in ("origin", "place", "line"))
# A column of longer numbers is text. Queries are checked as if it had this type, which stands out.
LONG_NUMBER = "ENUM('over 38 digits')"


def written(source: int, column: int) -> str:
    """The name of a column of numbers as text, with the digits that they were written with."""
    return f"{HIDDEN}{source}_{column}"


class QueryError(InvalidInput):
    """`line` and `column` count from 1, and are 0 if the fault is in no one place."""

    line = column = 0


class Place(NamedTuple):
    line: int
    column: int

    @classmethod
    def after(cls, text: str) -> "Place":
        return cls(text.count("\n") + 1, len(text) - text.rfind("\n"))

    def __str__(self) -> str:
        return f"line {self.line}, column {self.column}"


def fault(message: str, *places: Place) -> QueryError:
    """With several places, it is at one of them."""
    where = " or ".join(map(str, places)).capitalize()
    error = QueryError(f"{where}: {message}" if where else message, field="query")
    error.line, error.column = places[0] if places else (0, 0)
    return error


class TableName(NamedTuple):
    vault: str  # Empty unless the query names one.
    name: str

    @property
    def is_input(self) -> bool:
        return not self.vault and self.name.lower() == "input"


@dataclass(frozen=True)
class Outline:
    """What a query needs. Each comes with the place where it is first named."""

    tables: Mapping[TableName, Place]
    parameters: Mapping[str, Place]
    words: frozenset[str]  # Each name that may be a column's, in lower case.
    reads_all: bool  # As `*` does.
    mixes_input: bool  # What one row of `input` gives can depend on the others.
    # If it plainly adds up all of `input`: those columns, and the ones that it groups by.
    totals: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()

    def names(self, column: str) -> bool:
        return column.lower() in self.words

    def needs(self, column: str) -> bool:
        return self.reads_all or self.names(column)


@dataclass(frozen=True)
class Relation:
    """The rows that a name in a query stands for."""

    sql: str
    columns: Mapping[str, str]  # The SQL type of each that `*` gives.
    further: Mapping[str, str]  # And of the others.
    written: Mapping[str, str] = field(default_factory=dict)  # By column, its text among those.


@dataclass(frozen=True)
class Limits:
    seconds: int
    rows: int
    megabytes: int
    wait_seconds: int = 5  # For its turn.


@dataclass(frozen=True)
class Request:
    text: str
    parameters: Mapping[str, str]
    relations: Mapping[TableName, Relation]
    files: Sequence[str]  # All that it may open.
    zone: str
    limits: Limits
    answer: Path  # Where the rows go, as packs.


@dataclass(frozen=True)
class Summary:
    columns: list[dict[str, str]]
    row_count: int
    truncated: bool
    # Each row stems from just one origin of the input. That and its line follow its cells.
    is_traced: bool
