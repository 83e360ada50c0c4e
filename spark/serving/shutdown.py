"""Every role ends within a few seconds of SIGTERM or Ctrl-C, with status 0."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable

logger = logging.getLogger(__name__)

# For work in hand to finish.
DRAIN_SECONDS = 5
# Even if the database or the broker hangs. Under the ten seconds that Docker gives by default.
LIMIT_SECONDS = 8


def on_stop(begin: Callable[[], object], give_up: Callable[[], object] | None = None) -> None:
    """Call `begin` at the first signal. If that has not ended the process in time, `give_up`."""
    asked = threading.Event()

    def stop(*_: object) -> None:
        if not asked.is_set():
            asked.set()
            begin()

    def end_in_time() -> None:
        asked.wait()
        logger.info("Stopping")
        if give_up:
            threading.Thread(target=give_up_in_time, args=[give_up], daemon=True).start()
        time.sleep(LIMIT_SECONDS)
        os._exit(0)

    def give_up_in_time(last_thing: Callable[[], object]) -> None:
        time.sleep(DRAIN_SECONDS)
        last_thing()
        os._exit(0)

    threading.Thread(target=end_in_time, daemon=True).start()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop)
