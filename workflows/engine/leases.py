"""A run's lease, and handing leases back when a process is asked to stop."""

import logging
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Self

from django.conf import settings
from django.db import connection, transaction
from django.db.models import QuerySet
from django.utils import timezone

from core import prepared
from core.background import Repeating
from core.logs import fields
from workflows.models import Run, Status


class LeaseLost(BaseException):
    """The run was cancelled or given to another worker. No handler of step errors may catch it."""


def _expiry() -> datetime:
    return timezone.now() + timedelta(seconds=settings.LEASE_SECONDS)


def reserve(run: Run) -> Repeating | None:
    """Keeps other workers off a queued run while a process starts for it. None if one has it."""
    queued = Run.objects.filter(pk=run.pk, attempt=run.attempt, status=Status.QUEUED)
    if not queued.exclude(lease_until__gt=timezone.now()).update(lease_until=_expiry()):
        return None
    seconds = settings.LEASE_SECONDS / 3
    return Repeating(lambda: queued.update(lease_until=_expiry()), seconds, at_once=False)


def _due(pk: int, now: datetime) -> QuerySet[Run]:
    return Run.objects.filter(pk=pk, status=Status.QUEUED).exclude(retry_at__gt=now)


def _with_its_workflow(pk: int) -> QuerySet[Run]:
    return Run.objects.filter(pk=pk).select_related("workflow", "version", "user")


def _held(pk: int, attempt: int) -> QuerySet[Run]:
    return Run.objects.filter(pk=pk, attempt=attempt, status=Status.RUNNING)


class Lease:
    """The right to write for one attempt at a run."""

    def __init__(self, run: Run) -> None:
        self.run, self._attempt = run, run.attempt

    @classmethod
    @transaction.atomic
    def claim(cls, run_id: int) -> Self | None:
        now = timezone.now()
        if not prepared.update(_due, run_id, now, status=Status.RUNNING):
            return None
        (run,) = prepared.fetch(_with_its_workflow, run_id)
        run.attempt, run.started_at = run.attempt + 1, run.started_at or now
        run.retry_at, run.lease_until = None, _expiry()
        prepared.save(run, "attempt", "started_at", "retry_at", "lease_until")
        return cls(run)

    def _update(self, **fields: object) -> bool:
        return bool(prepared.update(_held, self.run.pk, self._attempt, **fields))

    def renew(self) -> bool:
        return self._update(lease_until=_expiry())

    def kept_alive(self) -> Repeating:
        return Repeating(self.renew, settings.LEASE_SECONDS / 3, at_once=False)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commits only for the current attempt: renewing locks the run's row until the end."""
        with transaction.atomic():
            if not self.renew():
                raise LeaseLost
            yield

    def release_until(self, when: datetime) -> None:
        self._update(status=Status.QUEUED, retry_at=when, lease_until=None)


# A process that is asked to stop hands its runs back, so that none waits out its lease.


logger = logging.getLogger(__name__)

asked = threading.Event()
_leases: set[Lease] = set()
_processes: set[subprocess.Popen[bytes]] = set()


class _Stopped(BaseException):
    """No handler of step errors may catch it."""


def ask() -> None:
    asked.set()
    for process in _processes.copy():
        process.terminate()


def stop_here_if_asked() -> None:
    """Call it where nothing is half done, such as a message that is being sent."""
    if asked.is_set() and not connection.in_atomic_block:
        raise _Stopped


@contextmanager
def handing_back(lease: Lease) -> Iterator[None]:
    _leases.add(lease)
    try:
        yield
    except _Stopped:
        _hand_back(lease)
    finally:
        _leases.discard(lease)


def hand_back_the_rest() -> None:
    """Those that came to no stopping place in time. Their threads can write nothing more."""
    for lease in _leases.copy():
        _hand_back(lease)
    for process in _processes.copy():
        process.wait()  # It is doing the same, and a container would take it down with this one.


def _hand_back(lease: Lease) -> None:
    lease.release_until(timezone.now())
    logger.info("Run handed back", extra=fields(run=lease.run.pk))


def pass_up(run_id: int) -> None:
    """Its message was taken, so have the next sweep send another."""
    unclaimed = Run.objects.filter(pk=run_id, status=Status.QUEUED, retry_at=None)
    unclaimed.update(retry_at=timezone.now())


def run_process(command: Sequence[str]) -> int:
    """Its exit status. It is asked to stop when this process is."""
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process:
        _processes.add(process)
        if asked.is_set():
            process.terminate()
    _processes.discard(process)
    return process.returncode
