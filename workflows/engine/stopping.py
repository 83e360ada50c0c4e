"""A process that is asked to stop hands its runs back, so that none waits out its lease."""

import logging
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from django.db import connection
from django.utils import timezone

from core.logs import fields
from workflows.engine.leases import Lease
from workflows.models import Run, Status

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
