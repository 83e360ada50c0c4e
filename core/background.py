import logging
import threading
from collections.abc import Callable
from typing import Self

from django.db import connection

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
                connection.close()
        connection.close()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._stopped.set()
        self.join()
