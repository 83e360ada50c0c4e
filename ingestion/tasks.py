from celery import shared_task

from core.deadline import Deadline
from ingestion.deleting import tidying
from ingestion.deleting.emails import TIDY_TASK
from ingestion.saving import unlocking
from ingestion.verifying import checking

RETENTION_SECONDS = 1200


@shared_task(name=unlocking.TASK)
def retry_locked() -> None:
    unlocking.retry_locked()


@shared_task(name=checking.TASK)
def check_senders() -> None:
    checking.check_senders()


@shared_task(name="ingestion.enforce_retention")
def enforce_retention() -> None:
    tidying.enforce(Deadline(RETENTION_SECONDS))


@shared_task(name=TIDY_TASK)
def tidy() -> None:
    tidying.tidy()
