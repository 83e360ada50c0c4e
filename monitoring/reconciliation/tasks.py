from celery import shared_task

from monitoring.reconciliation.starting import start_due


@shared_task(name="monitoring.reconcile")
def reconcile_daily() -> None:
    start_due()
