"""Which saves the workflows would make, read from their definitions."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from django.utils import timezone
from pydantic import ValidationError

from common.errors import SparkError
from core.accounts.actor import Actor
from ingestion.actions.save_emails import SAVE_ALL_EMAILS, SAVE_EMAILS
from ingestion.saving.filters import Since
from ingestion.saving.handover import Start, of_step, of_trigger
from ingestion.saving.settings import Selection
from ingestion.triggers.email_received import EMAIL_RECEIVED_TRIGGER
from records.models import Mailbox
from workflows.definitions.schema import RUN_WORKFLOW, Definition, each_step, tidy_name
from workflows.definitions.variables import values_for
from workflows.definitions.versions import definition_of, latest_versions
from workflows.models import StepRun, Workflow, WorkflowState
from workflows.runs.starting import days_for
from workflows.table import Table
from workflows.tags import Tags

SAVES: dict[str, type[Selection]] = {
    each.name: each.settings for each in (SAVE_EMAILS, SAVE_ALL_EMAILS)
}


@dataclass(frozen=True)
class ConfiguredSave:
    settings: Selection
    workflow: Workflow | None = None
    watches: bool = False

    @property
    def start(self) -> Start:
        if not self.workflow:
            return Start()
        return of_trigger(self.workflow) if self.watches else of_step(self.workflow, self.settings)

    @property
    def since(self) -> Since | None:
        return self.start.since

    def is_for(self, mailbox: Mailbox) -> bool:
        named = self.settings.mailbox
        return (named if mailbox.connection else named.casefold()) == mailbox.name


def workflow_saves(
    states: Collection[str] = (WorkflowState.ACTIVE,),
) -> tuple[list[ConfiguredSave], list[Workflow]]:
    """Also the workflows with a save whose settings are known only when it runs."""
    configured, unknown = [], []
    for version in latest_versions().filter(workflow__state__in=states).order_by("workflow__name"):
        workflow, definition = version.workflow, version.parsed
        if definition.trigger_type == EMAIL_RECEIVED_TRIGGER.name:
            watched = EMAIL_RECEIVED_TRIGGER.settings.model_validate(definition.trigger_settings)
            configured.append(ConfiguredSave(watched, workflow, watches=True))
        saves = list(_saves_in(workflow, definition, {}, ()))
        configured += [ConfiguredSave(settings, workflow) for settings in saves if settings]
        unknown += [workflow] * (None in saves)
    return configured, unknown


def _saves_in(
    workflow: Workflow, definition: Definition, given: Mapping[str, str], callers: tuple[int, ...]
) -> Iterator[Selection | None]:
    """With variables at their defaults, as in a run that nobody starts."""
    callers = (*callers, workflow.pk)
    for _, step in each_step(definition.steps):
        if step.action not in (*SAVES, RUN_WORKFLOW):
            continue
        try:
            values = {}
            if definition.variables or given:  # Most have none, and the days take a query.
                values = values_for(definition.variables, given, days_for(workflow), Actor.system())
            tags = Tags(values, Table(StepRun()), workflow.name, timezone.now())
            if step.action in SAVES:
                yield SAVES[step.action].model_validate(tags.fill(step.settings))
                continue
            name = tidy_name(str(tags.fill(step.settings.get("workflow", ""))))
            for inner in Workflow.objects.filter(name=name).exclude(pk__in=callers):
                its = definition_of(inner)
                if next(_saves_in(inner, its, {}, callers), False) is not False:
                    handed = tags.fill(step.settings.get("variables", {}))
                    texts = {name: str(value) for name, value in handed.items()}
                    yield from _saves_in(inner, its, texts, callers)
        except (SparkError, ValidationError):
            yield None
