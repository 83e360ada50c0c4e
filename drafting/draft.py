"""A draft: all that was pointed at and proposed. It is never stored, but travels with requests."""

from typing import Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from common.errors import invalid
from common.schema import Id, Schema, Several
from formats.fields.columns import TableOptions
from ingestion.saving.settings import Choice
from monitoring.expectations.settings import Repeat, Weekday
from tables.loading.modes import ModeSettings
from tables.mapping.settings import MOST_COLUMNS, Mapped
from workflows.tags import tags_in


class Check(Schema):
    rule: dict[str, Any] = Field(description="A rule of Check Rows.")
    on: bool = True


class Due(Schema):
    on: bool = True
    due_time: str = Field("09:00", pattern=r"^([01]\d|2[0-3]):[0-5]\d$")
    repeat: Repeat = "business_days"
    weekday: Weekday = "monday"
    business_day: int = Field(1, ge=1, le=23)


class TableDraft(Schema):
    """How mail like a sample becomes rows of a table."""

    email: Id = Field(description="The sample: a saved email.")
    file: Id | None = Field(None, description="One of its attachments. Null means its body.")
    name: str = Field("", max_length=150, description="Of the table, new or existing.")
    rows_from: Literal["table", "values"] = Field(
        "table", description="A table in the document, or one row of its labelled values."
    )
    read: TableOptions = Field(TableOptions(), description="As in Read Table.")
    attachment: Several = Field([], max_length=50, description="The files to read, by pattern.")
    columns: list[Mapped] = Field([], max_length=MOST_COLUMNS, description="As in Map Columns.")
    mail: Choice | None = Field(None, description="Which emails, as in Email Received.")
    load: ModeSettings | None = Field(None, description="What a correction replaces.")
    checks: list[Check] = Field([], max_length=50)
    due: Due | None = Field(None, description="For the expected delivery.")
    workflow: Id | None = Field(None, description="The one that it changes, if it makes none.")
    version: Id | None = Field(None, description="That workflow's, when the draft was made.")

    @model_validator(mode="after")
    def _has_no_tags(self) -> Self:
        """Its words come from a sender, who must not be able to write a workflow's tags."""
        if tag := next(tags_in(self.model_dump(mode="json")), None):
            raise ValueError(f"{{{{{tag}}}}} would be taken for a tag. Build this on the canvas")
        return self

    @property
    def is_table(self) -> bool:
        return self.rows_from == "table"

    @property
    def kept(self) -> list[Mapped]:
        return [each for each in self.columns if not each.drop]

    def but(self, **changes: Any) -> Self:
        try:
            return self.model_validate({**dict(self), **changes})
        except ValidationError as error:
            raise invalid(error) from None

    def reading(self, **changes: Any) -> Self:
        return self.but(read={**dict(self.read), **changes})

    def as_data(self) -> dict[str, Any]:
        return plain(self)


def plain(settings: Schema) -> dict[str, Any]:
    return settings.model_dump(mode="json", exclude_defaults=True)
