from celery import shared_task

from workflows.engine import runner
from workflows.triggers import schedule


@shared_task(name="workflows.execute")
def execute(run_id: int) -> None:
    runner.execute(run_id)


@shared_task(name="workflows.start_due")
def start_due() -> None:
    schedule.start_due()
