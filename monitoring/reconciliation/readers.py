"""Who reads a mailbox, and with which settings: active workflows, and saves by hand."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import Max, Q
from django.utils import timezone
from pydantic import ValidationError

from core.errors import SparkError
from files.accepted import blocked_extensions
from ingestion.actions.save_emails import SAVE_ALL_EMAILS, SAVE_EMAILS
from ingestion.models import Ledger, Mailbox
from ingestion.saving.job import Job
from ingestion.saving.rules import Rules
from ingestion.saving.save import Origin
from ingestion.saving.settings import Selection
from ingestion.sources.base import SOURCES, MailSource
from ingestion.triggers.email_received import EMAIL_RECEIVED_TRIGGER
from workflows.definition import Definition, each_step, tidy_name
from workflows.editing import RUN_WORKFLOW, definition_of
from workflows.engine.step import Step
from workflows.models import DIRECT, POLL, Run, Status, StepRun, Workflow, WorkflowState
from workflows.starting import days_for
from workflows.table import Table
from workflows.tags import Tags
from workflows.variables import values_for

SAVES: dict[str, type[Selection]] = {
    each.name: each.settings for each in (SAVE_EMAILS, SAVE_ALL_EMAILS)
}
SAVES_BY_HAND_RECALLED = 50


@dataclass(frozen=True)
class Intent:
    settings: Selection
    workflow: Workflow | None = None
    watches: bool = False

    def is_for(self, mailbox: Mailbox) -> bool:
        named = self.settings.mailbox
        return (named if mailbox.connection else named.casefold()) == mailbox.name


@dataclass(frozen=True, eq=False)
class Reader:
    job: Job
    folders: frozenset[str]
    workflow: Workflow | None
    last_read: datetime | None

    def wrote(self, ledger: Ledger) -> bool:
        job = self.job
        theirs = ledger.object_id, ledger.settings.get("filters"), ledger.settings.get("watcher")
        return theirs == (job.target.pk, job.filter.lasting(), job.watcher)

    def has_passed(self, arrival: datetime | None) -> bool:
        """Whether it has read the mailbox since then."""
        return bool(self.last_read and (arrival is None or arrival < self.last_read))


def active_intents() -> tuple[list[Intent], list[Workflow]]:
    """Also the workflows with a save whose settings are known only when it runs."""
    intents, unknown = [], []
    for workflow in Workflow.objects.filter(state=WorkflowState.ACTIVE).order_by("name"):
        definition = definition_of(workflow)
        if definition.trigger_type == EMAIL_RECEIVED_TRIGGER.name:
            watched = EMAIL_RECEIVED_TRIGGER.settings.model_validate(definition.trigger_settings)
            intents.append(Intent(watched, workflow, watches=True))
        saves = list(_saves_in(workflow, {}, ()))
        intents += [Intent(settings, workflow) for settings in saves if settings]
        unknown += [workflow] * (None in saves)
    return intents, unknown


def _saves_in(
    workflow: Workflow, given: Mapping[str, str], callers: tuple[int, ...]
) -> Iterator[Selection | None]:
    """With variables at their defaults, as in a run that nobody starts."""
    definition, callers = definition_of(workflow), (*callers, workflow.pk)
    for _, step in each_step(definition.steps):
        if step.action not in (*SAVES, RUN_WORKFLOW):
            continue
        try:
            values = values_for(definition.variables, given, days_for(workflow), None)
            tags = Tags(values, Table(StepRun()), workflow.name, timezone.now())
            if step.action in SAVES:
                yield SAVES[step.action].model_validate(tags.fill(step.settings))
                continue
            name = tidy_name(str(tags.fill(step.settings.get("workflow", ""))))
            for inner in Workflow.objects.filter(name=name).exclude(pk__in=callers):
                if next(_saves_in(inner, {}, callers), False) is not False:
                    handed = tags.fill(step.settings.get("variables", {}))
                    yield from _saves_in(inner, {k: str(v) for k, v in handed.items()}, callers)
        except (SparkError, ValidationError):
            yield None


def _intents_by_hand(mailbox: Mailbox) -> list[Intent]:
    """The ledger keeps no dates or unread state, but the runs do."""
    runs = Run.objects.filter(trigger=DIRECT, dry_run=False, steps__action__in=SAVES)
    runs = runs.filter(vaults=mailbox.vault).order_by("-pk")
    found: list[Intent] = []
    for data in runs.values_list("definition", flat=True).iterator():
        step = Definition.model_validate(data).steps[0]
        intent = Intent(SAVES[step.action].model_validate(step.settings))
        if intent.is_for(mailbox) and intent not in found:
            found.append(intent)
            if len(found) == SAVES_BY_HAND_RECALLED:
                break
    return found


def readers_of(mailbox: Mailbox, source: MailSource, step: Step) -> tuple[list[Reader], list[str]]:
    """And what stands in the way of checking others."""
    active, unknown = active_intents()
    problems = [
        f"{each.name} was not checked in full: some of its settings are known only when it runs."
        for each in unknown
    ]
    readers = []
    for intent in [each for each in active if each.is_for(mailbox)] + _intents_by_hand(mailbox):
        try:
            readers.append(_reader(intent, mailbox, source, step))
        except SparkError as error:
            if not error.field:  # The mailbox is at fault, and not these settings.
                raise
            if intent.workflow:
                problems.append(f"{intent.workflow.name} was not checked. {error}")
    return readers, problems


def _reader(intent: Intent, mailbox: Mailbox, source: MailSource, step: Step) -> Reader:
    settings, workflow, kind = intent.settings, intent.workflow, SOURCES[mailbox.kind]
    watching = workflow if intent.watches else None
    job = Job(
        step=step,
        mailbox=mailbox,
        connector=kind.connector,
        account=kind.account(mailbox),
        target=Origin(mailbox, kind).target(
            settings, workflow.version.author if workflow else step.run.user
        ),
        filter=Rules.of(settings, mailbox.connection, watching.activated_at if watching else None),
        keeping=settings,
        labels=[],
        blocked=blocked_extensions(),
        caps=None,
        quiet=True,
        watcher=watching.pk if watching else None,
    )
    folders = frozenset(f.id for f in source.pick(settings.folder, settings.include_subfolders))
    return Reader(job, folders, workflow, _last_read(intent))


def _last_read(intent: Intent) -> datetime | None:
    if not intent.workflow:
        return None
    polls = Q(trigger=POLL)
    runs = intent.workflow.runs.filter(polls if intent.watches else ~polls, dry_run=False)
    ended: dict[str, Any] = runs.filter(Q(status=Status.SUCCEEDED) | Q(partial=True)).aggregate(
        last=Max("started_at")
    )
    return ended["last"]
