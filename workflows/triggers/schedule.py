from typing import Any

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from core.schema import Schema
from workflows.registry import Trigger
from workflows.timing import Timing


class ScheduleSettings(Schema):
    schedules: list[Timing] = Field([], max_length=20, title="Schedules")

    @model_validator(mode="before")
    @classmethod
    def _one_written_flat(cls, given: Any) -> Any:
        """`{type: schedule, cron: ...}` is short for a list of one."""
        if not isinstance(given, dict) or not given.keys() & {"cron", "every", "time_zone"}:
            return given
        flat = {name: value for name, value in given.items() if name in Timing.model_fields}
        rest = {name: value for name, value in given.items() if name not in flat}
        if "schedules" in rest:
            raise ValueError("Give each of `schedules` its own cron or every, and time_zone")
        return rest | {"schedules": [flat]}

    @model_serializer(mode="wrap")
    def _one_shown_flat(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        data = dump(self)
        return data["schedules"][0] if len(self.schedules) == 1 else data


SCHEDULE = Trigger(
    name="schedule",
    label="Schedule",
    description="By a cron expression or at an interval, in a time zone.",
    settings=ScheduleSettings,
    timings=lambda settings: settings.schedules,
    lacks=lambda settings: "" if settings.schedules else "It needs a schedule before it will run.",
)
MANUAL = Trigger("manual", "Manual", "Only when someone runs it.", Schema, unattended=False)
