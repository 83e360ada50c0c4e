from celery import shared_task

from ingestion.saving import attachments, later_files
from ingestion.sender_checks import verdicts


@shared_task(name=attachments.RETRY_LOCKED)
def retry_locked() -> None:
    later_files.retry_locked()


@shared_task(name="ingestion.check_senders")
def check_senders() -> None:
    verdicts.check_senders()
