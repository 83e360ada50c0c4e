"""Background work: repeating it, waking a worker, and each process's heartbeat."""

import logging
import threading
from collections.abc import Callable
from datetime import timedelta
from typing import Any, Self

from django.conf import settings
from django.db import connections, transaction
from django.utils import timezone
from django.utils.module_loading import import_string

from core import prepared
from core.models import Heartbeat

logger = logging.getLogger(__name__)


class Repeating(threading.Thread):
    """Does a chore every few seconds, and outlives a database that is down for a while."""

    def __init__(self, chore: Callable[[], object], seconds: float, at_once: bool = True) -> None:
        super().__init__(daemon=True)
        self._chore, self._seconds, self._at_once = chore, seconds, at_once
        self._stopped = threading.Event()

    def run(self) -> None:
        pause = 0 if self._at_once else self._seconds
        while not self._stopped.wait(pause):
            pause = self._seconds
            try:
                self._chore()
            except Exception:
                logger.exception("A background chore failed, and will be tried again.")
                connections.close_all()
        connections.close_all()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._stopped.set()
        self.join()


CLOCK_QUEUE = "clock"


def _celery() -> Any:
    """Loaded only by a command that has work for a worker."""
    return import_string(settings.TASK_APP)


def wake(task: str, queue: str, *ids: int) -> None:
    """Tell a worker of work once it is committed. The sweeper makes up for a lost call."""

    def send() -> None:
        try:
            _celery().send_task(task, ids, queue=queue, retry=False)
        except Exception as error:
            logger.warning("Work will start late: the broker is down (%s).", error)

    transaction.on_commit(send)


def calls_waiting(queue: str) -> int:
    """How many the broker holds. One that is down holds none."""
    try:
        with _celery().connection_for_write() as broker, broker.channel() as channel:
            return channel.queue_declare(queue).message_count
    except Exception:
        return 0


def wake_triggers() -> None:
    """An event is pending or a schedule is due, and need not wait for the clock's next tick."""
    wake("workflows.tick", CLOCK_QUEUE)


EVERY = timedelta(seconds=5)
SILENT_AFTER = timedelta(seconds=20)


def beat(*roles: str) -> None:
    beats = [Heartbeat(role=role, seen_at=timezone.now()) for role in roles]
    Heartbeat.objects.bulk_create(
        beats, update_conflicts=True, unique_fields=["role"], update_fields=["seen_at"]
    )


def alive() -> set[str]:
    return set(
        prepared.fetch(
            lambda at: Heartbeat.objects.filter(seen_at__gt=at).values_list("role", flat=True),
            timezone.now() - SILENT_AFTER,
        )
    )


def forget() -> None:
    """Make every process show anew that it is alive."""
    Heartbeat.objects.all().delete()
