import logging

from celery import current_app
from django.db import transaction

from workflows.models import Run

logger = logging.getLogger(__name__)


def wake_worker(run: Run) -> None:
    """Tell a worker of a queued run once it is committed. The sweeper makes up for a lost call."""

    def send() -> None:
        try:
            current_app.send_task("workflows.execute", [run.pk], queue=run.queue, retry=False)
        except Exception as error:
            logger.warning("Run %s will start late: the broker is down (%s).", run.pk, error)

    if run.queue:
        transaction.on_commit(send)
