"""Starts processes as forks of a small one, since importing a reader costs more than most files do.

SPARK's own processes cannot be forked for this: they have threads, connections and secrets. The
server has none, and sees no document. Each process starts its own at need, and it ends when idle.
"""

import atexit
import gc
import os
import pickle
import selectors
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from common.deadline import Deadline
from common.errors import RetryableError

IDLE_SECONDS = 60
START_SECONDS = 120


class _Server:
    def __init__(self) -> None:
        self.line, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-m", __name__, str(IDLE_SECONDS)],
                cwd=Path(__file__).parents[1],
                # Some readers' libraries import numpy, which would start a thread for each core.
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                process_group=0,  # Ctrl+C is for SPARK, which lets work finish.
            )


_server: _Server | None = None
_lock = threading.Lock()


def _hand_over(descriptors: list[int]) -> None:
    global _server
    with _lock:
        if _server and _server.process.poll() is not None:
            _server.line.close()
            _server = None
        _server = _server or _Server()
        try:
            socket.send_fds(_server.line, [b"."], descriptors)
        except ConnectionError:
            _server.process.wait()
            raise


@atexit.register
def stop() -> None:
    """Ends this process's server, and any fork that it still has."""
    global _server
    with _lock:
        if _server:
            _server.line.close()
            _server.process.wait()
            _server = None


def _forget() -> None:
    global _server, _lock
    if _server:
        _server.line.close()
    _server, _lock = None, threading.Lock()


os.register_at_fork(after_in_child=_forget)


class Fork:
    """A process that runs `main(requests, results)`, and ends with this one at the latest."""

    def __init__(
        self, main: Callable[[Any, Any], object], modules: Iterable[str], deadline: Deadline
    ) -> None:
        """The server imports `modules` first, and keeps them for later forks."""
        self._has_ended = False
        order = pickle.dumps(sys.path) + pickle.dumps((main, list(modules)))
        for _ in range(3):  # The server may have been ending just then.
            with suppress(ConnectionError, EOFError, TimeoutError):
                self._start(order, deadline.timeout(START_SECONDS))
                return
        deadline.check()
        raise RetryableError("No process could be started to read the file. Check the memory.")

    def _start(self, order: bytes, seconds: float) -> None:
        with ExitStack() as ours:
            with ExitStack() as theirs:
                self._leash, leash = socket.socketpair()
                ours.enter_context(self._leash)
                theirs.enter_context(leash)
                requests, writing = os.pipe()
                theirs.callback(os.close, requests)
                self.requests = ours.enter_context(os.fdopen(writing, "wb"))
                reading, results = os.pipe()
                theirs.callback(os.close, results)
                self.results = ours.enter_context(os.fdopen(reading, "rb"))
                _hand_over([leash.fileno(), requests, results])
            self._leash.settimeout(seconds)
            self._leash.sendall(order)
            self._pid: int = pickle.loads(self._leash.recv(64))
            self._open = ours.pop_all()

    def kill(self) -> None:
        """Its id cannot be another's yet, since the server reaps it only when it is let go."""
        if not self._has_ended:
            with suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)

    def end(self) -> None:
        self.kill()
        self._has_ended = True
        with suppress(OSError), self._open:
            self._leash.settimeout(START_SECONDS)
            self._leash.shutdown(socket.SHUT_WR)
            self._leash.recv(1)  # The server hangs up once the process is gone.


def is_safe_to_fork() -> bool:
    """Whether no library has started a thread, which a fork would lack. Only Linux can tell."""
    with suppress(OSError):
        return len(list(Path("/proc/self/task").iterdir())) == 1
    return False


class _Serving:
    def __init__(self, line: socket.socket) -> None:
        self.line, self.tried = line, set[str]()
        self.forks: dict[socket.socket, int] = {}

    def serve(self, idle_seconds: float) -> None:
        try:
            while ready := self._ready(None if self.forks else idle_seconds):
                for each in ready:
                    if each is not self.line:
                        self._reap(each)
                    elif not self._take_order():
                        return
        finally:
            self.line.close()
            for leash in list(self.forks):
                self._reap(leash)

    def _ready(self, seconds: float | None) -> list[Any]:
        with selectors.PollSelector() as waiting:
            for each in (*self.forks, self.line):
                waiting.register(each, selectors.EVENT_READ)
            return [key.fileobj for key, _ in waiting.select(seconds)]

    def _take_order(self) -> bool:
        _, descriptors, _, _ = socket.recv_fds(self.line, 1, 3)
        if not descriptors:
            return False
        leash, pipes = socket.socket(fileno=descriptors[0]), descriptors[1:]
        # The caller may have given up, or the system may refuse a fork. Other forks go on.
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            with leash.makefile("rb") as order:
                sys.path[:] = pickle.load(order)
                main, modules = pickle.load(order)
            self._import(modules)
            if not (pid := os.fork()):
                self._become(main, leash, *pipes)
            self.forks[leash] = pid
            leash.sendall(pickle.dumps(pid))
        for each in pipes:
            os.close(each)
        if leash not in self.forks:
            leash.close()
        return True

    def _import(self, modules: list[str]) -> None:
        for name in (each for each in modules if each not in self.tried):
            self.tried.add(name)
            with suppress(Exception):  # Some are only other names for a module.
                import_module(name)
        gc.freeze()  # Or each fork's collector would copy every page.

    def _become(
        self, main: Callable[[Any, Any], object], leash: socket.socket, requests: int, results: int
    ) -> NoReturn:
        try:
            for each in (self.line, leash, *self.forks):
                each.close()
            main(os.fdopen(requests, "rb"), os.fdopen(results, "wb"))
        finally:
            os._exit(0)

    def _reap(self, leash: socket.socket) -> None:
        with leash:
            os.kill(pid := self.forks.pop(leash), signal.SIGKILL)
            os.waitpid(pid, 0)


if __name__ == "__main__":
    _line = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    _Serving(_line).serve(float(sys.argv[1]))
    os._exit(0)
