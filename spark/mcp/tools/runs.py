from typing import Annotated, Any

from pydantic import Field

from common.errors import InvalidInput
from common.schema import Id, Schema
from core.models import Scope
from spark.mcp.replies import ROOM, Reply, page_of, shortened
from spark.mcp.tool import Caller, Limit, Offset, Tool
from workflows.definitions.versions import workflow_named
from workflows.models import Run
from workflows.output import ListedRunOutput, StepOutput, steps_of
from workflows.runs import control
from workflows.runs.starting import start_by_hand
from workflows.table import Table

# Clients commonly give up on a call after a minute.
USUAL_WAIT = 30
Wait = Annotated[int, Field(ge=0, le=USUAL_WAIT, description="Seconds to wait for it to end.")]


class Starting(Schema):
    workflow: str = Field(min_length=1, description="Its name.")
    variables: dict[str, str] = Field({}, description="Values for the variables that it declares.")
    dry_run: bool = Field(False, description="Only say what each step would do.")
    wait: Wait = USUAL_WAIT


class Looking(Schema):
    id: Id
    step: str = Field("", description="A step's `path`, to get its output rows instead.")
    wait: Wait = 0
    offset: Offset = 0
    limit: Limit = 100


def status_of(run: Run) -> dict[str, Any]:
    return {"run_id": run.pk, "status": run.status, "partial": run.partial, "dry_run": run.dry_run}


def _start(asked: Starting, caller: Caller) -> Reply:
    workflow = workflow_named(asked.workflow)
    run = start_by_hand(workflow, asked.variables, caller.actor, asked.dry_run)
    caller.attend(run)
    return _look(Looking(id=run.pk, wait=asked.wait), caller)


def _look(asked: Looking, caller: Caller) -> Reply:
    control.wait_for(control.run_numbered(asked.id, caller.actor), asked.wait)
    # Again, since a run closes to a user once it opens a vault that is closed to them.
    run = control.run_numbered(asked.id, caller.actor)
    return _output(run, asked) if asked.step else _steps(run, asked)


def _steps(run: Run, asked: Looking) -> Reply:
    found = map(StepOutput.of, steps_of(run)[asked.offset :])
    steps, rest = page_of(found, asked.offset, asked.limit)
    # An error can quote mail.
    facts = ListedRunOutput.of(run).model_dump(exclude={"id", "error"})
    return Reply(
        status_of(run) | facts | {"can_resume": run.can_resume, "next_offset": rest},
        {"error": shortened(run.error, ROOM // 10), "steps": steps},
    )


def _output(run: Run, asked: Looking) -> Reply:
    step = run.steps.filter(path=asked.step).first()
    if step is None:
        raise InvalidInput("The run has no step with that path. Leave `step` out to list them.")
    rows = (
        {"values": row.values, "record_id": row.record, "file_ids": row.files}
        for row in Table(step)[asked.offset : asked.offset + asked.limit + 1]
    )
    page, rest = page_of(rows, asked.offset, asked.limit)
    return Reply(status_of(run) | {"next_offset": rest}, {"rows": page})


TOOLS: list[Tool[Any]] = [
    Tool(
        "run_workflow",
        "Runs a workflow by name. Each call starts a new run, so if the status is still queued "
        "or running, follow it with get_run. A workflow that sends needs the send scope.",
        Starting,
        _start,
        Scope.RUN,
        read_only=False,
        reaches_out=True,
    ),
    Tool(
        "get_run",
        "Gives a run's status and its steps with their logs, or the rows that one step put out. "
        "A save and a dry run are runs too, of one step whose path is 1.",
        Looking,
        _look,
    ),
]
