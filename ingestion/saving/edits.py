"""Tells whether an email matches a workflow only because of an edit on a later day."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import Any

from django.utils import timezone
from pydantic import ValidationError

from core.errors import SparkError
from core.text import folded
from ingestion.saving.filters import MailFilter
from ingestion.saving.plan import Plan
from ingestion.saving.rules import Rules
from ingestion.saving.settings import Choice
from ingestion.sources.base import MailFolder
from records.models import Mailbox
from workflows.definition import Definition, each_step
from workflows.engine.step import Step
from workflows.models import Version, Workflow, midnight
from workflows.registry import ACTIONS
from workflows.validation import TRIGGER

_CHOOSING = {field.alias or name for name, field in Choice.model_fields.items()}

Written = Mapping[str, Any]  # Settings as a version has them, tags and all.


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
    used = workflow.versions.filter(number__gte=workflow.used_from or 0).order_by("number")
    return list(used) if workflow.used_from else []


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
        wanted, name = folded(old.folder.strip("/")) or "inbox", folded(folder.name)
        in_folder = wanted in (name, folded(folder.id)) or (wanted == "inbox" and folder.is_inbox)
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
        or rules.judge_content(plan.email, plan.message.not_saved, files)
    )


def note_filters(mailbox: Mailbox) -> None:
    """A connection keeps no versions, so each save writes down the filters that it finds."""
    filters = mailbox.connection.filters if mailbox.connection else {}
    if not mailbox.filter_history or mailbox.filter_history[-1][1] != filters:
        mailbox.filter_history.append([timezone.now().isoformat(), filters])
        mailbox.save(update_fields=["filter_history"])
