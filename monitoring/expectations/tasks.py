from celery import shared_task

from monitoring.expectations.checking import check_all


@shared_task(name="monitoring.check_expectations")
def check_expectations() -> None:
    check_all()
