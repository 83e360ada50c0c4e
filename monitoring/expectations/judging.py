"""Which state a day's delivery is in, by what is saved and the last look into the mailbox."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import chain

from django.utils import timezone

from ingestion.saving.filters import Rules
from ingestion.sender_checks.holds import SenderSettings
from monitoring.expectations import arrivals
from monitoring.expectations.arrivals import Arrival, Flaw, MailReader
from monitoring.expectations.sorting import SETTLED, Sorted, Sorter
from monitoring.expectations.timetable import Period, Timetable, WorkspaceDays
from monitoring.models import DeliveryState as State
from monitoring.models import DueDay, Expectation
from records.models import SavedEmail

# For the rows of a late file to be loaded, which may show that it is for another day.
TIME_TO_LOAD = timedelta(hours=1)
UNREAD = "The mailbox has not been read since the deadline."


@dataclass(frozen=True)
class Evidence:
    """What the saved mail shows of a period."""

    lacking: list[str]  # The required names with no file. An empty one stands for the email.
    flaws: list[Flaw]
    email: SavedEmail | None  # The one with the first flaw, or else the last that was needed.
    elsewhere: list[SavedEmail]  # They came in the period, with an earlier day's files.
    remark: str


class Judge:
    def __init__(
        self,
        expectation: Expectation,
        read: MailReader = arrivals.saved_from,
        shared: WorkspaceDays | None = None,
    ) -> None:
        self.expectation, self.settings = expectation, expectation.settings
        self.timetable = Timetable(self.settings, shared)
        senders = SenderSettings(require_verified_sender=self.settings.require_verified_sender)
        self.demand = senders.demand(Rules(self.settings).reads_sender)
        self.sorter = Sorter(
            expectation, self.timetable, lambda each: not self._flaw(each, []), read
        )
        self.first_day = self.timetable.day_of(expectation.changed_at or expectation.created_at)

    def period(self, day: date) -> Period | None:
        period = self.timetable.period(day)
        return period if day >= self.first_day else None

    def as_stored(self, row: DueDay) -> DueDay:
        if row.pk:
            return row
        if not (period := self.period(row.day)):
            row.state = State.NOT_DUE
        elif period.due < timezone.now():
            row.state, row.reason = State.CANNOT_TELL, UNREAD
        return row

    def is_final(self, row: DueDay) -> bool:
        """What arrived stays so once its period is over, though its runs be pruned."""
        period = self.period(row.day)
        over = not period or period.closes <= timezone.now()
        if period and row.arrived_at and row.arrived_at >= period.closes:
            over = row.arrived_at + TIME_TO_LOAD <= timezone.now()
        past = row.day < self.timetable.today()
        settled = over and past and row.state in SETTLED
        return row.state == State.WAIVED or (settled and not arrivals.was_undone(row.email_id))

    def afresh(self, row: DueDay) -> DueDay:
        """Brings the row up to date, without saving it."""
        if self.is_final(row):
            return row
        if period := self.period(row.day):
            self.decide(row, period, self.evidence(period))
        elif not row.pk or row.day >= self.timetable.today():
            row.state, row.reason, row.due_at = State.NOT_DUE, "", None
        return row

    def evidence(self, period: Period) -> Evidence:
        lacking, chosen, elsewhere = [], [], []
        for pattern in self.settings.files or [""]:
            came = self.sorter.sort(period, pattern)
            elsewhere += [each for each in came if each.day != period.day]
            if choice := self._choice(period, pattern, came):
                chosen.append(choice)
            else:
                lacking.append(pattern)
        flawed = [(flaw, each.arrival.email) for flaw, each in chosen if flaw]
        flawed.sort(key=lambda pair: pair[0].passing)
        gone = [each.arrival.email for each in elsewhere]
        needed = [each.arrival.email for _, each in chosen]
        needed = needed or [email for email in self.sorter.emails(period) if email not in gone]
        email = flawed[0][1] if flawed else max(needed, key=_arrival, default=None)
        remarks = [each.remark for _, each in chosen]
        if lacking:
            remarks = [f"What came is for {each.day}." for each in elsewhere]
        remark = next(filter(None, remarks), "")
        return Evidence(lacking, [flaw for flaw, _ in flawed], email, gone, remark)

    def _choice(
        self, period: Period, pattern: str, came: list[Sorted]
    ) -> tuple[Flaw | None, Sorted] | None:
        """The day's first sound copy, or else its latest attempt."""
        own = (each for each in came if each.day == period.day)
        choice, known = None, None
        for each in chain(own, self.sorter.came_after(period, pattern)):
            known = self._earlier(period, pattern, came) if known is None else known
            choice = self._flaw(each.arrival, known), each
            if not choice[0]:
                break
        return choice

    def _earlier(self, period: Period, pattern: str, came: list[Sorted]) -> list[set[str]]:
        """The contents that a new file should not have."""
        if self.settings.allow_identical:
            return []
        last = self.sorter.came_in(next(self.timetable.periods_before(period)), pattern)
        late = [each.arrival for each in came if each.day != period.day]
        return [each.hashes for each in [*last, *late]]

    def _flaw(self, arrival: Arrival, known: list[set[str]]) -> Flaw | None:
        flaw = arrivals.flaw_in_email(arrival.email, self.demand)
        flaw = flaw or arrivals.flaw_in_files(arrival)
        is_stale = (
            arrival.hashes and arrival.hashes in known and not arrivals.is_nil_return(arrival)
        )
        if not flaw and is_stale:
            return Flaw(f"{arrival.parts[0].name} is identical to the last period's.")
        return flaw or arrivals.flaw_in_loading(arrival, self.expectation)

    def decide(self, row: DueDay, period: Period, evidence: Evidence) -> None:
        row.due_at, row.email = period.due, evidence.email
        row.arrived_at = evidence.email.received if evidence.email else None
        row.state, reason = self._state(row, period, evidence)
        row.reason = f"{reason} {evidence.remark}".strip()

    def _state(self, row: DueDay, period: Period, evidence: Evidence) -> tuple[State, str]:
        overdue, email = timezone.now() > period.due, evidence.email
        due, flaw = self.timetable.written(period.due), next(iter(evidence.flaws), None)
        if flaw and not flaw.passing:
            return State.ATTENTION, flaw.reason
        if email and not evidence.lacking:
            if flaw:
                return State.ATTENTION if overdue and not flaw.brief else State.WAITING, flaw.reason
            arrived = self.timetable.written(email.received)
            if email.received > period.due:
                return State.LATE, f"It was due by {due}, and arrived at {arrived}."
            return State.ARRIVED, f"It arrived at {arrived}."
        lacks = f"Still to come: {', '.join(evidence.lacking)}."
        if not overdue:
            return (State.INCOMPLETE, lacks) if email else (State.WAITING, f"It is due by {due}.")
        if not row.looked_at or row.looked_at < period.due:
            return State.CANNOT_TELL, f"{UNREAD} {row.look_error}".strip()
        if row.sighting:
            return State.ATTENTION, row.sighting
        if email:
            return State.INCOMPLETE, f"It was due by {due}. {lacks}"
        return State.MISSING, f"It was due by {due}, and is in none of the mailbox's folders."


def _arrival(email: SavedEmail) -> datetime:
    return email.received
