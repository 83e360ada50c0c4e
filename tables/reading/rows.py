"""What has been read from a file, as the rows of a step's output."""

from collections.abc import Iterator, Sequence

from core.iterables import batched
from files.formats.tables import Reading
from workflows.engine.step import Step
from workflows.table import CHUNK_ROWS, Row, Source


def output_rows(step: Step, reading: Reading, names: Sequence[str], origin: Row) -> set[str]:
    """Each row leads back to what `origin` does. Gives the columns that were wholly empty."""
    empty = set(names)
    for rows in batched(_rows(reading, names, origin), CHUNK_ROWS * 10):
        step.deadline.check()
        empty = {name for name in empty if all(row.values[name] is None for row in rows)}
        with step.transaction():
            step.output.append(rows)
    return empty


def _rows(reading: Reading, names: Sequence[str], origin: Row) -> Iterator[Row]:
    assert origin.source
    file, title = origin.source.file, origin.source.name
    for sheet, line, cells in reading.rows():
        values = dict(zip(names, cells, strict=True))
        yield Row(values, origin.files, origin.record, Source(file, title, sheet, line))
