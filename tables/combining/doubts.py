"""Cells that each read well, and would give a wrong result together."""

from collections.abc import Iterator, Sequence

from common.text import AMOUNT_OR_DAY, CODE
from tables.combining.operands import Operand, key_names
from tables.storage.session import Session, literal


def out_of_order(
    sql: Session, own: Operand, name: str, key: Sequence[str] = ()
) -> Iterator[tuple[int, str]]:
    """The origin and the reason, where a group's amounts or dates are text, and so 9 is above 100.

    Codes of one shape, such as 4000.10, are in the same order either way.
    """
    if own.layout[cell := own.cell(name)].type != "text":
        return
    text, group = f"trim(c{cell})", ", ".join(["share", *key_names(key)])
    shapes = f"count(DISTINCT regexp_replace({text}, '[0-9]', '0', 'g'))"
    are_codes = f"bool_and(regexp_full_match({text}, {literal(CODE)})) AND {shapes} = 1"
    for origin, one, other in sql.run(
        f"SELECT DISTINCT ON (share) arg_min(origin, place), min({text}), max({text}) "
        f"FROM ({own.having(key)}) WHERE regexp_full_match({text}, {literal(AMOUNT_OR_DAY)}) "
        f"GROUP BY {group} HAVING min({text}) != max({text}) AND NOT ({are_codes}) "
        "ORDER BY share, min(place)"
    ):
        found = f"{name} was read as text, so {one[:60]!r} and {other[:60]!r} go by the alphabet."
        yield origin, f"{found} Correct the file, or give the column a type in Map Columns."
