"""Which day an arrival is for: that of its period, unless evidence gives it to an earlier one."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date
from itertools import islice

from django.utils import timezone

from ingestion.saving.filters import MailFilter
from monitoring.expectations import arrivals
from monitoring.expectations.arrivals import Arrival, MailReader
from monitoring.expectations.dating import SUBJECT, Dates, dates_of, is_correction, series_of
from monitoring.expectations.timetable import Period, Timetable
from monitoring.models import DeliveryState as State
from monitoring.models import DueDay, Expectation
from records.models import Attachment, SavedEmail

SETTLED = (State.ARRIVED, State.LATE)
TELLING = set(MailFilter.model_fields)
REACH = 10  # Due days.
SAMPLES = 2  # One would not tell a date that moves from one that stays.

Rows = dict[date, DueDay]
Lags = dict[tuple[object, ...], int]  # Business days, by the place of a date.


@dataclass(frozen=True)
class Sorted:
    arrival: Arrival
    day: date
    remark: str = ""  # For a day that it settles.


class Sorter:
    """It reads each period's mail once, so it serves one check or page."""

    def __init__(
        self,
        expectation: Expectation,
        timetable: Timetable,
        is_sound: Callable[[Arrival], bool],
        read: MailReader,
    ) -> None:
        self._expectation, self._settings = expectation, expectation.settings
        self._timetable, self._is_sound, self._saved_from = timetable, is_sound, read
        self._emails: dict[Period, list[SavedEmail]] = {}
        self._came: dict[Period, dict[str, list[Arrival]]] = defaultdict(dict)
        self._dates: dict[tuple[object, ...], Dates] = {}

    def forget(self, period: Period) -> None:
        self._emails.pop(period, None)
        self._came.pop(period, None)

    def emails(self, period: Period) -> list[SavedEmail]:
        if period not in self._emails:
            self._emails[period] = self._read(period)
        return self._emails[period]

    def _read(self, period: Period) -> list[SavedEmail]:
        settings = self._settings
        saved = self._saved_from(self._expectation.mailbox_id, period.opens, period.closes)
        found = arrivals.emails_for(settings, saved)
        if any(settings.model_dump(include=TELLING, exclude_defaults=True).values()):
            return found
        # Only its files tell such a delivery from other mail.
        return [
            email
            for email in found
            if not settings.files
            or any(arrivals.arrivals_of(each, [email], settings) for each in settings.files)
        ]

    def came_in(self, period: Period, pattern: str) -> list[Arrival]:
        if pattern not in (came := self._came[period]):
            came[pattern] = arrivals.arrivals_of(pattern, self.emails(period), self._settings)
        return came[pattern]

    def came_after(self, period: Period, pattern: str) -> Iterator[Sorted]:
        """What is for this period's day, and came in a later one."""
        for later in islice(self._timetable.periods_after(period), REACH):
            if later.opens > timezone.now():
                return
            yield from (each for each in self.sort(later, pattern) if each.day == period.day)

    def sort(self, period: Period, pattern: str) -> list[Sorted]:
        if not (found := self.came_in(period, pattern)):
            return []
        stored = self._expectation.days.filter(day__lt=period.day).order_by("-day")
        rows = {row.day: row for row in stored[:REACH]}
        dated = [each for one in found for each in self._by_dates(one, period, pattern, rows)]
        last = next(self._timetable.periods_before(period))
        if all(day != last.day for _, day in dated) and self._was_missed(last, pattern, rows):
            unknown = [arrival for arrival, day in dated if not day]
            first = self._first_of_two(unknown, period, pattern, rows)
            return [_after_a_miss(*each, first, last.day, period.day) for each in dated]
        return [Sorted(arrival, day or period.day) for arrival, day in dated]

    def _was_missed(self, period: Period, pattern: str, rows: Rows) -> bool:
        row = rows.get(period.day)
        if not row or row.state == State.WAIVED or row.sighting or _was_met(row, period):
            return False
        return not self.came_in(period, pattern)

    def _samples(
        self, period: Period, pattern: str, rows: Rows
    ) -> list[tuple[date, list[Arrival]]]:
        """The last days whose mail was their own. A waiver accepts what came on its day."""
        sound = (
            each
            for each in islice(self._timetable.periods_before(period), REACH)
            if not (row := rows.get(each.day)) or row.state == State.WAIVED or _was_met(row, each)
        )
        came = ((each.day, self.came_in(each, pattern)) for each in islice(sound, SAMPLES + 1))
        return list(islice((each for each in came if each[1]), SAMPLES))

    # By the dates that it names.

    def _dates_of(self, arrival: Arrival) -> Dates:
        if (key := (arrival.email, *arrival.parts)) not in self._dates:
            self._dates[key] = dates_of(arrival)
        return self._dates[key]

    def _by_dates(
        self, arrival: Arrival, period: Period, pattern: str, rows: Rows
    ) -> list[tuple[Arrival, date | None]]:
        """One email may bring the files of several days."""
        files = _file_by_file(arrival)
        lags = self._usual_lags(period, pattern, rows) if any(map(self._dates_of, files)) else {}
        days = [self._day_of(self._dates_of(each), lags, period, rows) for each in files]
        if len(set(days)) == 1:
            return [(arrival, days[0])]
        latest = max(filter(None, days), default=None)
        parts: dict[date | None, list[Attachment]] = defaultdict(list)
        for each, day in zip(files, days, strict=True):
            parts[day or latest] += each.parts
        return [(Arrival(arrival.email, own), day) for day, own in parts.items()]

    def _usual_lags(self, period: Period, pattern: str, rows: Rows) -> Lags:
        seen = [
            {
                (place, self._timetable.business_days(named, day))
                for arrival in came
                for file in _file_by_file(arrival)
                for place, named in self._dates_of(file).items()
            }
            for day, came in self._samples(period, pattern, rows)
        ]
        shared = set.intersection(*seen) if len(seen) == SAMPLES else set()
        places = [place for place, _ in shared]
        return {place: lag for place, lag in shared if places.count(place) == 1}

    def _day_of(self, dates: Dates, lags: Lags, period: Period, rows: Rows) -> date | None:
        """Of several, the earliest if it is owed: a date of printing makes a late file look new."""
        days = {
            place: day
            for place in dates.keys() & lags.keys()
            if (day := self._fitting(dates[place], lags[place], period, rows))
        }
        if not days:
            return None
        earliest = min(days.values())
        if len(set(days.values())) > 1 and not _is_owed(rows.get(earliest), period):
            return None
        of_files = [day for place, day in days.items() if place[0] != SUBJECT]
        # A subject that is older than its file may be that of a reply.
        return None if of_files and earliest not in of_files else earliest

    def _fitting(self, named: date, lag: int, period: Period, rows: Rows) -> date | None:
        timetable = self._timetable
        if timetable.business_days(named, period.day) == lag:
            return period.day
        earlier = islice(timetable.periods_before(period), REACH)
        fits = next((e for e in earlier if timetable.business_days(named, e.day) == lag), None)
        row = rows.get(fits.day) if fits else None
        if row and row.state == State.WAIVED and lag:
            return None  # After a holiday, the last business day is further back.
        may_be_new = self._settings.allow_identical or named >= timetable.day_of(period.opens)
        if not fits or (may_be_new and (not row or _was_met(row, fits))):
            return None
        return fits.day

    # By their number.

    def _first_of_two(
        self, found: list[Arrival], period: Period, pattern: str, rows: Rows
    ) -> list[Arrival]:
        """With its repeats, if there are two deliveries where one is usual."""
        if len(found) < 2:
            return []
        before = [came for _, came in self._samples(period, pattern, rows)]
        if any(len(came) > 1 for came in before):
            return []
        stale = [came[0].hashes for came in before if came[0].hashes]
        sound = [each for each in found if each.hashes not in stale and self._is_sound(each)]
        sound.sort(key=lambda each: sorted(self._dates_of(each).values(), reverse=True))
        others = [each for each in sound[1:] if self._are_two(sound[0], each)]
        if not others:
            return []
        return [e for e in sound if e not in others and e.hashes == sound[0].hashes]

    def _are_two(self, one: Arrival, other: Arrival) -> bool:
        if series_of(one) != series_of(other) or is_correction(one) or is_correction(other):
            return False
        own, its = self._dates_of(one), self._dates_of(other)
        # With no dates, the second may be a correction that does not say so.
        return any(own[place] != its[place] for place in own.keys() & its.keys())


def _file_by_file(arrival: Arrival) -> list[Arrival]:
    if len(arrival.parts) < 2:
        return [arrival]
    return [Arrival(arrival.email, [part]) for part in arrival.parts]


def _was_met(row: DueDay, period: Period) -> bool:
    """Within its own period."""
    return row.state in SETTLED and bool(row.arrived_at and row.arrived_at < period.closes)


def _is_owed(row: DueDay | None, period: Period) -> bool:
    """As this later period opened."""
    if not row or row.state == State.WAIVED:
        return False
    return not (row.state in SETTLED and row.arrived_at and row.arrived_at < period.opens)


def _after_a_miss(
    arrival: Arrival, day: date | None, first: list[Arrival], missed: date, own: date
) -> Sorted:
    if arrival in first:
        return Sorted(arrival, missed, f"It is the earlier of two in the period of {own}.")
    if day or first:
        return Sorted(arrival, day or own)
    return Sorted(arrival, own, f"It may be the late delivery for {missed}.")
