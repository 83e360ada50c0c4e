from celery import shared_task

from outbound.notifications import announcing, sending


@shared_task(name="outbound.notify")
def notify() -> None:
    announcing.announce()
    sending.send_due()


@shared_task(name="outbound.prune_notifications")
def prune() -> None:
    sending.prune()
