"""Which state a day's delivery is in, by what is saved and the last look into the mailbox."""

from dataclasses import dataclass
from datetime import date, datetime

from django.utils import timezone

from ingestion.saving.filters import MailFilter, Rules
from ingestion.sender_checks.holds import SenderSettings
from monitoring.expectations import arrivals
from monitoring.expectations.arrivals import Arrival, Flaw
from monitoring.expectations.timetable import Period, Timetable
from monitoring.models import DeliveryState as State
from monitoring.models import DueDay, Expectation
from records.models import SavedEmail

SETTLED = (State.ARRIVED, State.LATE)
TELLING = set(MailFilter.model_fields)
UNREAD = "The mailbox has not been read since the deadline."


@dataclass(frozen=True)
class Evidence:
    """What the saved mail shows of a period."""

    lacking: list[str]  # The required names with no file. An empty one stands for the email.
    flaws: list[Flaw]
    email: SavedEmail | None  # The one with the first flaw, or else the last that was needed.


class Judge:
    def __init__(self, expectation: Expectation) -> None:
        self.expectation, self.settings = expectation, expectation.settings
        self.timetable = Timetable(self.settings)
        senders = SenderSettings(require_verified_sender=self.settings.require_verified_sender)
        self.demand = senders.demand(Rules(self.settings).reads_sender)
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
        emails = self.emails(period)
        last = self.timetable.period(self.timetable.before(period.day))
        compare = emails and last and not self.settings.allow_identical
        earlier = self.emails(last) if compare and last else []
        lacking, chosen = [], []
        for pattern in self.settings.files or [""]:
            known = [each.hashes for each in arrivals.arrivals_of(pattern, earlier, self.settings)]
            found = arrivals.arrivals_of(pattern, emails, self.settings)
            judged = [(self._flaw(each, known), each.email) for each in found]
            if judged:  # The first sound copy, or else the latest attempt.
                chosen.append(next((each for each in judged if not each[0]), judged[-1]))
            else:
                lacking.append(pattern)
        flawed = sorted(((f, email) for f, email in chosen if f), key=lambda pair: pair[0].passing)
        needed = [email for _, email in chosen] or emails
        email = flawed[0][1] if flawed else max(needed, key=_arrival, default=None)
        return Evidence(lacking, [flaw for flaw, _ in flawed], email)

    def emails(self, period: Period) -> list[SavedEmail]:
        found = arrivals.emails_for(self.expectation, self.settings, period.opens, period.closes)
        if any(self.settings.model_dump(include=TELLING, exclude_defaults=True).values()):
            return found
        # Only its files tell such a delivery from other mail.
        patterns = self.settings.files
        return [
            email
            for email in found
            if not patterns
            or any(arrivals.arrivals_of(each, [email], self.settings) for each in patterns)
        ]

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
        row.state, row.reason = self._state(row, period, evidence)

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
