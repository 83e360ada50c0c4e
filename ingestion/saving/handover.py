"""Which of a save's emails go on in its workflow: each that matches, once, whoever saved it."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from datetime import datetime
from functools import cached_property

from django.db.models import Exists, OuterRef, Q

from core.wake import wake_triggers
from ingestion.saving.edits import Edits
from ingestion.saving.plan import Plan
from ingestion.saving.start import Start
from ingestion.sources.base import MailFolder
from records.models import DataObject, Mailbox, SavedEmail
from workflows.definition import each_step
from workflows.editing import definition_of, definition_of_run
from workflows.engine.step import Step
from workflows.handling.claims import Cause, Claimant, may_have_handled
from workflows.models import Workflow
from workflows.registry import ACTIONS, Item
from workflows.validation import TRIGGER

Records = Mapping[Plan, SavedEmail]


class Handover:
    def __init__(
        self, step: Step, workflow: Workflow, mailbox: Mailbox, start: Start, as_trigger: bool
    ) -> None:
        self._step, self._workflow, self._mailbox = step, workflow, mailbox
        self._start, self._as_trigger = start, as_trigger
        in_full = step.run.of_workflow and not as_trigger
        self._definition = definition_of_run(step.run) if in_full else definition_of(workflow)
        key = TRIGGER if as_trigger else step.record.key
        self._claimant = Claimant(workflow, self._definition, key, mailbox, step.record.turn)
        # Before the upgrade, a trigger's events told all that it had, whoever saved it.
        self._handled_up_to = 0 if as_trigger else workflow.handled_up_to
        self._pretended: set[str] = set()
        # By cause, those that wait for a decision.
        self.undecided: Counter[str] = Counter()

    @cached_property
    def readable(self) -> list[int]:
        """The data objects whose records count for it. Others never show."""
        found = DataObject.objects.visible_to(self._step.run.user).filter(vault__owner=None)
        for author in self._step.scope.authors:
            found = found.filter(pk__in=DataObject.objects.visible_to(author))
        return list(found.values_list("pk", flat=True))

    def is_older(self, received: datetime) -> bool:
        """It is saved, but goes no further and sets nothing off."""
        return received < self._start.of_new_saves

    def owed(self) -> Q:
        """Of the ledger's outcomes, those whose record it has yet to hand over."""
        claims = self._claimant.emails.filter(fingerprint=OuterRef("email__fingerprint"))
        withheld = Q(email__held=True) | Q(email__rejected=True)
        had = claims.exclude(cause=Cause.HELD)
        return (
            Q(email__received__gte=self._start.of_saved, email__gt=self._handled_up_to)
            & ~Exists(had)
            & ~(withheld & Exists(claims))
        )

    def due_among(self, records: Records, made: Collection[Plan], again: bool) -> Records:
        """Those that it has yet to have. With `again`, also all that were saved anew."""
        due = {
            plan: record
            for plan, record in records.items()
            if not plan.message.waiting
            and record.fingerprint not in self._pretended
            and (not self.is_older(record.received) if plan in made else self._may_be_owed(record))
        }
        items = [Item(record.fingerprint, email=record) for record in due.values()]
        new = {item.key for item in self._claimant.new_among(items)}
        return {p: r for p, r in due.items() if r.fingerprint in new or (again and p in made)}

    def _may_be_owed(self, record: SavedEmail) -> bool:
        return record.received >= self._start.of_saved and record.pk > self._handled_up_to

    def claim(
        self,
        due: Records,
        files_of: Callable[[Plan], list[int]],
        folders: Mapping[str, MailFolder],
        again: bool,
    ) -> list[Plan]:
        """Gives those that go on now. A trigger's get a run each, later, oldest first."""
        items = {
            plan: Item(record.fingerprint, files_of(plan), record)
            for plan, record in sorted(due.items(), key=lambda e: (e[1].received, e[1].sequence))
        }
        for plan, item in items.items():
            cause = self._waits_for(plan, due[plan], folders[plan.message.ref.folder])
            items[plan] = replace(item, waits_for=cause)
            self.undecided[cause] += 1
        step = self._step
        if step.dry_run:
            self._pretended.update(item.key for item in items.values())
            going = {item.key for item in items.values() if not item.waits_for}
        else:
            run = None if self._as_trigger else step.run
            going = self._claimant.claim(list(items.values()), run, again=again)
            if going and self._as_trigger:
                wake_triggers()
        return [plan for plan in due if items[plan].key in going]

    def _waits_for(self, plan: Plan, record: SavedEmail, folder: MailFolder) -> str:
        if record.rejected:
            return Cause.HELD
        # A trigger's run starts cancelled instead.
        if not self._as_trigger and may_have_handled(self._workflow, record):
            return Cause.RESTORE
        # A mailbox that was migrated gives old mail a new arrival.
        copies = [each.received for each in plan.copies if each.object_id in self.readable]
        arrived = min([record.received, *copies])
        if self._has_later_steps and self._edits.made_it_match(plan, arrived, folder):
            return Cause.EDIT
        return Cause.HELD if record.held else ""

    @cached_property
    def _has_later_steps(self) -> bool:
        actions = (ACTIONS.get(step.action) for _, step in each_step(self._definition.steps))
        return self._as_trigger or not all(action and action.brings_in for action in actions)

    @cached_property
    def _edits(self) -> Edits:
        start = self._workflow.activated_at if self._as_trigger else self._workflow.start_at
        assert start
        return Edits(self._step, self._workflow, self._mailbox, start, self._as_trigger)
