"""Which saves the workflows would make, read from their definitions."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from pydantic import ValidationError

from common.errors import SparkError
from ingestion.actions.save_emails import SAVE_ALL_EMAILS, SAVE_EMAILS
from ingestion.saving.filters import Since
from ingestion.saving.handover import Start, of_step, of_trigger
from ingestion.saving.settings import Selection
from ingestion.triggers.email_received import EMAIL_RECEIVED_TRIGGER
from records.models import Mailbox
from workflows.definitions.versions import latest_versions
from workflows.models import Workflow, WorkflowState
from workflows.runs.unattended import Foreseen, steps_of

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
        saves = list(map(_settings_of, steps_of(workflow, definition, SAVES)))
        configured += [ConfiguredSave(settings, workflow) for settings in saves if settings]
        unknown += [workflow] * (None in saves)
    return configured, unknown


def _settings_of(save: Foreseen) -> Selection | None:
    if save:
        step, tags = save
        with suppress(SparkError, ValidationError):
            return SAVES[step.action].model_validate(tags.fill(step.settings))
    return None
