"""Runs in the reader's own process, so it imports no model."""

import io
from collections.abc import Iterator
from itertools import islice
from typing import Any

from files.formats.tables import ReadOptions, read_table


def first_rows(data: bytes, name: str, options: ReadOptions, count: int) -> Iterator[Any]:
    """The file's columns, and then each of its first rows."""
    reading = read_table(io.BytesIO(data), name, options)
    yield reading.columns
    yield from islice(reading.rows(), count)
