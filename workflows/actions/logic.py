"""If, Filter Rows, For Each and Log."""

import operator
import re
from collections.abc import Callable
from dataclasses import replace
from datetime import date, datetime, tzinfo
from decimal import Decimal
from itertools import islice
from typing import Any, Literal

from pydantic import Field

from common.errors import SparkError
from common.iterables import batched
from common.schema import Schema
from common.text import AMOUNT, DAY, as_text, counted, fingerprint, folded, matches_wildcards
from workflows.columns import column_named
from workflows.definitions.variables import NUMBER
from workflows.engine.step import Step
from workflows.handling.effects import keyed
from workflows.panels import Panel
from workflows.registry import Action
from workflows.table import CHUNK_ROWS, Column, Row
from workflows.tags import Template, tags_in

Operator = Literal[
    "equals",
    "does_not_equal",
    "contains",
    "does_not_contain",
    "matches",
    "greater_than",
    "at_least",
    "less_than",
    "at_most",
    "is_empty",
    "is_not_empty",
]
ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
LEADING_ZERO = re.compile(r"0\d")
ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "greater_than": operator.gt,
    "at_least": operator.ge,
    "less_than": operator.lt,
    "at_most": operator.le,
}
OPPOSITES: dict[str, Operator] = {
    "does_not_equal": "equals",
    "does_not_contain": "contains",
    "is_not_empty": "is_empty",
}


def holds(value: Any, how: Operator, other: str, zone: tzinfo | None) -> bool:
    """Days, and times that have no zone, are in `zone`."""
    text = as_text(value).strip()
    if how in OPPOSITES:
        return not holds(value, OPPOSITES[how], other, zone)
    if how == "is_empty":
        return not text
    if how == "contains":
        return folded(other) in folded(text)
    if how == "matches":
        items = value if isinstance(value, list) else [text]
        return any(matches_wildcards(as_text(item), other) for item in items)
    pair = _comparable(zone, text, other)
    if how == "equals":
        # Account 0417 is not account 417.
        is_code = LEADING_ZERO.match(text) or LEADING_ZERO.match(other)
        return pair[0] == pair[1] if pair and not is_code else folded(text) == folded(other)
    if text and not pair:
        raise SparkError(
            f"{text[:60]!r} and {other[:60]!r} cannot be put in order: "
            "they must both be numbers (1234.5) or both be dates (2026-03-02)."
        )
    return bool(pair and ORDERINGS[how](*pair))


def require_comparable(column: Column, how: Operator, other: str) -> None:
    """No number is 1,000 and no date is 13/03/2026, so every row would go the same way."""
    if OPPOSITES.get(how, how) != "equals" or NUMBER.fullmatch(other := other.strip()):
        return
    forms = {"number": (AMOUNT, "1234.5"), "date": (DAY, "2026-03-02")}
    form = forms.get(column["type"].removesuffix("time"))
    if form and re.fullmatch(form[0], other):
        raise SparkError(f"To compare {column['name']} with {other[:60]!r}, write it as {form[1]}.")


def _comparable(
    zone: tzinfo | None, *texts: str
) -> list[Decimal] | list[date] | list[datetime] | None:
    if all(map(NUMBER.fullmatch, texts)):
        return [Decimal(text) for text in texts]
    if not all(map(ISO_DAY.match, texts)):
        return None
    try:
        moments = [datetime.fromisoformat(text) for text in texts]
    except ValueError:
        return None
    if any(map(ISO_DAY.fullmatch, texts)):
        return [(at.astimezone(zone) if at.tzinfo else at).date() for at in moments]
    return [at if at.tzinfo else at.replace(tzinfo=zone) for at in moments]


LOOP_ROWS = 10_000
DRY_LOOP_ROWS = 10
LOGGED_ROWS = 1000


class IfSettings(Schema):
    value: Template = Field(title="Value", description="Such as {{$rows}} or a variable.")
    operator: Operator = Field("equals", title="Operator")
    compare_to: Template = Field("", title="Compare to")


def _if(settings: IfSettings, step: Step) -> None:
    step.pass_on(step.input)
    # Decided once: a retry must not take the other branch because the clock has moved.
    if "branch" not in step.record.result:
        texts = settings.value, settings.compare_to
        if step.tags.needs_rows(*texts) and len(step.input) != 1:
            raise SparkError(
                f"If can compare a column only when its input has one row, and this has "
                f"{len(step.input):,}. Put it inside For Each, or use Filter Rows."
            )
        value, other = (step.tags.render(text, next(step.rows(), None)) for text in texts)
        is_met = holds(value, settings.operator, other, step.now.tzinfo)
        step.report({"branch": "then" if is_met else "else"})
    branch = step.record.result["branch"]
    counts = "$rows" in tags_in([settings.value, settings.compare_to])
    scope = replace(step.scope, tells_of_nothing=True) if counts else step.scope
    if error := step.run_steps(step.definition.branch(branch), branch, step.input, scope).error:
        raise SparkError(error)


