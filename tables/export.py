from pathlib import Path
from typing import IO

from tables.kinds import KINDS
from tables.models import DataObject
from tables.writer import WRITERS


def export(source: DataObject, form: str, out: IO[bytes], files: Path | None = None) -> None:
    """Write the records that are not archived, and their files too if a folder is given."""
    columns = [column["name"] for column in source.columns]
    WRITERS[form](columns, KINDS[source.kind].records(source, files), out)
