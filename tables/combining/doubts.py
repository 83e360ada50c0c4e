"""Cells that each read well, and would give a wrong result together."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from common.text import AMOUNT_OR_DAY, header_key
from tables.combining.operands import Operand, key_names
from tables.combining.shares import Shares
from tables.loading.units import UNITS, UNSCALED, Stated
from tables.storage.session import Session, literal

_KEEP_APART = (
    "Group by a column that tells them apart, or convert them into a column of another name "
    "with Map Columns."
)


def out_of_order(
    sql: Session, own: Operand, name: str, key: Sequence[str] = ()
) -> Iterator[tuple[int, str]]:
    """The origin and the reason, where a group's amounts or dates are text, and so 9 is above 100.

    Digits of one length, as in a code, are in the same order either way.
    """
    if own.layout[cell := own.cell(name)].type != "text":
        return
    text, group = f"trim(c{cell})", ", ".join(["share", *key_names(key)])
    are_codes = (
        f"bool_and(regexp_full_match({text}, '[0-9]+')) AND count(DISTINCT length({text})) = 1"
    )
    for origin, one, other in sql.run(
        f"SELECT DISTINCT ON (share) arg_min(origin, place), min({text}), max({text}) "
        f"FROM ({own.having(key)}) WHERE regexp_full_match({text}, {literal(AMOUNT_OR_DAY)}) "
        f"GROUP BY {group} HAVING min({text}) != max({text}) AND NOT ({are_codes}) "
        "ORDER BY share, min(place)"
    ):
        found = f"{name} was read as text, so {one[:60]!r} and {other[:60]!r} go by the alphabet."
        yield origin, f"{found} Correct the file, or give the column a type in Map Columns."


def in_other_units(
    sql: Session, shares: Shares, own: Operand, names: Sequence[str], key: Sequence[str]
) -> Iterator[tuple[int, str]]:
    """The origin and the reason, where a group's files state other scales or currency signs."""
    origins = shares.sources.origins
    if shares.are_apart or len(origins) < 2 or not names:
        return
    readings = shares.step.run.steps.filter(action="read_table").values_list("result", flat=True)
    read = {item: Stated(*each) for one in readings for item, each in one.get(UNITS, {}).items()}
    items = {
        number: f"file {row.source.file}" if row.source.file else f"email {row.record}"
        for number, row in enumerate(origins)
        if row.source
    }
    stated = {number: read[item] for number, item in items.items() if item in read}
    for name in names:
        scales, signs = defaultdict[str, list[int]](list), defaultdict[str, list[int]](list)
        for number, each in stated.items():
            # Only under the file's own name: a column that was worked out may be converted.
            for sign in (s for n, s in each.signs.items() if header_key(n) == header_key(name)):
                scales[each.scale or UNSCALED].append(number)
                if sign:
                    signs[sign].append(number)
        for units in (each for each in (scales, signs) if len(each) > 1):
            cases = (f"WHEN origin IN {sql.numbers(units[u])} THEN {literal(u)}" for u in units)
            rows = (
                f"SELECT *, CASE {' '.join(cases)} END AS unit FROM ({own.having(key)}) "
                f"WHERE trim(c{own.cell(name)}) != ''"
            )
            for first, one, second, other in sql.run(
                "SELECT arg_min(origin, unit), min(unit), arg_max(origin, unit), max(unit) "
                f"FROM ({rows}) GROUP BY {', '.join(['share', *key_names(key)])} "
                "HAVING min(unit) != max(unit) ORDER BY min(place) LIMIT 1"
            ):
                mixed = f"{name} is in {one}, and in {other} in {origins[second].title}."
                yield first, f"{mixed} {_KEEP_APART}"
