"""Each row of an upsert must have a key of its own."""

from collections.abc import Sequence

from tables.loading.fit import BadFile
from tables.loading.modes import Part, place_of
from tables.loading.siblings import keys_in
from tables.storage.columns import Layout
from tables.storage.segments import IS_SHOWN, Segment
from tables.storage.session import Session

FEW_ROWS = 1000


def are_plainly_sound(part: Part, key: Sequence[str]) -> bool:
    """So that a short file needs no DuckDB. In any doubt, `require_keys` decides."""
    if len(part) > FEW_ROWS:
        return False
    keys = set(keys_in((row.values for row in part), key))
    return len(keys) == len(part) and ("",) * len(key) not in keys


def require_keys(sql: Session, rows: Segment, key: Layout, part: Part) -> None:
    keys = ", ".join(column.key(cell) for cell, column in key.items())
    is_empty = " AND ".join(f"coalesce(c{cell}, '') = ''" for cell in key)
    source = f"FROM ({rows.rows(key)}) WHERE {IS_SHOWN}"
    # Hashes take less memory than keys, and nearly always settle it.
    ((empty, distinct),) = sql.run(
        f"SELECT min(place) FILTER ({is_empty}), count(DISTINCT hash({keys})) {source}"
    )
    repeated = None
    if distinct < len(part):
        again = f"QUALIFY row_number() OVER (PARTITION BY {keys} ORDER BY place) > 1"
        ((repeated,),) = sql.run(f"SELECT min(place) FROM (SELECT place {source} {again})")
    names = [column.name for column in key.values()]
    if empty is not None and (repeated is None or empty < repeated):
        place = place_of(part.row_at(empty))
        raise BadFile(f"The key ({', '.join(names)}) is empty in {place}. Fill it in.")
    if repeated is not None:
        row = part.row_at(repeated)
        shown = ", ".join(f"{name} {row.values.get(name)!r:.100}" for name in names)
        raise BadFile(
            f"The key {shown} is repeated in {place_of(row)}. "
            "Correct the file, or add a column to the key."
        )
