"""A provider's limits, shared by all workers through the database.

A key names the provider and the mailbox, since several connections can reach one mailbox.
"""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from common.deadline import Deadline
from core import prepared
from core.background import Repeating
from core.inserting import insert
from vaults.models import Pace

POLL_SECONDS = 0.05
# Nothing is taken for longer than this, unless by a clock that has since been put back.
LONGEST_SECONDS = 3600


def _in(seconds: float) -> datetime:
    return timezone.now() + timedelta(seconds=seconds)


def _seconds_left(pace: Pace) -> float:
    left = (pace.until - timezone.now()).total_seconds()
    return left if 0 < left <= max(LONGEST_SECONDS, 2 * settings.LEASE_SECONDS) else 0


def _ensure(keys: list[str]) -> None:
    insert([Pace(key=key, until=_in(-1)) for key in keys], ignore_conflicts=True)


def _named(keys: list[str]) -> QuerySet[Pace]:
    return Pace.objects.filter(key__in=keys)


def _locked(keys: list[str]) -> list[Pace]:
    _ensure(keys)
    return prepared.fetch(lambda keys: _named(keys).select_for_update().order_by("key"), keys)


def _held(keys: list[str], holder: str) -> QuerySet[Pace]:
    return _named(keys).filter(holder=holder)


def spend(key: str, units: float, per_second: float, burst: float, deadline: Deadline) -> None:
    """Wait until `units` fit: over any T seconds, at most burst + per_second * T are spent."""
    with transaction.atomic():
        (pace,) = _locked([key])
        owed = _seconds_left(pace) + units / per_second
        wait = owed - burst / per_second
        if wait < deadline.remaining:
            prepared.update(_named, [key], until=_in(owed))
    deadline.sleep(wait)


def seconds_to_wait(key: str, per_second: float, burst: float) -> float:
    """As long as spending one unit would wait now, or the provider has asked for."""
    paces = prepared.fetch(_named, [key, f"{key} throttled"])
    free = {key: (burst - 1) / per_second}
    return max([0, *(_seconds_left(pace) - free.get(pace.key, 0) for pace in paces)])


def hold_off(key: str, seconds: float) -> None:
    """The provider has throttled one worker, so every worker waits."""
    _ensure([f"{key} throttled"])
    longer = Pace.objects.filter(until__range=(_in(seconds), _in(LONGEST_SECONDS)))
    Pace.objects.filter(key=f"{key} throttled").exclude(pk__in=longer).update(until=_in(seconds))


def wait_out_throttling(key: str, deadline: Deadline) -> None:
    if pace := prepared.first(_named, [f"{key} throttled"]):
        deadline.sleep(_seconds_left(pace))


@contextmanager
def slots(key: str, *, limit: int, wanted: int, deadline: Deadline) -> Iterator[int]:
    """Hold from one to `wanted` of `limit` slots, and tell how many. A dead holder's expire."""
    keys, holder = [f"{key} slot {number}" for number in range(limit)], uuid.uuid4().hex
    update_mine = partial(prepared.update, _held, keys, holder)
    while not (held := _take(keys, wanted, holder)):
        deadline.sleep(POLL_SECONDS)
    lease = settings.LEASE_SECONDS
    try:
        with Repeating(lambda: update_mine(until=_in(lease)), lease / 3, at_once=False):
            yield held
    finally:
        update_mine(until=_in(-1), holder="")


@transaction.atomic
def _take(keys: list[str], wanted: int, holder: str) -> int:
    free = [row.key for row in _locked(keys) if not _seconds_left(row)][:wanted]
    return prepared.update(_named, free, until=_in(settings.LEASE_SECONDS), holder=holder)
