"""Starting runs, waiting for them and describing them."""

import time
from typing import Any

from django.db import transaction
from django.utils import timezone

from core import heartbeats
from core.models import User
from core.schema import Schema
from workflows.definition import Definition, StepDefinition
from workflows.engine.runner import execute
from workflows.engine.step import Watcher
from workflows.engine.sweeper import sweep
from workflows.engine.wake import wake_worker
from workflows.models import DIRECT, UNFINISHED, Queue, Run, Status, StepRun, Workflow
from workflows.registry import ACTIONS, Action


def start_workflow(workflow: Workflow, *, trigger: str = "manual", dry_run: bool = False) -> Run:
    version = workflow.version
    steps = Definition.model_validate(version.definition).steps
    long = any(ACTIONS[step.action].queue == Queue.BACKFILLS for step in steps)
    run = Run.objects.create(
        workflow=workflow,
        version=version,
        name=workflow.name,
        definition=version.definition,
        trigger=trigger,
        user=version.author,
        dry_run=dry_run,
        queue=Queue.DRY_RUNS if dry_run else Queue.BACKFILLS if long else Queue.RUNS,
    )
    wake_worker(run)
    return run


def run_action(
    action: Action[Any],
    settings: Schema,
    *,
    dry_run: bool = False,
    user: User | None = None,
    watcher: Watcher | None = None,
) -> Run:
    """Run one step in this process, outside any workflow."""
    given = settings.model_dump(mode="json", exclude_defaults=True)
    step = StepDefinition.model_validate({"action": action.name, "with": given})
    definition = Definition(name=action.label, steps=[step]).as_data()
    run = Run.objects.create(
        name=action.label, definition=definition, trigger=DIRECT, user=user, dry_run=dry_run
    )
    return see_through(run, watcher)


def see_through(run: Run, watcher: Watcher | None = None) -> Run:
    """Wait for a run to end. While no worker serves its queue, this process does the work."""
    try:
        while not run.finished:
            if not run.queue or f"worker:{run.queue}" not in heartbeats.alive():
                sweep()
                execute(run.pk, watcher)
            run.refresh_from_db()
            if not run.finished:
                time.sleep(0.1)
    except KeyboardInterrupt:
        cancel(run)
        raise
    return run


@transaction.atomic
def cancel(run: Run) -> None:
    """What it has committed stays. Its worker stops at its next write."""
    ended = {"status": Status.CANCELLED, "finished_at": timezone.now()}
    if Run.objects.filter(pk=run.pk, status__in=UNFINISHED).update(**ended):
        run.steps.filter(status=Status.RUNNING).update(**ended)


def describe(run: Run) -> dict[str, Any]:
    return {
        "id": run.pk,
        "workflow": run.name,
        "status": run.status,
        "error": run.error,
        "trigger": run.trigger,
        "dry_run": run.dry_run,
        "created": run.created_at,
        "started": run.started_at,
        "finished": run.finished_at,
        "steps": [_describe_step(step) for step in run.steps.all()],
    }


def _describe_step(step: StepRun) -> dict[str, Any]:
    return {
        "path": step.path,
        "action": step.action,
        "status": step.status,
        "error": step.error,
        "rows": step.row_count,
        "result": step.result,
        "log": [line.message for line in step.log.all()],
    }
