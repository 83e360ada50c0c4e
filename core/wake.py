import logging

from celery import current_app
from django.db import transaction

logger = logging.getLogger(__name__)

CLOCK_QUEUE = "clock"


def wake(task: str, queue: str, *ids: int) -> None:
    """Tell a worker of work once it is committed. The sweeper makes up for a lost call."""

    def send() -> None:
        try:
            current_app.send_task(task, ids, queue=queue, retry=False)
        except Exception as error:
            logger.warning("Work will start late: the broker is down (%s).", error)

    transaction.on_commit(send)


def calls_waiting(queue: str) -> int:
    """How many the broker holds. One that is down holds none."""
    try:
        with current_app.connection_for_write() as broker, broker.channel() as channel:
            return channel.queue_declare(queue).message_count
    except Exception:
        return 0


def wake_triggers() -> None:
    """An event is pending or a schedule is due, and need not wait for the clock's next tick."""
    wake("workflows.tick", CLOCK_QUEUE)
