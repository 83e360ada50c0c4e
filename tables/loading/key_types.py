"""A key that one file gives as text, and another as a number or a date, must still be one key.

Reading 1,000 or 31/01/2026 changes how it is written, and 4.10 equals 4.1 only as a number. Where
that leaves it open whether two rows have the same key, the file waits.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

from formats.tables.cells import Cells
from formats.tables.values import known_date_in, number_in
from formats.tables.ways import WAYS
from tables.loading.fit import ISO_DATE, BadFile, family, is_mapped_as_text
from tables.loading.modes import Part, place_of
from tables.storage.columns import Layout, StoredColumn
from tables.storage.session import Session

ROWS_AT_ONCE = 10_000
_DIGITS_ALIKE = bytes.maketrans(b"0123456789", b"1111111111")
# Spares most identifiers a reading: a number or a date has one word at most, before its time.
_MAY_BE_READ = re.compile(r"(?=.*\d)[\W\d]*(?:[^\W\d]{3,}[\W\d]*|T)?(?:[\W\d]*:\d\d.*)?")
_LONGEST_READ = 60


class KeyCell(NamedTuple):
    written: str
    compared: str  # As its table compares it.
    type: str  # As it was read. Empty if that is not known.


Key = tuple[KeyCell, ...]
# Gives a table's distinct keys, over some of the key's columns. If told so, it may leave out those
# that begin with a plain whole number: digits alone, of which the first is not 0.
StoredKeys = Callable[[Sequence[str], bool], Iterable[Key]]


def doubtful_columns(part: Part, known: Mapping[str, Collection[str]]) -> list[str]:
    """`known` has the types that earlier files gave each column of the key."""
    own = {each["name"]: family(each["type"]) for each in part.columns}
    return [
        name
        for name, types in known.items()
        if types
        and ({*map(family, types)} != {own[name]} or (own[name] == "text" and _varies(part, name)))
    ]


def _varies(part: Part, name: str) -> bool:
    """Whether it is text that a reading would change, or that Map Columns made of a reading."""
    all_read = is_mapped_as_text(part.step, name)
    for block in part.blocks():
        cells = block.columns.get(name)
        if not (cells and cells.is_text):
            continue
        shapes = Cells.from_json(cells.json.translate(_DIGITS_ALIKE), len(cells)).values
        for shape in filter(None, set(shapes)):
            readings = _readings(shape)
            if readings - {shape}:
                return True
            all_read = all_read and bool(readings)
    return all_read


def _may_be_read(text: str) -> bool:
    return len(text) <= _LONGEST_READ and bool(_MAY_BE_READ.fullmatch(text))


@lru_cache(1000)
def _readings(text: str) -> frozenset[str]:
    """What Read Table may make of it."""
    ways = WAYS if _may_be_read(text) else ()
    return frozenset(filter(None, (way.read_one(text) for way in ways)))


def _plain(reading: str) -> str:
    if ISO_DATE.fullmatch(reading):
        return reading.removesuffix("T00:00:00")
    return reading.rstrip("0").rstrip(".") if "." in reading else reading


@lru_cache(ROWS_AT_ONCE)
def _meanings(text: str, type: str) -> frozenset[str]:
    """The numbers and dates that it may stand for, also those that lost their leading zeros."""
    if text.isdecimal() and len(text) != len("20260131"):
        return frozenset([text.lstrip("0") or "0"])
    if not _may_be_read(text):
        return frozenset()
    found = [number_in(text, mark) for mark in ("." if type == "number" else ".,")]
    found += [known_date_in(text, day_first) for day_first in (True, False)]
    return frozenset(map(_plain, filter(None, found)))


def require_sure_keys(
    part: Part, table: str, types: Mapping[str, str], doubtful: Sequence[str], stored: StoredKeys
) -> None:
    """`types` has the key's columns, each with the type by which the table will compare it."""
    varied = {name: found for name in doubtful if (found := _varied(part, name, stored))}
    if not varied:
        return
    names = list(types)

    def likenesses(key: Key) -> Iterator[tuple[str, ...]]:
        cells = dict(zip(names, key, strict=True))
        loose = {n: _meanings(cells[n].written, cells[n].type) & varied[n] for n in varied}
        if any(loose.values()):
            yield from product(*(loose.get(n) or [cell.compared] for n, cell in cells.items()))

    alike: dict[tuple[str, ...], dict[Key, int]] = defaultdict(dict)
    for place, key in enumerate(_own_keys(part, types)):
        for likeness in likenesses(key):
            alike[likeness].setdefault(key, place)
    pairs = (
        (place, own, other)
        for other in stored(names, False)
        for likeness in likenesses(other)
        for own, place in alike.get(likeness, {}).items()
    )
    if doubt := _first_doubt(pairs):
        row, name = part.row_at(doubt[0]), names[doubt[1]]
        raise BadFile(
            f"{name} is text in some files and is read as a number or date in others, so "
            f"{str(row.values[name])[:60]!r} in {place_of(row)} may or may not be a key that "
            f"{table!r} has in another form. In Map Columns, give the column one type, and one "
            "spelling if it is text. Then reprocess the earlier files, and retry this one."
        )


