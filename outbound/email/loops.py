"""Whom a step must not write to, because the message could start it again."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary, proxy

from core.iterables import batched
from ingestion.mailbox.address import address_of
from outbound.email.loop_caps import Caps
from records.models import Automation, Mailbox, SavedEmail
from workflows.engine.step import Step
from workflows.models import TRIGGER_PATH, Run
from workflows.table import Row, Table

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
        return _causes({row.record for row in self._step.rows() if row.record})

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
        return {self._input[row.record]} if row.record and row.record in self._input else set()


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
        start = Table(run.steps.filter(path=TRIGGER_PATH).first())
        if emails := [row.record for row in start[:1] if row.record]:
            return emails
        earlier = run.event.cause.get("run", 0) if run.event else 0
        run = Run.objects.filter(pk=earlier, pk__lt=run.pk).select_related("event").first()
    return []
