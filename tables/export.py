from collections.abc import Iterator
from pathlib import Path

from core import audit
from core.errors import InvalidInput, listed
from records.models import DataObject
from tables.kinds import KINDS
from tables.records import Query, find_records
from tables.writer import WRITERS


def export(
    source: DataObject, form: str, query: Query | None = None, files: Path | None = None
) -> Iterator[bytes]:
    """The records as a file, piece by piece, and their files too if a folder is given.

    What is wrong with the request is raised at once, before the first piece.
    """
    if form not in WRITERS:
        raise InvalidInput(f"There is no format {form!r}. Use: {listed(WRITERS)}.", field="format")
    rows = KINDS[source.kind].describe(find_records(source, query or Query()), files)
    pieces = WRITERS[form]([*source.columns, *KINDS[source.kind].lineage], rows)
    audit.record(f"Exported records as {form.upper()}", source, private=source.vault.is_personal)
    return pieces
