"""What programs ask of drafts, and are told. REST and MCP share it."""

from typing import Any, Literal

from django.urls import reverse
from pydantic import Field

from common.errors import InvalidInput, SparkError
from common.schema import Id, Schema
from core.accounts.actor import Actor
from core.output import Output, read
from drafting import picking, proposals, samples, saving, targets, trials, wording
from drafting.definitions import definition_for, workflow_numbered, workflow_of
from drafting.draft import TableDraft, plain
from drafting.mending import Mending, failed_sample
from drafting.trials import TrialOutcomeOutput
from workflows.models import Run, Workflow, WorkflowState
from workflows.output import ColumnOutput
from workflows.runs.control import wait_for_all

ROWS_SHOWN = 10


class DocumentChoice(Schema):
    email: Id | None = Field(None, description="A saved email. Alone, it means its body.")
    file: Id | None = Field(None, description="An attachment or an upload.")


class Drafting(Schema):
    email: Id = Field(description="The sample: a saved email.")
    file: Id | None = Field(None, description="An attachment. The likeliest by default.")
    body: bool = Field(False, description="Read the email's body, and no attachment.")
    table: int | None = Field(
        None, ge=0, description="Among the document's tables, from 1. 0 is its values alone."
    )
    values: list[int] | None = Field(
        None, max_length=100, description="Among its values, from 1. Null leaves that to SPARK."
    )
    name: str = Field("", max_length=150, description="Of the table. An existing one is fed.")
    day_first: bool | None = Field(None, description="If the document leaves that open.")
    decimal_mark: Literal["", ".", ","] = ""
    workflow: Id | None = Field(None, description="To mend one that fails on this email.")


class GivenDraft(Schema):
    draft: TableDraft


class FoundTableOutput(Output):
    title: str = read("label")
    columns: list[str]
    rows: int
    settings: dict[str, str] = read(
        lambda table: {k: v for k in ("sheet", "table") if (v := getattr(table, k))},
        "Those of Read Table that choose it.",
    )


class FoundValueOutput(Output):
    text: str = Field(description="As it is written.")
    field: dict[str, Any] = read(lambda value: plain(value.spec), "The field that finds it.")


class ContentsOutput(Output):
    tables: list[FoundTableOutput]
    values: list[FoundValueOutput] = Field(description="With those of its email and its name.")
    first_pages_only: bool = read("is_cut", "Of a long PDF.")
    problem: str


class DraftOutput(Output):
    draft: dict[str, Any] = Field(description="Change it as you wish, then try it and save it.")
    says: list[str] = Field(description="What it would do, in plain words.")
    cautions: list[str]
    problem: str = Field(description="Why the sample cannot be read this way, if it cannot.")
    columns: list[ColumnOutput]
    rows: list[dict[str, Any]] = Field(description="The sample's first.")
    definition: dict[str, Any] | None = Field(description="The workflow that it would save.")


class TrialOutput(Output):
    finished: bool
    runs: list[int]
    outcomes: list[TrialOutcomeOutput]


class SavedDraftOutput(Output):
    workflow_id: int
    workflow: str
    state: str
    review_path: str = Field(description="The page on which a person checks and activates it.")


def contents_for(asked: DocumentChoice, actor: Actor) -> ContentsOutput:
    if not (asked.email or asked.file):
        raise InvalidInput("Give an email or a file.", field="file")
    return ContentsOutput.of(samples.contents(samples.sample_of(actor, asked.email, asked.file)))


def draft_for(asked: Drafting, actor: Actor) -> DraftOutput:
    if asked.body:
        sample = samples.sample_of(actor, asked.email)
    elif asked.workflow and not asked.file:
        sample = failed_sample(workflow_numbered(asked.workflow, actor), asked.email, actor)
    else:
        sample = samples.likeliest_sample(actor, asked.email, asked.file)
    samples.require_usable(sample)
    if asked.workflow:
        mending = Mending(workflow_numbered(asked.workflow, actor), sample, actor)
        draft, said = mending.draft, [each.text for each in mending.changes]
    else:
        draft, said = _picked(asked, sample, actor), []
    shown = samples.preview(sample, draft, most=ROWS_SHOWN)
    problem, definition = shown.problem, None
    try:
        draft = draft if asked.workflow else proposals.propose(draft, sample, actor)
        definition = definition_for(draft, workflow_of(draft, actor)).as_data()
    except SparkError as error:
        problem = problem or str(error)
    return DraftOutput.model_validate(
        {
            "draft": draft.as_data(),
            "says": said + wording.sentences(draft),
            "cautions": wording.cautions(draft, sample, actor),
            "problem": problem,
            "columns": [dict(each) for each in shown.columns],
            "rows": shown.rows,
            "definition": definition,
        }
    )


def _picked(asked: Drafting, sample: samples.Sample, actor: Actor) -> TableDraft:
    draft, found = picking.first_draft(sample, actor), samples.contents(sample)
    if asked.table is not None:
        table = picking.numbered(found.tables, asked.table, "table") if asked.table else None
        draft = (
            picking.take_table(draft, sample, table)
            if table
            else picking.take_values(draft, sample)
        )
        draft = picking.named_for(draft, sample, table, actor)
    if asked.values is not None:
        for spec in draft.read.fields:
            draft = picking.without_field(draft, spec)
        for number in dict.fromkeys(asked.values):
            value = picking.numbered(found.values, number, "value")
            draft = picking.toggle_value(draft, sample, value)
    if asked.day_first is not None or asked.decimal_mark:
        ways = asked.model_dump(include={"day_first", "decimal_mark"}, exclude_defaults=True)
        draft = picking.fitted(draft.reading(**ways), sample)
    if existing := targets.table_named(asked.name, sample, actor):
        return picking.feeding(draft, sample, existing)
    return draft.but(name=asked.name or draft.name)


def trial_of(runs: list[Run], actor: Actor, wait: int = 0) -> TrialOutput:
    wait_for_all(runs, wait)
    runs = trials.runs_numbered([each.pk for each in runs], actor)
    return TrialOutput(
        finished=all(each.finished for each in runs),
        runs=[each.pk for each in runs],
        outcomes=trials.outcomes_of(runs, actor),
    )


def save_for_review(draft: TableDraft, actor: Actor) -> SavedDraftOutput:
    """A change to a workflow that is in use would take effect with nobody having seen it."""
    if (old := workflow_of(draft, actor)) and old.state != WorkflowState.DRAFT:
        raise SparkError(
            f"{old} is {old.state}, so a person must confirm the change, at "
            f"{review_path(draft, old)}"
        )
    workflow = saving.save(draft, actor)
    return SavedDraftOutput(
        workflow_id=workflow.pk,
        workflow=workflow.name,
        state=workflow.state,
        review_path=review_path(draft, workflow),
    )


def review_path(draft: TableDraft, workflow: Workflow) -> str:
    query = {"email": draft.email, "file": draft.file or "body", "workflow": workflow.pk}
    return reverse("table-draft", query=query)
