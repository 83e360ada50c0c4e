"""Times a call in a transaction that is rolled back."""

import gc
import time
from pathlib import Path
from typing import Any, NamedTuple

from django.db import connection, transaction

from benchmarks.interfaces.calls import Call
from tests.access.markers.probes import Person

MOST_SECONDS = 2


class Timing(NamedTuple):
    milliseconds: float
    queries: int
    stopped: bool = False


class Meter:
    """Counts the CPU time of this process and of its PostgreSQL backend, and the queries."""

    def __init__(self) -> None:
        connection.ensure_connection()
        on_postgres = connection.vendor == "postgresql"
        self.backend = connection.connection.info.backend_pid if on_postgres else None
        self.queries, self.stopped, self.start = 0, False, self._clock()

    def _clock(self) -> float:
        spent = Path(f"/proc/{self.backend}/schedstat").read_text() if self.backend else "0"
        return time.process_time() + int(spent.split()[0]) / 1e9

    @property
    def seconds(self) -> float:
        return self._clock() - self.start

    def __call__(self, execute: Any, sql: str, *more: Any) -> Any:
        self.queries += 1
        self.stopped |= self.queries % 20 == 0 and self.seconds > MOST_SECONDS
        if self.stopped and "SAVEPOINT" not in sql:
            raise TimeoutError
        return execute(sql, *more)


def once(call: Call, person: Person) -> Timing:
    gc.freeze()
    with transaction.atomic():
        meter = Meter()
        try:
            with connection.execute_wrapper(meter):
                call.make(person)
        except Exception:
            if not meter.stopped:
                raise
        timing = Timing(meter.seconds * 1000, meter.queries, meter.stopped)
        transaction.set_rollback(True)
    return timing
