"""Downloads the next batch on a second thread, while the caller works on this one."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait

from ingestion.sources.base import Failure, RawMessage, Ref

Batch = list[RawMessage | Failure]


class ReadAhead:
    """`read` must not use the database. After `start`, the connection is its until `wait`."""

    def __init__(self, read: Callable[[list[Ref]], Batch]) -> None:
        self._read = read
        self._thread = ThreadPoolExecutor(1, "read-ahead")
        self._refs: list[Ref] = []
        self._reading: Future[Batch] | None = None

    def start(self, refs: list[Ref]) -> None:
        self._refs, self._reading = refs, self._thread.submit(self._read_and_hash, refs)

    def _read_and_hash(self, refs: list[Ref]) -> Batch:
        batch = self._read(refs)
        for item in batch:
            if isinstance(item, RawMessage):
                _ = item.sha256  # It is kept, and hashing lets the other thread run.
        return batch

    def wait(self) -> None:
        if self._reading:
            wait([self._reading])

    def take(self, refs: list[Ref]) -> Batch | None:
        """What reading them gave, or raised. None unless these were the ones."""
        reading, self._reading = self._reading, None
        return reading.result() if reading and refs == self._refs else None

    def close(self, interrupt: Callable[[], None]) -> None:
        if self._reading and not self._reading.done():
            interrupt()
        self._thread.shutdown()
