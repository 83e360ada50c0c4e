from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from common.schema import ADVANCED, Schema
from common.text import header_key
from tables.mapping.cells import text_of
from tables.mapping.expressions import ExpressionText
from workflows.actions.support import WhenEmpty
from workflows.references import FileRef

MOST_COLUMNS = 1000

EmailField = Literal["email_date", "sender", "from_address", "subject", "file_name", "sheet"]
# YAML and variables give dates, numbers and truth values as such.
Literally = Annotated[str, BeforeValidator(text_of)]


class Mapped(Schema):
    name: str = Field(min_length=1, max_length=200, title="Name")
    header: str = Field(
        "",
        alias="from",
        title="From",
        description="The file's header.",
        json_schema_extra={"picker": "column"},
    )
    other_headers: list[str] = Field(
        [],
        alias="or_from",
        max_length=50,
        title="Or from",
        description="Other headers that files give it, one a line. A file may have only one.",
        json_schema_extra=ADVANCED | {"multiline": True},
    )
    type: Literal["as_read", "text", "number", "date", "datetime", "boolean"] = Field(
        "as_read", title="Type"
    )
    drop: bool = Field(False, title="Drop", json_schema_extra=ADVANCED)
    required: bool = Field(
        True,
        title="Required",
        description="A file without this column fails.",
        json_schema_extra=ADVANCED,
    )
    fill_from_above: bool = Field(False, title="Fill from above", json_schema_extra=ADVANCED)
    fill_with: Literally = Field(
        "", title="Fill with", description="For empty cells.", json_schema_extra=ADVANCED
    )
    value: Literally = Field(
        "", title="Value", description="The same in every row.", json_schema_extra=ADVANCED
    )
    expression: ExpressionText = Field(
        "",
        title="Expression",
        description="Such as [Net Assets] / Shares.",
        json_schema_extra=ADVANCED,
    )
    email_field: EmailField | None = Field(None, title="Email field", json_schema_extra=ADVANCED)

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if sum(map(bool, (self.header, self.value, self.expression, self.email_field))) > 1:
            raise ValueError("Give only one of From, Value, Expression and Email field")
        if self.other_headers and not self.reads:
            raise ValueError("Or from is only for a column that is read from the file")
        if self.expression and self.fill_with and self.type == "as_read":
            raise ValueError("Choose a Type for an expression that has Fill with")
        return self

    @property
    def reads(self) -> str:
        """The header that it takes its cells from. An added column has none."""
        return "" if self.value or self.expression or self.email_field else self.header or self.name

    @property
    def headers(self) -> list[str]:
        """With the others that a file may have in its place."""
        return [self.reads, *self.other_headers] if self.reads else []


def _named(given: Any) -> Any:
    """A column that is only kept can be given as its name."""
    if not isinstance(given, list):
        return given
    return [{"name": each} if isinstance(each, str) else each for each in given]


class MapSettings(Schema):
    columns: Annotated[list[Mapped], BeforeValidator(_named)] = Field(
        min_length=1, max_length=MOST_COLUMNS, title="Columns"
    )
    new_columns: Literal["leave_out", "keep", "fail"] = Field(
        "leave_out",
        title="New columns",
        description="Those that the mapping does not name. A run warns when it first meets them.",
    )
    sample_file: FileRef = Field(
        "",
        title="Sample file",
        description="For Auto map and the preview. Without one, they use this step's last input.",
    )
    day_first: bool | None = Field(
        None,
        title="Day-first dates",
        description="Whether 03/04/2026 is in April, where text becomes a date.",
        json_schema_extra=ADVANCED,
    )
    decimal_mark: Literal[".", ","] | None = Field(
        None,
        title="Decimal mark",
        description="Where text becomes a number.",
        json_schema_extra=ADVANCED,
    )
    when_empty: WhenEmpty = "carry_on"

    @field_validator("columns")
    @classmethod
    def _distinct(cls, columns: list[Mapped]) -> list[Mapped]:
        kept = [each.name for each in columns if not each.drop]
        counts = Counter(map(header_key, kept))
        if twice := [name for name in kept if counts[header_key(name)] > 1]:
            raise ValueError(f"Two columns are named {twice[0]!r}. Rename or drop one")
        return columns
