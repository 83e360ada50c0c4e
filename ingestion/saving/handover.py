"""Which of a save's emails go on in its workflow: each that matches, once, whoever saved it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any

from django.db.models import Exists, OuterRef, Q
from django.utils import timezone
from pydantic import ValidationError

from common.errors import SparkError
from common.text import fingerprint, folded
from core import prepared
from core.background import wake_triggers
from formats.containers.unpack import as_unpacked
from formats.mime.envelope import last_relayed
from ingestion.models import Folder, Listed
from ingestion.saving.filters import ALL_TIME, BEFORE_ACTIVATION, MailFilter, Rules, Since
from ingestion.saving.plan import Plan
from ingestion.saving.settings import Choice
from ingestion.sources.base import MailFolder, folder_meant
from records.models import DataObject, Mailbox, SavedEmail
from workflows.access import sends
from workflows.definitions.activation import BEFORE_ALL_MAIL
from workflows.definitions.editing import only_saves
from workflows.definitions.schema import Definition, each_step
from workflows.definitions.validation import TRIGGER
from workflows.definitions.versions import definition_of, definition_of_run
from workflows.engine.step import Step
from workflows.handling.claims import Cause, Claimant, EarlierClaims, may_have_handled
from workflows.models import Version, Workflow, midnight
from workflows.registry import ACTIONS, Item
from workflows.tags import tags_in

BEFORE_START = "Arrived before the workflow's start"
# Mail that was on its way for no longer than this when the workflow started is new.
IN_TRANSIT, DAY = timedelta(hours=1), timedelta(days=1)
# Mail that reached its folder this long after its delivery was copied there.
COPIED_AFTER = timedelta(minutes=5)
_CHOOSING = {field.alias or name for name, field in Choice.model_fields.items()}
_VARYING = ("file_name", "file_type", "data_object")

Written = Mapping[str, Any]  # Settings as a version has them, tags and all.
Records = Mapping[Plan, SavedEmail]


@dataclass(frozen=True)
class Start:
    # Earlier mail is not even saved.
    since: Since | None = None
    # Earlier mail goes no further, if this save is the one to save it,
    of_new_saves: datetime = ALL_TIME[0]
    # and if it was saved before.
    of_saved: datetime = ALL_TIME[0]
    # Earlier mail was never wanted, though a migration may bring it within the step's own dates.
    of_dates: datetime = ALL_TIME[0]

    @property
    def of_migrated(self) -> datetime:
        return max(self.of_new_saves, self.of_dates)


def of_trigger(workflow: Workflow) -> Start:
    """Providers give arrival in whole seconds."""
    at = (workflow.activated_at or BEFORE_ALL_MAIL).replace(microsecond=0)
    return Start(Since(at, BEFORE_ACTIVATION), at, at)


def of_step(workflow: Workflow, settings: MailFilter, tried: datetime | None = None) -> Start:
    """`tried` is a start that a dry run tries out."""
    at = tried or workflow.start_at
    if settings.has_dates:
        first, _ = Rules(settings).window
        return Start(of_dates=min(first, workflow.activated_at or first))
    if at <= BEFORE_ALL_MAIL:
        return Start()
    chosen = tried or not workflow.saves_older
    return Start(Since(at, BEFORE_START) if chosen else None, at, at)


def of_backfill(workflow: Workflow, settings: MailFilter) -> Start:
    """Save All Emails, run by hand: a request for the history."""
    return Start(of_saved=of_step(workflow, settings).of_saved)


@dataclass(frozen=True)
class _Edit:
    day: datetime  # Its midnight.
    before: list[Written]  # The step's settings, or those of the steps that it replaced.


def _choosing(settings: Written) -> Written:
    return {name: value for name, value in settings.items() if name in _CHOOSING}


def _saves_in(definition: Definition) -> dict[str, Written]:
    """By id."""
    steps = [step for _, step in each_step(definition.steps)]
    saves = {s.id: s.settings for s in steps if s.action in ACTIONS and ACTIONS[s.action].brings_in}
    saves |= {TRIGGER: definition.trigger} if definition.trigger_type == "email_received" else {}
    return {id: _choosing(settings) for id, settings in saves.items()}


def _versions_in_use(workflow: Workflow) -> list[Version]:
    if not workflow.used_from:
        return []
    return prepared.fetch(
        lambda pk, since: Version.objects.filter(workflow=pk, number__gte=since).order_by("number"),
        workflow.pk,
        workflow.used_from,
    )


def _edits_of(workflow: Workflow, id: str, now: Written) -> Iterator[_Edit]:
    history = [(each.created_at, _saves_in(each.parsed)) for each in _versions_in_use(workflow)]
    history += [(timezone.now(), history[-1][1] | {id: now})] if history else []
    for (_, before), (at, after) in pairwise(history):
        gone = [settings for key, settings in before.items() if key not in history[-1][1]]
        if before.get(id) != after.get(id):
            yield _Edit(midnight(at), [before[id]] if id in before else gone)


class Edits:
    """Of one save in one workflow, and of its connection's filters."""

    def __init__(
        self, step: Step, top: Workflow, mailbox: Mailbox, start: datetime, as_trigger: bool
    ) -> None:
        self._step, self._mailbox, self._start = step, mailbox, start
        self._now = _choosing(step.definition.settings)
        nested = not as_trigger and step.scope.workflows[-1] != top.pk
        own = Workflow.objects.filter(pk=step.scope.workflows[-1]).first() if nested else top
        id = TRIGGER if as_trigger else step.definition.id
        if as_trigger:
            self._now = _choosing(top.version.parsed.trigger)
        self._edits = list(_edits_of(own, id, self._now)) if own else []
        versions = _versions_in_use(top)
        # The step that runs a nested workflow may itself have come with an edit.
        caller = step.record.key.partition("/")[0]
        added = next((each for each in versions if caller in each.step_ids.values()), None)
        self._called_from = midnight(added.created_at) if nested and added else None
        if added and added == versions[0]:
            self._called_from = None
        self._filters = [
            (midnight(at), Rules(MailFilter.model_validate(before)))
            for (_, before), (changed, _) in pairwise(mailbox.filter_history)
            if versions and (at := datetime.fromisoformat(changed)) > versions[0].created_at
        ]

    def made_it_match(self, plan: Plan, arrived: datetime, folder: MailFolder) -> bool:
        if self._called_from and arrived < self._called_from:
            return True
        rules = next((rules for day, rules in self._filters if arrived < day), None)
        if rules and not _passes(rules, plan, arrived):
            return True
        edit = next((each for each in self._edits if arrived < each.day), None)
        return bool(edit and not any(self._took(s, plan, arrived, folder) for s in edit.before))

    def _took(self, written: Written, plan: Plan, arrived: datetime, folder: MailFolder) -> bool:
        try:
            old = Choice.model_validate(self._step.tags.fill(dict(written)))
        except (SparkError, ValidationError):
            return False
        wanted, name = folder_meant(old.folder), folded(folder.name)
        in_folder = wanted in (name, folded(folder.id), folder.alias, "inbox" * folder.is_inbox)
        return (
            folded(old.mailbox) == folded(self._mailbox.name)
            and (in_folder or (old.include_subfolders and name.startswith(f"{wanted}/")))
            and (old.has_dates or arrived >= self._start)
            and (not old.only_unread or bool(self._now.get("only_unread")))
            and _passes(Rules(old), plan, arrived)
        )


