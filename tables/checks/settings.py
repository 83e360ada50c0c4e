"""The rules of Check Rows, as a person writes them."""

import re
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from common.errors import listed
from common.schema import Schema, Several
from tables.combining.amounts import ToleranceText
from tables.mapping.cells import text_of
from tables.mapping.expressions import ExpressionText
from workflows.references import DataObjectRef

MOST_RULES = 200
NUMBER = re.compile(r"-?\d{1,40}(\.\d{1,40})?")
_COLUMN: dict[str, Any] = {"picker": "column"}
# By the setting that names a kind of rule: its name in the panel, and the others that go with it.
KINDS = {
    "column": ("A column's values", ("required", "min", "max", "one_of", "is", "in")),
    "unique": ("No row twice", ()),
    "expression": ("An expression", ()),
    "sum": ("A sum", ("equals", "by", "within")),
    "rows": ("The number of rows", ()),
    "change": ("Change from the previous value", ("table", "by", "order", "within")),
    "same": ("Unchanged since last time", ("table", "by", "order")),
}
_VARIANTS: dict[str, Any] = {"variants": KINDS}
_NEEDED = {"sum": ("equals",), "change": ("table", "within"), "same": ("table",)}


def _as_written(given: Any) -> str:
    """YAML reads 0.00001 as a float."""
    return text_of(Decimal(repr(given)) if isinstance(given, float) else given)


def _values(given: Any) -> Any:
    return [_as_written(each) for each in given] if isinstance(given, list) else given


Figure = Annotated[str, BeforeValidator(_as_written)]


class RowCount(Schema):
    min: int | None = Field(None, ge=0, title="At least")
    max: int | None = Field(None, ge=0, title="At most")

    @model_validator(mode="before")
    @classmethod
    def _exactly(cls, given: Any) -> Any:
        if given == "":
            raise ValueError("Give the least number of rows, the most, or both")
        return given if isinstance(given, dict) else {"min": given, "max": given}

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("Give the least number of rows, the most, or both")
        if self.max is not None and (self.min or 0) > self.max:
            raise ValueError("The least number of rows is above the most")
        return self


class Rule(Schema):
    column: str = Field("", title="Column", json_schema_extra=_COLUMN)
    required: bool = Field(False, title="Required", description="Other tests skip an empty cell.")
    min: Figure = Field("", title="At least", description="A number, or a date as 2026-03-02.")
    max: Figure = Field("", title="At most")
    one_of: Annotated[Several, BeforeValidator(_values)] = Field([], title="One of")
    identifier: Literal["isin", "iban", "lei", "cusip", "sedol", "currency"] | None = Field(
        None, alias="is", title="Is a valid", description="Its check digits are tested too."
    )
    known_in: DataObjectRef = Field(
        "",
        alias="in",
        title="Is in the table",
        description="In its column of the same name.",
        json_schema_extra={"kinds": ["table"]},
    )
    unique: Several = Field(
        [], title="Unique", description="No two rows agree in all these.", json_schema_extra=_COLUMN
    )
    expression: ExpressionText = Field(
        "", title="True in each row", description="Such as abs(Quantity * Price - Value) <= 0.01."
    )
    sum: str = Field("", title="Sum of", json_schema_extra=_COLUMN)
    equals: Figure = Field(
        "",
        title="Equals",
        description="A column with the total, or a figure.",
        json_schema_extra=_COLUMN,
    )
    rows: RowCount | None = Field(None, title="Number of rows")
    change: str = Field("", title="Change of", json_schema_extra=_COLUMN)
    same: str = Field("", title="Unchanged", json_schema_extra=_COLUMN)
    table: DataObjectRef = Field(
        "",
        title="Table",
        description="The one that has the earlier values. The workflow may have yet to make it.",
        json_schema_extra={"kinds": ["table"]},
    )
    by: Several = Field(
        [], title="For each", description="Such as Fund.", json_schema_extra=_COLUMN
    )
    order: str = Field(
        "",
        title="In order of",
        description="Such as Date. Empty means in order of arrival.",
        json_schema_extra=_COLUMN,
    )
    within: ToleranceText = Field("", title="Within", description="Such as 0.01 or 3%.")

    @model_validator(mode="after")
    def _is_one_rule(self) -> Self:
        given = {name for name, value in self.model_dump().items() if value}
        if len(kinds := [each for each in KINDS if each in given]) != 1:
            raise ValueError(f"Fill in just one of these in each rule: {listed(KINDS)}")
        kind, own = kinds[0], KINDS[kinds[0]][1]
        if stray := given - {kind, *own}:
            raise ValueError(f"A rule with {kind} takes no {listed(stray)}")
        if missing := set(_NEEDED.get(kind, ())) - given:
            raise ValueError(f"A rule with {kind} also needs {listed(missing)}")
        if given == {"column"}:
            raise ValueError(f"Say what must hold for {self.column}: {listed(own)}")
        return self


class CheckSettings(Schema):
    rules: list[Rule] = Field(
        min_length=1, max_length=MOST_RULES, title="Rules", json_schema_extra=_VARIANTS
    )
    on_break: Literal["review", "fail", "warn"] = Field(
        "review",
        title="When a file breaks a rule",
        description="It waits for review, it fails, or it goes on with a warning. "
        "The other files go on.",
    )
