from typing import Any

from core.models import Scope
from monitoring.models import Reconciliation
from monitoring.reconciliation.action import COUNTS, ReconcileSettings
from monitoring.reconciliation.starting import start_reconciling
from spark.mcp.replies import ROOM, Reply, page_of, shortened
from spark.mcp.tool import Caller, Tool
from spark.mcp.tools.runs import USUAL_WAIT, Wait, status_of
from workflows.runs import wait_for

MESSAGES_SHOWN = 25


class Reconciling(ReconcileSettings):
    wait: Wait = USUAL_WAIT


def _reconcile(asked: Reconciling, caller: Caller) -> Reply:
    run = start_reconciling(caller.user, asked.mailbox)
    caller.attend(run)
    wait_for(run, asked.wait)
    if not (report := Reconciliation.objects.visible_to(caller.user).filter(run=run).first()):
        return Reply(status_of(run), {"error": shortened(run.error, ROOM // 10)})
    messages, _ = page_of(report.messages, 0, MESSAGES_SHOWN)
    return Reply(
        status_of(run) | {"report": report.pk} | {name: getattr(report, name) for name in COUNTS},
        {"messages": messages, "problems": shortened(report.problems, ROOM // 10)},
    )


TOOLS: list[Tool[Any]] = [
    Tool(
        "reconcile",
        "Counts every message in a mailbox's folders in use as saved, left out, held, deleted, "
        "failed or unaccounted, and lists the most pressing. `moved` counts recent matching mail "
        "in other folders. The mailbox is not changed, but a workflow that missed a message runs "
        "to save it. If it has not ended, use get_run.",
        Reconciling,
        _reconcile,
        Scope.SAVE,
        read_only=False,
        reaches_out=True,
    )
]
