"""A report must not change its scale or its currency unseen, as its figures would not show it."""

import calendar
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from django.db.models import QuerySet

from common.text import header_key
from core import prepared
from records.lookups import facts_of
from records.models import DataObject
from tables.loading.fit import BadFile, is_figure
from tables.loading.modes import Part
from tables.models import Load
from tables.rows import values_in
from tables.storage.columns import StoredColumn
from tables.storage.writing import unpacked
from workflows.actions.support import unread_vaults
from workflows.engine.step import Step
from workflows.models import StepRun

UNITS = "units"  # In the result of a Read Table.
UNSCALED = "whole units"
LOADS_COMPARED = 200
ROWS_COMPARED = 200
_LETTERS = re.compile(r"[^\W\d_]+")
_DATE_WORDS = {
    form.lower() for name in (*calendar.month_name, *calendar.day_name) for form in (name, name[:3])
}


class Stated(NamedTuple):
    scale: str
    signs: dict[str, str]  # By column of numbers.


class Earlier(NamedTuple):
    """A file that is in the table."""

    name: str
    columns: Sequence[Any]
    rows: Iterable[Mapping[str, Any]]

    @classmethod
    def of(cls, part: Part) -> "Earlier":
        columns = [with_units(StoredColumn(name), part).data for name in part.units]
        return cls(part.name, columns, (row.values for row in part))


def item_of(file: int | None, email: int | None) -> str:
    return f"file {file}" if file else f"email {email}"


def report_units(step: Step, read: Mapping[tuple[int | None, int | None], Stated]) -> None:
    """`read` is by file and email."""
    if units := {item_of(*key): each for key, each in read.items() if any(key) and each.signs}:
        step.report(step.record.result | {UNITS: units}, failures=step.record.error)


def _readings(run: int) -> QuerySet[StepRun, Any]:
    steps = StepRun.objects.filter(run=run, action="read_table")
    return steps.order_by("pk").values_list("result", flat=True)


def note_units(run: int, parts: Iterable[Part]) -> None:
    results = prepared.fetch(_readings, run)
    read = {key: each for result in results for key, each in result.get(UNITS, {}).items()}
    for part in parts:
        if not (stated := read.get(item_of(part.file, part.email))):
            continue
        scale, signs = stated
        names = [each["name"] for each in part.columns if is_figure(each["name"], each["type"])]
        rest = {header_key(name): sign for name, sign in signs.items()}
        own = {name: rest.pop(header_key(name), None) for name in names}
        # A column that was renamed or worked out has the sign of those that are gone.
        gone = set(rest.values()) - {""}
        other = gone.pop() if len(gone) == 1 else ""
        part.units = {
            name: (scale or UNSCALED, other if sign is None else sign) for name, sign in own.items()
        }


def with_units(column: StoredColumn, part: Part) -> StoredColumn:
    scale, sign = part.units.get(column.name, ("", ""))
    return replace(column, scales=scale, signs=sign)


def require_units(
    part: Part, table: DataObject, known: Sequence[Any], matching: Collection[str]
) -> None:
    if not _change(part, known):
        return
    loads = _namesakes(part, table)
    if any(_change(part, each.columns) for each in loads):
        order = table.cell_order
        earlier = (
            Earlier(f"{e.name} (load {e.pk})", e.columns, _first_rows(e, order)) for e in loads
        )
        require_units_of(part, earlier, matching)


def require_units_of(part: Part, namesakes: Iterable[Earlier], matching: Collection[str]) -> None:
    """Other senders and other funds may have other units, so it goes by this report's last file."""
    labels = {header_key(each["name"]) for each in part.columns if _is_label(each, matching)}
    own = _labels_in((row.values for row in part), labels)
    for each in namesakes:
        theirs = _labels_in(each.rows, labels)
        if 2 * len(own & theirs) <= min(len(own), len(theirs)):
            continue
        if change := _change(part, each.columns):
            raise BadFile(
                f"Its figures are in {change[0]}, and those of {each.name} are in "
                f"{change[1]}. Ask the sender. If the change is meant, set When the layout "
                "changes to accept, and Retry. Map Columns can convert the figures."
            )
        return


def _change(part: Part, columns: Sequence[Any]) -> tuple[str, str] | None:
    """A unit of the part's, and the other one that these columns have for it."""
    known = {header_key(each["name"]): each for each in columns}
    for name, units in part.units.items():
        for own, kind in zip(units, ("scales", "signs"), strict=True):
            theirs = known.get(header_key(name), {}).get(kind)
            if own and theirs and own != theirs:
                return own, theirs
    return None


def _namesakes(part: Part, table: DataObject) -> list[Load]:
    """The latest loads of its sender's other emails that have its name, but for a date."""
    loads = table.loads.in_force().with_own_rows().outside(unread_vaults(part.step))
    if email := facts_of([part.email]).get(part.email or 0):
        loads = loads.filter(email__from_address=email.from_address)
        loads = loads.exclude(email__fingerprint=email.fingerprint)
    else:
        loads = loads.filter(email=None).exclude(file=part.file)
    latest, name = loads.order_by("-serial")[:LOADS_COMPARED], undated(part.name)
    return [each for each in latest if undated(each.name) == name]


def _first_rows(load: Load, cell_order: Sequence[str]) -> Iterable[Mapping[str, Any]]:
    """Many funds may be gone through, and a short load needs no query engine."""
    if not (chunk := load.chunks.order_by("start").first()):
        return values_in(load)
    held = unpacked(chunk.names, chunk.packed)
    cells = {key: held[f"c{at}"].values for at, key in enumerate(cell_order) if f"c{at}" in held}
    return (dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True))


def undated(name: str) -> list[str]:
    return [word for word in _LETTERS.findall(name.lower()) if word not in _DATE_WORDS]


def _is_label(column: Any, matching: Collection[str]) -> bool:
    name, type = column["name"], column["type"]
    return type in ("text", "number") and (name in matching or not is_figure(name, type))


def _labels_in(rows: Iterable[Mapping[str, Any]], keys: Collection[str]) -> set[frozenset[Any]]:
    cells = (row.items() for row in islice(rows, ROWS_COMPARED))
    named = ({header_key(name): str(cell) for name, cell in each if cell} for each in cells)
    return {frozenset((key, row.get(key)) for key in keys) for row in named}
