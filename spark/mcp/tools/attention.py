from typing import Any, Literal

from pydantic import Field

from common.schema import Id, Schema
from core.models import Scope
from ingestion.attention import RETRIED_A_REQUEST, AttentionList, choose
from ingestion.sender_checks import review
from spark.mcp.replies import ROOM, Reply, page_of, shortened
from spark.mcp.tool import After, Caller, Limit, Tool
from spark.mcp.tools.records import ROOM_A_RECORD, email_numbered
from spark.mcp.tools.runs import USUAL_WAIT, Wait, status_of
from workflows.definitions.versions import workflow_named
from workflows.handling.bulk import BulkResult
from workflows.handling.retrying import send_by_hand
from workflows.models import Run
from workflows.output import BulkResultOutput
from workflows.runs import control

RUNS_LISTED = 100


class Filtering(Schema):
    workflow: str = Field("", description="Its name.")
    cause: Literal[
        "", "failed", "undone", "edit", "restore", "held", "unsaved", "check", "approval"
    ] = ""

    @property
    def workflow_id(self) -> int | None:
        return workflow_named(self.workflow).pk if self.workflow else None


class Listing(Filtering):
    after: After = ""
    limit: Limit = 50


class Choosing(Filtering):
    ids: list[str] = Field([], max_length=RETRIED_A_REQUEST, description="From needs_attention.")
    all: bool = Field(False, description="Needed if nothing else is given.")

    def chosen(self, caller: Caller) -> AttentionList:
        return choose(caller.actor, self.ids, self.workflow_id, self.cause, self.all)


class Retrying(Choosing):
    wait: Wait = USUAL_WAIT


class Sending(Schema):
    id: Id = Field(description="Of a saved email.")
    workflow: str = Field(min_length=1, description="Its name.")
    wait: Wait = USUAL_WAIT


class Deciding(Schema):
    id: Id = Field(description="The `record` of a held entry.")
    decision: Literal["release", "reject"]


def _list(asked: Listing, caller: Caller) -> Reply:
    listed = AttentionList(caller.actor, asked.workflow_id, asked.cause)
    found = listed.after(asked.after, asked.limit + 1)
    described = (shortened(each, ROOM_A_RECORD) for each in found)
    page, rest = page_of(described, 0, asked.limit)
    after = found[rest - 1].id if rest else None
    return Reply({"count": listed.count, "next_after": after}, {"items": page})


def _reply(result: BulkResult, caller: Caller, wait: int = 0) -> Reply:
    caller.attend(*result.runs)
    control.wait_for_all(result.runs, wait)
    # A run closes to a user once it opens a vault that is closed to them.
    started = Run.objects.visible_to(caller.actor).filter(
        pk__in=[each.pk for each in result.runs[:RUNS_LISTED]]
    )
    facts = BulkResultOutput.of(result, runs=[]).data | {
        "runs": [status_of(each) for each in started.order_by("pk")]
    }
    return Reply(facts, {"refused": shortened(facts.pop("refused"), ROOM // 2)})


def _retry(asked: Retrying, caller: Caller) -> Reply:
    return _reply(asked.chosen(caller).retry(RETRIED_A_REQUEST), caller, asked.wait)


def _dismiss(asked: Choosing, caller: Caller) -> Reply:
    return _reply(asked.chosen(caller).dismiss(), caller)


def _send(asked: Sending, caller: Caller) -> Reply:
    email, workflow = email_numbered(asked.id, caller), workflow_named(asked.workflow)
    return _reply(BulkResult(1, send_by_hand(email, workflow, caller.actor)), caller, asked.wait)


def _decide(asked: Deciding, caller: Caller) -> Reply:
    decide = review.release if asked.decision == "release" else review.reject
    decide(email_numbered(asked.id, caller), caller.actor)
    return Reply({"decision": asked.decision})


TOOLS: list[Tool[Any]] = [
    Tool(
        "needs_attention",
        "Lists the emails and files that a workflow has not finished, each with its reason. Those "
        "with the cause `restore` may have been sent for already: ask a person before a retry. "
        "For an id such as review-7, use explain_review with 7.",
        Listing,
        _list,
    ),
    Tool(
        "retry_items",
        "Does what was left undone for entries of needs_attention, in today's version of their "
        "workflow, and nothing twice. Follow runs that have not ended with get_run. A workflow "
        "that sends needs the send scope.",
        Retrying,
        _retry,
        Scope.RUN,
        read_only=False,
        reaches_out=True,
    ),
    Tool(
        "dismiss_items",
        "Takes entries off needs_attention. Their later steps will not run.",
        Choosing,
        _dismiss,
        Scope.RUN,
        read_only=False,
    ),
    Tool(
        "send_to_workflow",
        "Hands a saved email to a workflow that has not had it, whatever that one's filters. "
        "Save a live message first, with save_emails and its id.",
        Sending,
        _send,
        Scope.RUN,
        read_only=False,
        reaches_out=True,
    ),
    # Not among a token's usual scopes, or a forged email could talk an agent into its release.
    Tool(
        "decide_held_email",
        "Releases an email whose sender is not verified, or rejects it for good. It may be "
        "forged, so do this only when a person asks.",
        Deciding,
        _decide,
        Scope.MANAGE,
        read_only=False,
        reaches_out=True,
    ),
]
