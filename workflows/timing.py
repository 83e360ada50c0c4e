import re
from datetime import UTC, datetime, timedelta
from typing import Self
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import Field, field_validator, model_validator

from core.schema import Schema

INTERVAL = re.compile(r"(\d{1,6}) *(s|seconds?|m|min|minutes?|h|hours?|d|days?)", re.IGNORECASE)
UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


class Timing(Schema):
    """When something recurs: by a cron expression or at an interval."""

    cron: str = Field("", description="Five fields, such as `*/10 6-18 * * MON-FRI`.")
    every: str = Field("", description="An interval, such as `30s`, `10m`, `2h` or `1d`.")
    time_zone: str = Field("UTC", description="Such as `Europe/London`.")

    @field_validator("cron")
    @classmethod
    def _cron_comes_round(cls, cron: str) -> str:
        if cron and len(cron.split()) != 5:
            raise ValueError("Give five fields: minute, hour, day, month and day of the week")
        try:
            if cron and next(CronSim(cron, datetime.now(UTC)), None) is None:
                raise ValueError(f"{cron!r} never comes round")
        except CronSimError as error:
            raise ValueError(f"{cron!r} is not a cron expression ({error})") from None
        return cron

    @field_validator("every")
    @classmethod
    def _is_interval(cls, every: str) -> str:
        match = INTERVAL.fullmatch(every)
        if every and not (match and int(match[1])):
            raise ValueError("Give a number and a unit, such as 30s, 10m, 2h or 1d")
        return every

    @field_validator("time_zone")
    @classmethod
    def _is_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"{name!r} is no time zone. Use one like Europe/London") from None
        return name

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if bool(self.cron) == bool(self.every):
            raise ValueError("A schedule needs either `cron` or `every`")
        return self

    def next_after(self, now: datetime, last_due: datetime | None = None) -> datetime:
        """An interval keeps the rhythm of `last_due`, however many turns were missed."""
        zone = ZoneInfo(self.time_zone)
        if self.cron:
            times = (at.astimezone(UTC) for at in CronSim(self.cron, now.astimezone(zone)))
            return next(at for at in times if at > now)
        match = INTERVAL.fullmatch(self.every)
        assert match
        unit = UNITS[match[2][0].lower()]
        interval = timedelta(**{unit: int(match[1])})
        # Days keep their time on the zone's clock; shorter units are lengths of time.
        start = (last_due or now).astimezone(zone if unit == "days" else UTC)
        due = start + interval * max(1, (now.astimezone(UTC) - start) // interval)
        while due.astimezone(UTC) <= now:
            due += interval
        return due.astimezone(UTC)
