"""On which days a delivery is due, and which day's an email is."""

from calendar import monthrange
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property
from typing import get_args
from zoneinfo import ZoneInfo

from django.utils import timezone

from common.errors import InvalidInput
from core.models import Workspace
from monitoring.expectations.settings import ExpectationSettings, Weekday, calendar_named
from monitoring.models import Holiday

DAY = timedelta(days=1)
YEARS = range(1970, 2200)


@dataclass(frozen=True)
class Period:
    """Mail from `opens` until `closes` is this day's. One period closes as the next opens."""

    day: date
    opens: datetime
    due: datetime
    closes: datetime


class WorkspaceDays:
    """Read when first needed, so that the timetables of one page can share them."""

    @cached_property
    def zone(self) -> str:
        return Workspace.current().time_zone

    @cached_property
    def holidays(self) -> set[date]:
        return set(Holiday.objects.values_list("day", flat=True))


class Timetable:
    def __init__(self, settings: ExpectationSettings, shared: WorkspaceDays | None = None) -> None:
        self._settings, shared = settings, shared or WorkspaceDays()
        self.zone = ZoneInfo(settings.time_zone or shared.zone)
        self._calendar = calendar_named(settings.calendar)
        self._own = shared.holidays

    def day_of(self, moment: datetime) -> date:
        return moment.astimezone(self.zone).date()

    def today(self) -> date:
        return self.day_of(timezone.now())

    def written(self, moment: datetime) -> str:
        return f"{moment.astimezone(self.zone):%Y-%m-%d %H:%M %Z}"

    def is_due(self, day: date) -> bool:
        settings = self._settings
        if settings.repeat == "weekly":
            return day == self._weekly(day)
        if settings.repeat == "business_days":
            return self._is_business_day(day)
        month = (day.replace(day=each + 1) for each in range(monthrange(day.year, day.month)[1]))
        days = list(filter(self._is_business_day, month))
        if settings.repeat == "nth_business_day":
            days = days[: settings.business_day]
        return day in days[-1:]

    def _is_business_day(self, day: date) -> bool:
        return day not in self._own and self._calendar.is_working_day(day)

    def _weekly(self, until: date) -> date:
        """The due day that follows from the last such weekday."""
        weekday = get_args(Weekday).index(self._settings.weekday)
        day = until - DAY * ((until.weekday() - weekday) % 7)
        if day in self._own or day in self._calendar:
            while not self._is_business_day(day):
                day += DAY
        return day

    def after(self, day: date, step: timedelta = DAY) -> date:
        day += step
        while not self.is_due(day):
            day += step
        return day

    def before(self, day: date) -> date:
        return self.after(day, -DAY)

    def period(self, day: date) -> Period | None:
        if day.year not in YEARS:
            raise InvalidInput(f"Choose a day from {YEARS[0]} to {YEARS[-1]}.", field="day")
        if not self.is_due(day):
            return None
        return Period(day, self._opens(day), self._due(day), self._opens(self.after(day)))

    def periods_before(self, period: Period) -> Iterator[Period]:
        while True:
            day = self.before(period.day)
            yield (period := Period(day, self._opens(day), self._due(day), period.opens))

    def periods_after(self, period: Period) -> Iterator[Period]:
        while True:
            day = self.after(period.day)
            closes = self._opens(self.after(day))
            yield (period := Period(day, period.closes, self._due(day), closes))

    def business_days(self, since: date, until: date) -> int:
        """1 from Friday to Monday. Backwards, it counts every day."""
        days = (until - since).days
        passed = (until - DAY * back for back in range(days))
        return days if days < 0 else sum(map(self._is_business_day, passed))

    def _at(self, day: date, clock: time) -> datetime:
        """Of a time that the clocks skip or repeat, the later reading: nobody is blamed early."""
        local = datetime.combine(day, clock, self.zone)
        return max(local.replace(fold=fold).astimezone(UTC) for fold in (0, 1))

    def _due(self, day: date) -> datetime:
        return self._at(day, time.fromisoformat(self._settings.due_time))

    def _opens(self, day: date) -> datetime:
        settings, due, last = self._settings, self._due(day), self._due(self.before(day))
        if settings.hours_early:
            return max(due - timedelta(hours=settings.hours_early), last + timedelta(seconds=1))
        # Due at midnight, it can only come the day before.
        if settings.repeat == "business_days" and settings.due_time != "00:00":
            return self._at(day, time.min)
        return last + (due - last) / 2
