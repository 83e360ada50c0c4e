"""Whom a step must not write to, because the message could start it again."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from weakref import WeakKeyDictionary, proxy

from django.db.models import Count, Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Lower

from common.iterables import batched
from core import prepared
from ingestion.mailbox.address import address_of
from outbound.email.delivery_log import MAY_HAVE_GONE
from outbound.models import SentEmail
from records.models import Automation, Mailbox, SavedEmail
from workflows.engine.step import Step
from workflows.models import TRIGGER_PATH, Handling, Run
from workflows.table import Row, Table

PERIOD = timedelta(hours=24)
# Runs are counted, not messages: each turn of a loop is a run, and a long mailing is only one.
MOST_RUNS = 1000
MOST_ANSWERS = 200


def _written_to(since: datetime, before: int, least: int) -> QuerySet[SentEmail, tuple[str, int]]:
    saved_mail = Exists(SavedEmail.objects.filter(run_id=OuterRef("pk")))
    had_mail = Exists(Handling.objects.filter(run=OuterRef("pk")))
    runs = Run.objects.filter(
        Q(trigger__in=["email_received", "file_received"]) | saved_mail | had_mail,
        created_at__gte=since,
        pk__lt=before,
    )
    sent = SentEmail.objects.filter(run__in=runs, state__in=MAY_HAVE_GONE)
    counts = sent.values_list(Lower("recipient")).annotate(runs=Count("run", distinct=True))
    return counts.filter(runs__gte=least)


class Caps:
    """Counts back from when the run was made, so that resuming it gives the same answers."""

    def __init__(self, run: Run) -> None:
        self._run, self._since = run, run.created_at - PERIOD

    @cached_property
    def _busy(self) -> dict[str, int]:
        """How many mail-driven runs wrote to each address that may be at a cap."""
        return dict(prepared.fetch(_written_to, self._since, self._run.pk, MOST_ANSWERS))

    @cached_property
    def _answering(self) -> set[str]:
        """Those of them that have written to SPARK as often."""
        emails = SavedEmail.objects.filter(
            from_address__in=self._busy, saved_at__range=(self._since, self._run.created_at)
        )
        counts = emails.values_list("from_address").annotate(emails=Count("*"))
        return set(dict(counts.filter(emails__gte=MOST_ANSWERS)))

    def reason(self, address: str, is_an_answer: bool) -> str:
        runs = self._busy.get(address, 0)
        if runs >= MOST_RUNS or (runs and is_an_answer and address in self._answering):
            return (
                f"Incoming mail has made SPARK write to it {runs:,} times in 24 hours, which looks "
                "like a loop. Filter out its replies, or send one summary on a schedule."
            )
        return ""


OWN_ADDRESS = "It is the workspace's own Mailbox, so the message would come straight back."
AUTOMATIC_SENDER = "It sent an automatic email, and those are never answered."
# What a message that SPARK sent can come back as.
ECHOES: dict[str, str] = {
    Automation.OWN: "This came from an email that SPARK sent, so sending could start a loop.",
    Automation.BOUNCE: "This came from a bounce, so sending could start a loop.",
    Automation.AUTO_REPLY: "This came from an auto-reply, so sending could start a loop.",
}


@dataclass(frozen=True)
class _Cause:
    """An email that a message would be sent because of."""

    automation: str
    sender: str

    def forbids(self, address: str) -> str:
        if self.automation and address == self.sender:
            return ECHOES.get(self.automation, AUTOMATIC_SENDER)
        return ECHOES.get(self.automation, "")


def why_not(step: Step, row: Row | None, recipients: Iterable[str]) -> dict[str, str]:
    """The bare addresses to leave out, each with a reason. With no row, of the whole input."""
    if step not in _guards:
        _guards[step] = _Guard(proxy(step))
    guard = _guards[step]
    return {each: reason for each in recipients if (reason := guard.reason(each.lower(), row))}


class _Guard:
    """Asks the database once for a step, however many messages that has."""

    def __init__(self, step: Step) -> None:
        self._step = step
        self._own = {address_of(each).lower() for each in Mailbox.objects.exclude(local_part="")}
        self._trigger = set(_causes(trigger_emails(step.run)).values())
        saved = SavedEmail.objects.filter(run_id=step.run.pk)
        has_mail = self._trigger or saved.exists() or step.run.handlings.exists()
        self._caps = Caps(step.run) if has_mail else None

    @cached_property
    def _input(self) -> dict[int, _Cause]:
        return _causes({i.record for row in self._step.origins() for i in row.items if i.record})

    @cached_property
    def _whole_input(self) -> set[_Cause]:
        return set(self._input.values())

    def reason(self, address: str, row: Row | None) -> str:
        if address in self._own:
            return OWN_ADDRESS
        behind = self._behind(row)
        for causes in (self._trigger, behind):
            # One ordinary email among bounces is still worth telling of.
            if causes and all(cause.forbids(address) for cause in causes):
                return min(cause.forbids(address) for cause in causes)
        if not self._caps:
            return ""
        return self._caps.reason(address, _Cause("", address) in (behind or self._trigger))

    def _behind(self, row: Row | None) -> set[_Cause]:
        if row is None:
            return self._whole_input
        return {self._input[item.record] for item in row.items if item.record in self._input}


_guards: WeakKeyDictionary[Step, _Guard] = WeakKeyDictionary()


def _causes(ids: Iterable[int]) -> dict[int, _Cause]:
    return {
        pk: _Cause(automation, sender)
        for batch in batched(ids, 500)
        for pk, automation, sender in SavedEmail.objects.filter(pk__in=batch).values_list(
            "pk", "automation", "from_address"
        )
    }


def trigger_emails(run: Run | None) -> list[int]:
    """The email that started the run, or the run that led to it."""
    while run:
        start = Table(run.step_at(TRIGGER_PATH))
        if emails := [row.record for row in start[:1] if row.record]:
            return emails
        earlier = run.event.cause.get("run", 0) if run.event else 0
        if not earlier:
            break
        run = Run.objects.filter(pk=earlier, pk__lt=run.pk).select_related("event").first()
    return []
