from celery import shared_task

from ingestion.saving import unlocking


@shared_task(name=unlocking.TASK)
def retry_locked() -> None:
    unlocking.retry_locked()
