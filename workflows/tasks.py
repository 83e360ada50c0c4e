from celery import shared_task

from workflows.engine import clock, dispatch, pruning, runner


@shared_task(name="workflows.execute")
def execute(run_id: int) -> None:
    runner.execute_on_worker(run_id)


@shared_task(name="workflows.tick")
def tick() -> None:
    clock.start_due()
    dispatch.dispatch()


@shared_task(name="workflows.prune")
def prune() -> None:
    pruning.prune()
