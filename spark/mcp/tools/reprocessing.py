from typing import Any

from pydantic import Field

from common.schema import Id, Schema
from core.models import Scope
from spark.mcp.replies import ROOM, Reply, page_of, shortened
from spark.mcp.tool import Caller, Limit, Offset, Tool
from spark.mcp.tools.runs import USUAL_WAIT, Wait
from upkeep.reprocessing import service
from upkeep.reprocessing.choice import Asked
from upkeep.reprocessing.output import Report
from workflows.definitions.versions import workflow_named
from workflows.runs.control import wait_for


class Reprocessing(Asked):
    workflow: str = Field(min_length=1, description="Its name.")
    dry_run: bool = Field(True, description="Only show what would change. Set it false to apply.")
    wait: Wait = USUAL_WAIT


class Looking(Schema):
    id: Id
    wait: Wait = 0
    offset: Offset = 0
    limit: Limit = 50


class Undoing(Schema):
    id: Id
    wait: Wait = USUAL_WAIT


def _start(asked: Reprocessing, caller: Caller) -> Reply:
    started = service.start_asked(workflow_named(asked.workflow), asked, caller.actor)
    caller.attend(started.run)
    return _look(Looking(id=started.pk, wait=asked.wait), caller)


def _look(asked: Looking, caller: Caller) -> Reply:
    reprocess = service.reprocess_numbered(asked.id, caller.actor)
    wait_for(reprocess.undo or reprocess.run, asked.wait)
    # Again, since it closes to a user once it opens a vault that is closed to them.
    report = Report(service.reprocess_numbered(asked.id, caller.actor), caller.actor)
    files, rest = page_of(report.files(slice(asked.offset, None)), asked.offset, asked.limit)
    output = report.output([])
    facts = output.model_dump(exclude={"files", "error"}) | {"next_offset": rest}
    return Reply(facts, {"error": shortened(output.error, ROOM // 10), "files": files})


def _undo(asked: Undoing, caller: Caller) -> Reply:
    caller.attend(service.undo(service.reprocess_numbered(asked.id, caller.actor), caller.actor))
    return _look(Looking(id=asked.id, wait=asked.wait, limit=1), caller)


TOOLS: list[Tool[Any]] = [
    Tool(
        "reprocess",
        "Puts stored mail through today's version of a workflow, and gives the added, removed and "
        "changed cells of each file. By default it is a preview. Applying replaces each file's "
        "load, needs the manage scope, and sends nothing unless `send` is set.",
        Reprocessing,
        _start,
        Scope.RUN,
        read_only=False,
        reaches_out=True,
    ),
    Tool("get_reprocess", "Gives a reprocess or a preview, file by file.", Looking, _look),
    Tool(
        "undo_reprocess",
        "Brings back every load that a reprocess has replaced. What it has sent stays sent.",
        Undoing,
        _undo,
        Scope.MANAGE,
        read_only=False,
        reaches_out=True,
    ),
]
