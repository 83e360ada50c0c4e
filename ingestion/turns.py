"""Unattended steps take turns on a connection, so that a silent one cannot hold every worker.

A place in the line counts while its step is running, so the run's lease frees a dead worker's.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from core import prepared
from ingestion.mailboxes import mail_connection, outage_of
from ingestion.models import Outage, Turn
from vaults.errors import SignInNeeded, Unreachable
from vaults.models import Connection
from workflows.engine.step import Step
from workflows.models import DIRECT, POLL, UNFINISHED, Queue, Run, Status
from workflows.runs.starting import wake_worker

AT_ONCE: dict[str, int] = {Queue.RUNS: 2, Queue.BACKFILLS: 1}
# Whoever leaves wakes the next in line. This is for when it could not.
ASK_AGAIN = timedelta(seconds=15)


def taking_turns(perform: Callable[[Any, Step], None]) -> Callable[[Any, Step], None]:
    """For an action whose `mailbox` setting names what it connects to."""

    def in_turn(settings: Any, step: Step) -> None:
        with turn_on(settings.mailbox, step):
            perform(settings, step)

    return in_turn


def _is_attended(run: Run) -> bool:
    """Only the daily reconciliation is a single step that goes to a worker for nobody."""
    asked_for = run.trigger == "manual" or (run.trigger == DIRECT and run.user_id is not None)
    return asked_for or run.dry_run or not run.queue


@contextmanager
def turn_on(mailbox: str, step: Step) -> Iterator[None]:
    """Puts the step off until its turn, or fails it if the server has just failed another."""
    if _is_attended(step.run) or not (connection := mail_connection(mailbox, step.run.actor)):
        yield
        return
    with step.transaction():
        # Or two steps could each miss the other's place.
        Connection.objects.select_for_update(no_key=True).filter(pk=connection.pk).first()
        turn, _ = Turn.objects.get_or_create(step=step.record, defaults={"connection": connection})
    outage, now = outage_of(connection), timezone.now()
    # A run that has been resumed has a person behind it, who may know that the server is back.
    waits = outage if outage and outage.retry_at > now and not step.run.round else None
    if not waits:
        if turn not in _first_in_line(connection, step.run.queue, 1 if outage else None):
            step.put_off(now + ASK_AGAIN)
    elif step.run.trigger != POLL and waits.failed_at < turn.asked_at:
        # Its next run may be a day away, so it does not fail on older news.
        step.put_off(min(waits.retry_at, now + ASK_AGAIN))
    try:
        if waits:
            step.uses(connection.vault)
            raise _fault_of(waits)
        yield
    finally:
        _leave(turn, step)


def _fault_of(outage: Outage) -> Exception:
    message = (
        f"{outage.error} That was at {outage.failed_at:%H:%M} UTC, and SPARK leaves the server "
        f"alone until {outage.retry_at:%H:%M}. Test the connection to try it now."
    )
    return SignInNeeded(message) if outage.refused else Unreachable(message)


def _first_in_line(connection: Connection, queue: str, most: int | None = None) -> list[Turn]:
    return prepared.fetch(_line, connection.pk, queue)[: most or AT_ONCE[queue]]


def _line(connection: int, queue: str) -> QuerySet[Turn]:
    line = Turn.objects.filter(
        connection=connection,
        step__status=Status.RUNNING,
        step__run__status__in=UNFINISHED,
        step__run__queue=queue,
    )
    return line.select_related("step__run").order_by("pk")[: max(AT_ONCE.values())]


def _leave(turn: Turn, step: Step) -> None:
    # A worker that was replaced leaves the place to its successor.
    Turn.objects.filter(pk=turn.pk, step__run__attempt=step.run.attempt).delete()
    for run in [each.step.run for each in _first_in_line(turn.connection, step.run.queue)]:
        put_off = Run.objects.filter(pk=run.pk, status=Status.QUEUED, retry_at__isnull=False)
        if put_off.update(retry_at=None, woken_at=timezone.now()):
            wake_worker(run)
