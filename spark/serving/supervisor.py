"""Keeps a process of each role running, and takes them all down with it."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from core import heartbeats
from core.errors import SparkError
from spark.cli.output import note
from spark.serving import roles, shutdown
from workflows.models import Queue

SUPERVISED = "SPARK_SUPERVISED"
GRACE_SECONDS = shutdown.LIMIT_SECONDS + 1


@dataclass
class _Child:
    arguments: list[str]
    listener: socket.socket | None = None
    process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        # The port stays open here, so callers wait while a child is started again.
        descriptors = [self.listener.fileno()] if self.listener else []
        self.process = subprocess.Popen(
            # -P: a folder named `core` or `files` where the command was typed is not ours.
            [sys.executable, "-P", "-m", "spark", *self.arguments]
            + [f"--descriptor={number}" for number in descriptors],
            stdin=subprocess.PIPE,
            pass_fds=descriptors,
            env=os.environ | {SUPERVISED: "1"},
        )

    @property
    def ended(self) -> bool:
        return self.process is None or self.process.poll() is not None


def supervise(web: socket.socket, smtp: socket.socket, when_up: Callable[[], None]) -> None:
    short = ",".join(queue for queue in roles.QUEUES if queue != Queue.BACKFILLS)
    children = [
        _Child(["web"], web),
        _Child(["smtp"], smtp),
        _Child(["worker", "--queues", short]),
        _Child(["worker", "--queues", Queue.BACKFILLS]),
        _Child(["beat"]),
    ]
    _on_stop_signals(signal.default_int_handler)
    heartbeats.forget()
    try:
        for child in children:
            child.start()
        _wait_until_up(children)
        when_up()
        _keep_running(children)
    except KeyboardInterrupt:
        note("Stopping.")
    finally:
        _on_stop_signals(signal.SIG_IGN)
        _stop(children)
        heartbeats.forget()


def _on_stop_signals(handler: signal.Handlers | Callable[..., object]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, handler)


def _wait_until_up(children: list[_Child]) -> None:
    while not heartbeats.alive().issuperset(roles.NEEDED):
        for child in children:
            if child.ended:
                raise SparkError(f"`spark {child.arguments[0]}` did not start; it says why above.")
        time.sleep(0.1)


def _keep_running(children: list[_Child]) -> None:
    while True:
        time.sleep(1)
        for child in children:
            if child.ended:
                note(f"`spark {child.arguments[0]}` ended, and is being started again.")
                child.start()


def _stop(children: list[_Child]) -> None:
    processes = [child.process for child in children if child.process]
    for process in processes:
        process.terminate()
    limit = time.monotonic() + GRACE_SECONDS
    for process in processes:
        with suppress(subprocess.TimeoutExpired):
            process.wait(max(0, limit - time.monotonic()))
        process.kill()
        process.wait()


def follow_supervisor() -> None:
    """In a child: end when the supervisor does, even if that was killed outright."""
    if not os.environ.pop(SUPERVISED, None):
        return
    # Out of the terminal's reach: Ctrl-C goes to the supervisor, which stops each child once.
    os.setpgid(0, 0)

    def watch() -> None:
        os.read(0, 1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
