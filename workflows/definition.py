"""The shape of a workflow, as a file and as a stored version."""

from typing import Annotated, Any, Literal

from pydantic import Field

from core.schema import Schema
from workflows.timing import Timing


class ManualTrigger(Schema):
    type: Literal["manual"]


class ScheduleTrigger(Timing):
    type: Literal["schedule"]


class StepDefinition(Schema):
    action: str
    settings: dict[str, Any] = Field({}, alias="with")


class Definition(Schema):
    name: str = Field(min_length=1, max_length=200)
    trigger: Annotated[ManualTrigger | ScheduleTrigger, Field(discriminator="type")] = (
        ManualTrigger(type="manual")
    )
    steps: list[StepDefinition] = []

    def as_data(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)
