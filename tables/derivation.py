"""How a column was made, by following it back through the steps of its run."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from common.text import header_key
from formats.fields.spec import FieldSpec
from formats.reader import SECTION
from tables.mapping.settings import Mapped
from tables.models import Load
from workflows.definitions.schema import StepDefinition, each_step
from workflows.models import StepRun

_EMAIL_FIELDS = {
    "email_date": "the email's date",
    "sender": "the email's sender",
    "from_address": "the sender's address",
    "subject": "the email's subject",
    "file_name": "the file's name",
    "sheet": "the sheet's name",
}
# The steps whose figures stand in no document.
_WORKED_OUT = {
    "summarise": "Summarise added it up from several rows.",
    "query_tables": "A query worked it out.",
    "query_database": "It was read from a database.",
}


@dataclass
class Derivation:
    headings: list[str]  # What the document may call the column.
    names: list[str]  # What it was called on its way.
    how: str = ""  # If it was not read from the document, then how it was made.
    has_row: bool = True  # Whether its row is one of the document's.
    heading_in: str = ""  # After Unpivot, the column whose value is its heading.
    label: str | None = None  # If it stands outside its row, the words before it.
    in_body: bool = False
    may_be_added: bool = False
    is_from_above: bool = False
    fill_with: str = ""
    reading: dict[str, Any] = field(default_factory=dict)  # The settings of Read Table.

    def has(self, name: object) -> bool:
        return header_key(str(name)) in map(header_key, self.headings)


def derivation_of(load: Load, column: str) -> Derivation:
    """Once its run is gone, a column is taken to be read under its own name."""
    return derivation_along(steps_back(load), column)


def derivation_along(steps: Iterable[StepDefinition], column: str) -> Derivation:
    """The last step comes first."""
    found = Derivation([column], [column])
    for step in steps:
        if step.action in _WORKED_OUT:
            found.how, found.has_row = found.how or _WORKED_OUT[step.action], False
            return found
        if step.action in ("read_table", "extract_fields", "read_records"):
            _as_read(found, step)
            break
        if not found.how and (follow := _FOLLOWERS.get(step.action)):
            follow(found, step.settings)
    if found.label is None and found.has(SECTION):
        found.label = ""
    return found


def steps_back(load: Load) -> Iterator[StepDefinition]:
    if not load.run:
        return
    # After a review or a retry, the earlier steps are those of an earlier pass.
    ran = set(StepRun.objects.filter(run__in=load.run.passes).values_list("path", flat=True))
    steps = dict(each_step(load.run.parsed.steps))
    earlier = list(steps)[: list(steps).index(load.step)] if load.step in steps else []
    wanted = steps[load.step].input if earlier else ""
    for path in reversed(earlier):
        if path in ran and wanted in ("", steps[path].name):
            yield steps[path]
            wanted = steps[path].input


def _listed(settings: dict[str, Any], name: str) -> list[Any]:
    given = settings.get(name) or []
    return given if isinstance(given, list) else [each.strip() for each in str(given).split(",")]


def _as_read(found: Derivation, step: StepDefinition) -> None:
    found.reading, found.has_row = step.settings, step.action != "extract_fields"
    for given in _listed(step.settings, "fields") if not found.how else ():
        with suppress(ValidationError):  # It may hold a tag.
            if found.has((spec := FieldSpec.model_validate(given)).name):
                found.label, found.in_body = spec.sought, spec.within == "body"
                if spec.within in _EMAIL_FIELDS:
                    found.how = f"It was read from {_EMAIL_FIELDS[spec.within]}."


def _mapped(found: Derivation, settings: dict[str, Any]) -> None:
    for given in _listed(settings, "columns"):
        with suppress(ValidationError):
            column = Mapped.model_validate({"name": given} if isinstance(given, str) else given)
            if found.has(column.name) and not column.drop:
                found.headings = column.headers
                found.names += column.headers
                found.is_from_above |= column.fill_from_above
                found.fill_with = found.fill_with or column.fill_with
                found.how = _how_added(column)
                return


def _how_added(column: Mapped) -> str:
    if column.expression:
        return f"Map Columns worked it out as {column.expression}"
    if column.email_field:
        return f"It is {_EMAIL_FIELDS[column.email_field]}."
    return "Map Columns gives every row this value." if column.value else ""


def _looked_up(found: Derivation, settings: dict[str, Any]) -> None:
    if any(found.has(f"{settings.get('prefix', '')} {c}") for c in _listed(settings, "columns")):
        found.how = "Look Up took it from another table."
    found.may_be_added |= not settings.get("columns")  # Then it adds all that the rows lack.


def _compared(found: Derivation, settings: dict[str, Any]) -> None:
    if not any(map(found.has, _listed(settings, "key"))):
        found.how = "Compare Rows worked it out."


def _unpivoted(found: Derivation, settings: dict[str, Any]) -> None:
    if found.has(settings.get("value", "Value")):
        found.heading_in = str(settings.get("name", "Name"))
    elif found.has(settings.get("name", "Name")):
        found.label = ""  # It is a heading.


_FOLLOWERS = {
    "map_columns": _mapped,
    "look_up": _looked_up,
    "compare_rows": _compared,
    "unpivot": _unpivoted,
}