def _passes(rules: Rules, plan: Plan, arrived: datetime) -> bool:
    files = [each.part for each in plan.parts if not each.inside]
    return rules.covers(arrived) and not (
        rules.judge_envelope(plan.email.envelope)
        or rules.judge_content(as_unpacked(plan.email, files), plan.message.not_saved, files)
    )


def note_filters(mailbox: Mailbox) -> None:
    """A connection keeps no versions, so each save writes down the filters that it finds."""
    filters = mailbox.connection.filters if mailbox.connection else {}
    if not mailbox.filter_history or mailbox.filter_history[-1][1] != filters:
        mailbox.filter_history.append([timezone.now().isoformat(), filters])
        mailbox.save(update_fields=["filter_history"])


def _variant_of(step: Step) -> str:
    """In a loop, the values that choose its files or their place. Each set has its own work."""
    written = [step.definition.settings.get(name) for name in _VARYING]
    names = sorted(name for name in set(tags_in(written)) if not name.startswith("$"))
    values = [step.scope.variables.get(step.tags.variable_for(name) or name) for name in names]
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
        self._previewed: set[str] = set()
        self._earlier = EarlierClaims()  # Of the batch in hand, from `due_among` to `claim`.
        self._lost_one_of = lru_cache(self._has_lost_one_of)
        # By cause, those that wait for a decision.
        self.undecided: Counter[str] = Counter()

    @cached_property
    def readable(self) -> list[int]:
        """The data objects whose records count for it. Others never show."""
        found = DataObject.objects.visible_to(self._step.run.actor).filter(vault__owner=None)
        for author in self._step.scope.authors:
            found = found.filter(pk__in=DataObject.objects.visible_to(author))
        return list(found.values_list("pk", flat=True))

    def is_older(self, received: datetime) -> bool:
        """It is saved, but goes no further and sets nothing off."""
        return received < self._start.of_new_saves

    def was_migrated(self, plan: Plan, arrived: datetime, folder: MailFolder) -> bool:
        """Whether it is mail from before the start, which a migration has made arrive anew.

        That was never saved, and a new server may rebuild it, but its Received fields stay.
        """
        start = self._start.of_migrated
        if start == ALL_TIME[0] or not self._mailbox.connection:
            return False
        sent = plan.first_relayed or plan.email.envelope.dated
        if not (sent and sent < min(start, arrived - IN_TRANSIT)):
            return False
        # A sender's clock may be wrong, so Date counts only if a message of that day has vanished.
        return bool(plan.first_relayed) or self._lost_one_of(sent, folder.name)

    def _has_lost_one_of(self, dated: datetime, folder: str) -> bool:
        folders = Folder.objects.filter(mailbox=self._mailbox).order_by("pk")
        vanished = Q(gone=True) | ~Q(folder=folders.filter(name=folder).last())
        that_day = Q(received__range=(dated - DAY, min(dated + DAY, self._start.of_migrated)))
        alike = Listed.objects.filter(that_day | Q(received=None), folder__in=folders)
        return alike.filter(vanished).exists()

    def owed(self, record: str = "email__") -> Q:
        """The rows whose record it has yet to hand over. `record` leads from such a row to it."""
        claims = self._claimant.emails.filter(fingerprint=OuterRef(f"{record}fingerprint"))
        held_back = Q((f"{record}held", True)) | Q((f"{record}rejected", True))
        had = claims.exclude(cause=Cause.HELD)
        return (
            Q((f"{record}received__gte", self._start.of_saved))
            & Q((f"{record}pk__gt", self._handled_up_to))
            & ~Exists(had)
            & ~(held_back & Exists(claims))
        )

    def due_among(self, records: Records, made: Collection[Plan], again: bool) -> Records:
        """Those that it has yet to have. With `again`, also all that were saved anew."""
        due = {
            plan: record
            for plan, record in records.items()
            if not plan.message.waiting
            and self._key_of(record) not in self._previewed
            and (not self.is_older(record.received) if plan in made else self._may_be_owed(record))
        }
        items = [Item(self._key_of(record), email=record) for record in due.values()]
        self._earlier = self._claimant.earlier_claims(items)
        new = {item.key for item in items if self._earlier.allow(item)}
        return {p: r for p, r in due.items() if self._key_of(r) in new or (again and p in made)}

    def _may_be_owed(self, record: SavedEmail) -> bool:
        return record.received >= self._start.of_saved and record.pk > self._handled_up_to

    def claim(
        self,
        due: Records,
        files_of: Callable[[Plan], list[int]],
        folders: Mapping[str, MailFolder],
        again: bool,
        later: bool = False,
    ) -> list[Plan]:
        """Gives those that go on now. A trigger's get a run each, later, oldest first."""
        items = {
            plan: Item(self._key_of(record), files_of(plan), record)
            for plan, record in sorted(due.items(), key=lambda e: (e[1].received, e[1].sequence))
        }
        for plan, item in items.items():
            folder = folders[plan.message.ref.folder]
            self._backdate(plan, due[plan], folder)
            cause = self._waits_for(plan, due[plan], folder)
            items[plan] = replace(item, waits_for=cause)
            self.undecided[cause] += 1
        step = self._step
        if step.dry_run:
            self._previewed.update(item.key for item in items.values())
            going = {item.key for item in items.values() if not item.waits_for}
        else:
            run = None if self._as_trigger or later else step.run
            going = self._claimant.claim(
                list(items.values()), run, again=again, earlier=self._earlier
            )
            if going and not run:
                wake_triggers()
        return [plan for plan in due if items[plan].key in going]

    def _backdate(self, plan: Plan, record: SavedEmail, folder: MailFolder) -> None:
        """Or else a migrated report would supersede its own correction."""
        if self._step.dry_run or not self._mailbox.connection:
            return
        if self.was_migrated(plan, record.received, folder):
            sent = plan.first_relayed or plan.email.envelope.dated
        else:
            # The last server's, since a sender's clock must not put a correction first.
            sent = last_relayed(plan.message.raw)
            if not (sent and sent < record.received - COPIED_AFTER):
                return
        SavedEmail.objects.filter(pk=record.pk).update(first_received=sent)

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
            or self.was_migrated(plan, arrived, folder)
        ):
            return Cause.EDIT
        return Cause.HELD if record.held else ""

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
