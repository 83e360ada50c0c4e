from celery import shared_task

from monitoring.reconciliation.starting import forget_removed_mailboxes, start_due


@shared_task(name="monitoring.reconcile")
def reconcile_daily() -> None:
    forget_removed_mailboxes()
    start_due()
