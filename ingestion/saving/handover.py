"""Which of a save's emails go on in its workflow: each that matches, once, whoever saved it."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property

from django.db.models import Exists, OuterRef, Q

from core.text import fingerprint
from core.wake import wake_triggers
from ingestion.models import Folder, Listed
from ingestion.saving.edits import Edits
from ingestion.saving.plan import Plan
from ingestion.saving.start import Start
from ingestion.sources.base import MailFolder
from records.models import DataObject, Mailbox, SavedEmail
from workflows.editing import definition_of, definition_of_run, only_saves
from workflows.engine.step import Step
from workflows.handling.claims import Cause, Claimant, may_have_handled
from workflows.models import Workflow
from workflows.permissions import sends
from workflows.registry import Item
from workflows.tags import tags_in
from workflows.validation import TRIGGER

TRAVELS_FOR = timedelta(days=1)
_VARYING = ("file_name", "file_type", "data_object")

Records = Mapping[Plan, SavedEmail]


def _variant_of(step: Step) -> str:
    """In a loop, the values that choose its files or their place. Each set has its own work."""
    written = [step.definition.settings.get(name) for name in _VARYING]
    names = sorted(name for name in set(tags_in(written)) if not name.startswith("$"))
    values = [step.scope.variables.get(name) for name in names]
    return fingerprint(values) if step.record.turn and values else ""


class Handover:
    def __init__(
        self, step: Step, workflow: Workflow, mailbox: Mailbox, start: Start, as_trigger: bool
    ) -> None:
        self._step, self._workflow, self._mailbox = step, workflow, mailbox
        self._start, self._as_trigger = start, as_trigger
        in_full = step.run.of_workflow and not as_trigger
        self._definition = definition_of_run(step.run) if in_full else definition_of(workflow)
        key = TRIGGER if as_trigger else step.record.key
        turn, variant = step.record.turn, _variant_of(step)
        self._claimant = Claimant(workflow, self._definition, key, mailbox, turn, variant)
        self._key_of = self._claimant.key_of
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
            and self._key_of(record) not in self._pretended
            and (not self.is_older(record.received) if plan in made else self._may_be_owed(record))
        }
        items = [Item(self._key_of(record), email=record) for record in due.values()]
        new = {item.key for item in self._claimant.new_among(items)}
        return {p: r for p, r in due.items() if self._key_of(r) in new or (again and p in made)}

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
            plan: Item(self._key_of(record), files_of(plan), record)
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
        if not self._as_trigger and may_have_handled(self._workflow, record) and self._sends:
            return Cause.RESTORE
        # A mailbox that was migrated gives old mail a new arrival.
        copies = [each.received for each in plan.copies if each.object_id in self.readable]
        arrived = min([record.received, *copies])
        if self._has_later_steps and (
            self._edits.made_it_match(plan, arrived, folder)
            or self._was_left_out(plan, record, folder)
        ):
            return Cause.EDIT
        return Cause.HELD if record.held else ""

    def _was_left_out(self, plan: Plan, record: SavedEmail, folder: MailFolder) -> bool:
        """Whether it may be mail from before the start, which a migration has made arrive anew.

        That was never saved, so only a vanished message of its size and its day tells.
        """
        since, dated = self._start.since, record.dated
        if not (since and dated and dated < since.at - TRAVELS_FOR):
            return False
        folders = Folder.objects.filter(mailbox=self._mailbox, name=folder.name).order_by("pk")
        vanished = Q(gone=True) | ~Q(folder=folders.last())
        that_day = dated - TRAVELS_FOR, dated + TRAVELS_FOR
        alike = Listed.objects.filter(received__range=that_day, size=plan.message.ref.size)
        return alike.filter(vanished, folder__in=folders).exists()

    @cached_property
    def _sends(self) -> bool:
        return sends([self._definition])

    @cached_property
    def _has_later_steps(self) -> bool:
        return not only_saves(self._definition)

    @cached_property
    def _edits(self) -> Edits:
        start = self._workflow.activated_at if self._as_trigger else self._workflow.start_at
        assert start
        return Edits(self._step, self._workflow, self._mailbox, start, self._as_trigger)