class FilterSettings(Schema):
    column: str = Field(min_length=1, title="Column", json_schema_extra={"picker": "column"})
    operator: Operator = Field("equals", title="Operator")
    compare_to: Template = Field("", title="Compare to", description="A value, or {{a column}}.")


def _filter_rows(settings: FilterSettings, step: Step) -> None:
    column = column_named(settings.column, step.input.names) if len(step.input) else ""

    if not step.tags.needs_rows(settings.compare_to):
        step.tags.require_values(settings.compare_to)
        for each in (each for each in step.input.columns if each["name"] == column):
            require_comparable(each, settings.operator, step.tags.render(settings.compare_to))

    zone = step.now.tzinfo

    def passes(row: Row) -> bool:
        other = step.tags.render(settings.compare_to, row)
        return holds(row.values.get(column), settings.operator, other, zone)

    with step.transaction():
        step.output.declare(step.input.columns)
    for rows in batched(filter(passes, step.rows()), CHUNK_ROWS * 10):
        with step.transaction():
            step.output.append(rows)
    step.log(f"Kept {len(step.output):,} of {counted(len(step.input), 'row')}.")


def _for_each(settings: Schema, step: Step) -> None:
    step.pass_on(step.input)
    total = len(step.input)
    if total > LOOP_ROWS:
        raise SparkError(f"For Each takes {LOOP_ROWS:,} rows at most, and its input has {total:,}.")
    errors: dict[int, str] = {}
    rows = islice(keyed(step.rows()), DRY_LOOP_ROWS if step.dry_run else None)
    for number, (key, row) in enumerate(rows, 1):
        if not step.enters(str(number)):
            continue
        variables = {**step.scope.variables, **row.values, "$row": number}
        scope = replace(step.scope, variables=variables, errors=[])
        scope.turn = fingerprint(scope.turn, key)
        alone = step.stored_table(str(number), step.input.columns, [row])
        ending = step.run_steps(step.definition.steps, str(number), alone, scope)
        if ending.error:
            errors[number] = ending.error
        with step.transaction():
            if ending.error or "failed_rows" not in step.record.result:
                step.report({"failed_rows": list(errors)})
            step.progress(number, total)
    if step.dry_run and total > DRY_LOOP_ROWS:
        step.warn(f"A dry run shows the first {DRY_LOOP_ROWS} of the {total:,} rows.")
    for number, error in errors.items():
        raise SparkError(
            f"{len(errors):,} of {counted(total, 'row')} failed. Row {number}: {error}"
        )


class LogSettings(Schema):
    message: Template = Field(
        title="Message",
        description="With a {{column}}, there is a line for each row.",
        json_schema_extra={"multiline": True},
    )


def _log(settings: LogSettings, step: Step) -> None:
    step.pass_on(step.input)
    tags, message = step.tags, settings.message
    if tags.needs_rows(message):
        rows = enumerate(islice(step.rows(), LOGGED_ROWS), 1)
        lines = [tags.render(message, row, number) for number, row in rows]
        if len(step.input) > LOGGED_ROWS:
            lines.append(f"... and {counted(len(step.input) - LOGGED_ROWS, 'more row')}")
    else:
        lines = [tags.render(message)]
    with step.transaction():
        step.record.log.all().delete()  # An attempt that died just after writing them.
        for line in lines:
            step.record.log.create(message=line)


IF = Action(
    "if",
    "If",
    "Logic",
    "Runs one list of steps or another, by a comparison.",
    IfSettings,
    _if,
    branches=("then", "else"),
    nests=True,
    icon="split",
    panel=Panel(result="workflows/result_if.html"),
)
FILTER_ROWS = Action(
    "filter_rows",
    "Filter Rows",
    "Logic",
    "Keeps the rows that meet a comparison.",
    FilterSettings,
    _filter_rows,
    icon="list-filter",
    passes_on=True,
)
FOR_EACH = Action(
    "for_each",
    "For Each",
    "Logic",
    "Runs its steps once for each row. A row that fails does not stop the others.",
    Schema,
    _for_each,
    branches=("steps",),
    nests=True,
    icon="repeat",
)
LOG = Action(
    "log",
    "Log",
    "Logic",
    "Writes a message to the run's log.",
    LogSettings,
    _log,
    icon="scroll-text",
    passes_on=True,
)
