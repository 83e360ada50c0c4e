"""The places in a workflow where emails and files come in: its trigger, and its saves."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Q

from common.iterables import batched
from files.models import File
from records.models import SavedEmail
from workflows.definitions.schema import (
    RUN_WORKFLOW,
    Definition,
    StepDefinition,
    each_step,
    tidy_name,
)
from workflows.definitions.validation import TRIGGER
from workflows.models import Handling, Workflow
from workflows.registry import ACTIONS, TRIGGERS
from workflows.table import Column, Row
from workflows.tags import tags_in


@dataclass(frozen=True)
class Source:
    # A step's key. If a variable names the workflow that holds it, only the start of that.
    key: str
    mailbox: str = ""
    looks_up: bool = False
    step: StepDefinition | None = None

    def has(self, key: str) -> bool:
        return key.startswith(self.key) if self.key.endswith("/") else key == self.key

    @property
    def claims(self) -> Q:
        return Q(step__startswith=self.key) if self.key.endswith("/") else Q(step=self.key)


def sources_of(definition: Definition) -> list[Source]:
    trigger = TRIGGERS[definition.trigger_type]
    own = [Source(TRIGGER, str(definition.trigger.get("mailbox", "")))] * bool(trigger.start_for)
    return [*own, *_in_steps(definition)]


def _in_steps(definition: Definition) -> Iterator[Source]:
    for key, step in each_key(definition):
        action = ACTIONS.get(step.action)
        if action and (action.brings_in or action.looks_up):
            yield Source(key, str(step.settings.get("mailbox", "")), action.looks_up, step)
        elif step.action == RUN_WORKFLOW and any(tags_in(step.settings.get("workflow"))):
            yield Source(f"{key}/")


def keys_in(definition: Definition) -> set[str]:
    return {key for key, _ in each_key(definition)}


def each_key(definition: Definition) -> Iterator[tuple[str, StepDefinition]]:
    """Every step, those of the workflows that it runs too."""
    return _each_key(definition, "", {definition.name})


def _each_key(
    definition: Definition, within: str, callers: set[str]
) -> Iterator[tuple[str, StepDefinition]]:
    for _, step in each_step(definition.steps):
        yield (key := within + step.id), step
        name = tidy_name(str(step.settings.get("workflow", "")))
        if step.action == RUN_WORKFLOW and name not in callers:
            for inner in Workflow.objects.filter(name=name):
                yield from _each_key(inner.version.parsed, f"{key}/", callers | {name})


def source_for(handling: Handling, sources: list[Source]) -> str | None:
    """The key of the source that takes this item today. Empty if the whole run is its source."""
    if not handling.step or any(each.has(handling.step) for each in sources):
        return handling.step
    if not handling.fingerprint:
        return ""
    saves = [each for each in sources if not (each.looks_up or each.key.endswith("/"))]
    mailbox = handling.mailbox.name if handling.mailbox else None
    return next((each.key for each in sorted(saves, key=lambda s: s.mailbox != mailbox)), None)


EMAIL_COLUMNS: list[Column] = [
    {"name": "Subject", "type": "text"},
    {"name": "From", "type": "text"},
    {"name": "Received", "type": "datetime"},
    {"name": "Attachments", "type": "list"},
    {"name": "Record ID", "type": "number"},
]


def email_row(
    subject: str,
    sender: str,
    received: datetime,
    names: list[str],
    record: int | None,
    files: list[int],
) -> Row:
    headings = [column["name"] for column in EMAIL_COLUMNS]
    values = dict(zip(headings, [subject, sender, received, names, record], strict=True))
    return Row(values, files, record)


def rows_of(handlings: Sequence[Handling]) -> Iterator[Row]:
    """Each with the files that are left to do."""
    for batch in batched(handlings, 200):
        emails = SavedEmail.objects.defer("body").in_bulk([each.email_id for each in batch])
        files = File.objects.only("name").in_bulk([pk for each in batch for pk in each.files_left])
        for each in batch:
            email, own = emails[each.email_id], [pk for pk in each.files_left if pk in files]
            names = [files[pk].name for pk in own]
            yield email_row(email.subject, email.sender, email.received, names, email.pk, own)
