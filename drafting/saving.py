"""Making a draft real: a workflow, its expected delivery, and the history in its table."""

from dataclasses import dataclass, field

from django.db import transaction
from pydantic import ValidationError

from common.errors import InvalidInput, SparkError, invalid
from core.accounts.actor import Actor
from drafting import samples
from drafting.definitions import definition_for, workflow_of
from drafting.draft import TableDraft, plain
from drafting.names import unused
from drafting.targets import table_named
from drafting.trials import taken_mail
from ingestion.attention import RETRIED_A_REQUEST, AttentionList
from monitoring.expectations.editing import free_name, save_expectation
from monitoring.expectations.settings import ExpectationSettings
from monitoring.models import Expectation
from upkeep.reprocessing import service as reprocessing
from upkeep.reprocessing.choice import MOST_NAMED, Choice
from workflows.access import require_to_manage
from workflows.definitions import activation, editing
from workflows.definitions.schema import Definition
from workflows.definitions.validation import normalised
from workflows.definitions.versions import latest_versions
from workflows.models import Handling, Run, Workflow


@dataclass
class Saved:
    workflow: Workflow
    runs: list[Run] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@transaction.atomic
def save(draft: TableDraft, actor: Actor) -> Workflow:
    """A new workflow is a draft, which starts nothing until someone activates it."""
    require_to_manage(actor, None)
    sample = samples.sample_of(actor, draft.email, draft.file)
    samples.require_usable(sample)
    table_named(draft.name, sample, actor)  # It may be another kind of data object.
    workflow = workflow_of(draft, actor)
    definition = definition_for(draft, workflow)
    if workflow:
        return editing.save_workflow(definition, actor, workflow=workflow, based_on=draft.version)
    _refuse_twin(definition)
    taken = list(Workflow.objects.values_list("name", flat=True))
    name, domain = definition.name, sample.mail.from_address.rpartition("@")[2][:35]
    name = unused(f"{name} from {domain}" if name in taken else name, taken)
    return editing.create_workflow(definition.model_copy(update={"name": name}), actor)


def _refuse_twin(definition: Definition) -> None:
    """As after a second click, or going back."""
    own = normalised(definition)
    for version in latest_versions().filter(workflow__trigger_type=own.trigger_type):
        other = version.parsed
        if other.trigger == own.trigger and [*other.steps[:1], *other.steps[-1:]] == [
            own.steps[0],
            own.steps[-1],
        ]:
            raise SparkError(f"The workflow {version.workflow} does this already. Change that one.")


@transaction.atomic
def activate(draft: TableDraft, actor: Actor, with_history: bool) -> Saved:
    """All of it or nothing. The sample is loaded in any case."""
    if not draft.mail:
        raise InvalidInput("The draft does not say which mail it takes.", field="mail")
    sample, workflow = samples.sample_of(actor, draft.email, draft.file), save(draft, actor)
    workflow.refresh_from_db()
    warnings = activation.activate(workflow, actor)
    if draft.due and draft.due.on:
        _expect(draft, workflow, actor)
    mail = [each.email.pk for each in taken_mail(draft, sample, actor)] if with_history else []
    emails = [*dict.fromkeys([sample.mail.pk, *mail])][:MOST_NAMED]
    return Saved(
        workflow, [reprocessing.start(workflow, Choice(emails=emails), actor).run], warnings
    )


def _expect(draft: TableDraft, workflow: Workflow, actor: Actor) -> Expectation:
    assert draft.mail and draft.due
    given = plain(draft.mail) | plain(draft.due)
    given.pop("on", None)
    name = free_name(workflow.name.removeprefix("Load "))
    try:
        settings = ExpectationSettings.model_validate(
            given | {"name": name, "files": draft.attachment, "workflow": workflow.name}
        )
    except ValidationError as error:
        raise invalid(error, "The expected delivery") from None
    return save_expectation(settings, actor)


@transaction.atomic
def save_and_retry(draft: TableDraft, actor: Actor) -> Saved:
    """Of a mended workflow. Whatever else of it has failed may have the new layout too."""
    workflow = save(draft, actor)
    failed = AttentionList(actor, workflow.pk, Handling.Cause.FAILED).retry(RETRIED_A_REQUEST)
    return Saved(workflow, failed.runs, list(failed.refused))