def _varied(part: Part, name: str, stored: StoredKeys) -> set[str]:
    """The meanings that have several forms. There is seldom any, and then no row need be seen."""
    forms: dict[str, str | None] = {}
    for (own,) in _own_keys(part, {name: ""}):
        for meaning in _meanings(own.written, own.type):
            forms[meaning] = own.written if forms.get(meaning, own.written) == own.written else None
    # As trade numbers are. The table may have millions, and none is another form of one of these.
    are_plain = all(form == meaning and meaning.isdecimal() for meaning, form in forms.items())
    return {
        meaning
        for (other,) in (stored([name], are_plain) if forms else ())
        for meaning in _meanings(other.written, other.type) & forms.keys()
        if not forms[meaning] == other.written == meaning
    }


def _own_keys(part: Part, types: Mapping[str, str]) -> Iterator[Key]:
    read = {each["name"]: family(each["type"]) for each in part.columns}

    def cell(name: str, value: Any) -> KeyCell:
        text = str(value).lower() if isinstance(value, bool) else str(value or "")
        is_plain = types[name] in ("number", "datetime")
        return KeyCell(text, _plain(text) if is_plain else text, read[name])

    for block in part.blocks():
        columns = (block.columns.get(name) or Cells.repeated(None, len(block)) for name in types)
        for values in zip(*(each.values for each in columns), strict=True):
            yield tuple(map(cell, types, values))


def _first_doubt(pairs: Iterable[tuple[int, Key, Key]]) -> tuple[int, int] | None:
    """The places of a row, and of a column of its key. The pairs mean the same."""
    met: set[Key] = set()
    doubts = []
    for place, own, other in pairs:
        cells = list(zip(own, other, strict=True))
        if any(_are_apart(*each) for each in cells):
            continue
        if (at := next((n for n, e in enumerate(cells) if not _are_one(*e)), None)) is None:
            met |= {own, other}
            continue
        # 007 and 7 are two codes after all, if either has its very like on the other side.
        may_be_two = any(a.written != b.written and a.compared != b.compared for a, b in cells)
        doubts.append((place, at, {own, other} if may_be_two else set()))
    return min(((place, at) for place, at, keys in doubts if not keys & met), default=None)


def _are_one(own: KeyCell, other: KeyCell) -> bool:
    is_sure = own.written == other.written or own.type == other.type or own.type == "date"
    return own.compared == other.compared and (is_sure or other.type == "date")


def _are_apart(own: KeyCell, other: KeyCell) -> bool:
    if own.type != other.type or own.written == other.written or own.compared == other.compared:
        return False
    one, another = own.written, other.written
    return one not in _readings(another) and another not in _readings(one)


def keys_among(sql: Session, rows: str, key: Layout, but_plain: bool) -> Iterator[Key]:
    """Those of a table of SPARK's own."""
    chosen = (
        f"coalesce(c{cell}, ''), {column.key(cell)}, kinds[{cell + 1}]"
        for cell, column in key.items()
    )
    if but_plain:
        rows = f"FROM ({rows}) WHERE NOT regexp_full_match(c{next(iter(key))}, '[1-9][0-9]*')"
    for some in sql.stream(f"SELECT DISTINCT {', '.join(chosen)} FROM ({rows})", ROWS_AT_ONCE):
        for row in some:
            yield tuple(_stored(e, *row[3 * at : 3 * at + 3]) for at, e in enumerate(key.values()))


def _stored(column: StoredColumn, written: str, compared: str, kind: str) -> KeyCell:
    is_date = kind == "t" or ("date" in column.types and ISO_DATE.fullmatch(written))
    return KeyCell(written, compared, "number" if kind == "n" else "date" if is_date else "text")
