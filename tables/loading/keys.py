"""Each row of an upsert must have a key of its own, and a key must meet the table's."""

from collections.abc import Sequence

from common.text import header_key
from formats.tables.ways import WAYS
from records.models import DataObject
from tables.loading.fit import ISO_DATE, BadFile
from tables.loading.modes import Part, place_of
from tables.loading.siblings import keys_in
from tables.storage.columns import Layout
from tables.storage.contents import Contents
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


def require_dates_to_match(sql: Session, table: DataObject, part: Part, name: str) -> None:
    """2026-01-31 would not supersede a row that has 31/01/2026 as text."""
    contents = Contents(table)
    cell, rule = contents.cell_order.index(header_key(name)), contents.rule
    if cell not in contents.layout:
        return
    rows = rule.current(contents.segments(sql, contents.pieces), {cell: contents.layout[cell]})
    texts = sql.run(f"SELECT DISTINCT c{cell} FROM ({rule.shown(rows)}) WHERE c{cell} <> ''")
    days = {
        str(day)
        for (text,) in texts
        for way in WAYS
        if way.type == "date" and not ISO_DATE.fullmatch(text) and (day := way.read_one(text))
    }
    for row in part if days else ():
        if (day := row.values.get(name)) in days:
            raise BadFile(
                f"{table.name!r} has rows with {day} as text in {name}, which {place_of(row)} "
                "would not supersede. Undo their load, or give the column its type in Map Columns "
                "and reprocess. Then retry this file."
            )
