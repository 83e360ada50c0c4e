"""Tools for expected deliveries, health and reconciliation."""

from common.schema import Schema
from core.models import Scope
from monitoring.expectations.board import TROUBLES, WhichDay, most_urgent_first
from monitoring.health.alarms import health_for
from monitoring.models import Reconciliation
from monitoring.output import StandingOutput
from monitoring.reconciliation.action import COUNTS, ReconcileSettings
from monitoring.reconciliation.starting import start_reconciling
from spark.mcp.replies import ROOM, Reply, page_of, shortened
from spark.mcp.tool import Caller, Limit, Offset, Tool
from spark.mcp.tools.runs import USUAL_WAIT, Wait, status_of
from workflows.runs.control import wait_for


class Asking(WhichDay):
    offset: Offset = 0
    limit: Limit = 100


def _check_deliveries(asked: Asking, caller: Caller) -> Reply:
    standings = most_urgent_first(caller.actor, asked.day)
    outputs = map(StandingOutput.of, standings[asked.offset :])
    rows = (each.model_dump(mode="json", exclude={"history"}) for each in outputs)
    page, rest = page_of(rows, asked.offset, asked.limit)
    troubled = sum(each.state in TROUBLES for each in standings)
    return Reply({"need_attention": troubled, "next_offset": rest}, {"deliveries": page})


class Checking(Schema):
    offset: Offset = 0
    limit: Limit = 100


def _check_health(asked: Checking, caller: Caller) -> Reply:
    report = health_for(caller.actor).model_dump()
    alarms, rest = page_of(report["alarms"][asked.offset :], asked.offset, asked.limit)
    return Reply(report | {"alarms": alarms, "next_offset": rest})


MESSAGES_SHOWN = 25


class Reconciling(ReconcileSettings):
    wait: Wait = USUAL_WAIT


def _reconcile(asked: Reconciling, caller: Caller) -> Reply:
    run = start_reconciling(caller.actor, asked.mailbox)
    caller.attend(run)
    wait_for(run, asked.wait)
    if not (report := Reconciliation.objects.visible_to(caller.actor).filter(run=run).first()):
        return Reply(status_of(run), {"error": shortened(run.error, ROOM // 10)})
    messages, _ = page_of(report.messages, 0, MESSAGES_SHOWN)
    return Reply(
        status_of(run) | {"report": report.pk} | {name: getattr(report, name) for name in COUNTS},
        {"messages": messages, "problems": shortened(report.problems, ROOM // 10)},
    )


TOOLS = [
    Tool(
        "check_deliveries",
        "Says whether each expected delivery has come in, most urgent first, with its email and "
        "whether the sender is verified. cannot_tell means that the mailbox has not been read, "
        "and is no fault of the sender.",
        Asking,
        _check_deliveries,
    ),
    Tool(
        "get_health",
        "Says whether SPARK is taking in mail as it should. Lists any stopped worker or "
        "scheduler, overdue schedule, connection that needs signing in, mail server that does not "
        "answer, expiring app secret, nearly full disk, overdue or failed backup, and clock that "
        "was put back.",
        Checking,
        _check_health,
    ),
    Tool(
        "reconcile",
        "Counts every message in a mailbox's folders in use as saved, left out, held, deleted, "
        "failed or unaccounted, and lists the most urgent. `moved` counts recent matching mail "
        "in other folders. The mailbox is not changed, but a workflow that missed a message runs "
        "to save it. If it has not ended, use get_run.",
        Reconciling,
        _reconcile,
        Scope.SAVE,
        read_only=False,
        reaches_out=True,
    ),
]
