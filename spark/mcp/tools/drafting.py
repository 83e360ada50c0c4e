"""Tools that turn a sample email into a workflow."""

from typing import Any

from pydantic import Field

from common.errors import InvalidInput, SparkError
from common.schema import Id, Schema
from core.models import Scope
from drafting import output, trials
from drafting.draft import TableDraft
from drafting.output import DocumentChoice, Drafting
from spark.mcp.replies import ROOM, Reply, as_json, shortened
from spark.mcp.tool import Caller, Tool
from spark.mcp.tools.runs import USUAL_WAIT, Wait
from workflows.api.base import validated


class Given(Schema):
    draft: dict[str, Any] = Field(description="From draft_table, changed as you wish.")


class Trying(Schema):
    draft: dict[str, Any] = Field({}, description="From draft_table, changed as you wish.")
    runs: list[Id] = Field([], max_length=50, description="Instead, to follow an earlier trial.")
    wait: Wait = USUAL_WAIT


def _contents(asked: DocumentChoice, caller: Caller) -> Reply:
    found = output.contents_for(asked, caller.actor).data
    for name in ("tables", "values"):
        found[name] = [{"number": at, **each} for at, each in enumerate(found[name], 1)]
    return Reply({"first_pages_only": found.pop("first_pages_only")}, shortened(found, ROOM))


def _draft(asked: Drafting, caller: Caller) -> Reply:
    found = output.draft_for(asked, caller.actor).data
    # It comes back, so it is never cut. The definition only repeats it.
    draft, _ = found.pop("draft"), found.pop("definition")
    if (room := ROOM - len(as_json(draft))) < ROOM // 10:
        raise SparkError("The draft has too many columns for one reply. Use the REST API.")
    return Reply({"is_readable": not found["problem"]}, {"draft": draft, **shortened(found, room)})


def _try(asked: Trying, caller: Caller) -> Reply:
    if bool(asked.draft) == bool(asked.runs):
        raise InvalidInput("Give either `draft` or `runs`.", field="draft")
    if asked.draft:
        caller.attend(*(runs := trials.start(validated(TableDraft, asked.draft), caller.actor)))
    else:
        runs = trials.runs_numbered(asked.runs, caller.actor)
    found = output.trial_of(runs, caller.actor, asked.wait).data
    outcomes = shortened(found.pop("outcomes"), ROOM)
    return Reply(found, {"outcomes": outcomes})


def _save(asked: Given, caller: Caller) -> Reply:
    saved = output.save_for_review(validated(TableDraft, asked.draft), caller.actor).data
    return Reply(saved, {"workflow": saved.pop("workflow")})


TOOLS: list[Tool[Any]] = [
    Tool(
        "inspect_document",
        "Lists the tables and labelled values that SPARK finds in a file or in an email's body, "
        "with the settings that read each.",
        DocumentChoice,
        _contents,
    ),
    Tool(
        "draft_table",
        "Drafts a workflow that loads mail like a sample into a table, and stores nothing. It "
        "proposes filters, what a correction replaces and checks from the sender's earlier mail. "
        "`table` and `values` take numbers from inspect_document.",
        Drafting,
        _draft,
    ),
    Tool(
        "try_table_draft",
        "Dry-runs a draft on the sender's latest emails, and says of each file whether it would "
        "load. If `finished` is false, call it again with its `runs`.",
        Trying,
        _try,
        Scope.RUN,
    ),
    Tool(
        "save_table_draft",
        "Saves a draft as a workflow that is not active. Give a person its `review_path`, where "
        "they can activate it with its expected delivery and load the history.",
        Given,
        _save,
        Scope.MANAGE,
        read_only=False,
    ),
]
