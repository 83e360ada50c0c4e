"""Finding, starting and ending the programs that tests run."""

import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

HOST = "127.0.0.1"
T = TypeVar("T")


class MissingProgram(Exception):
    """A server is not installed. The message says what to install."""


def find_program(name: str, *, install: str, also_in: Iterable[str | Path] = ()) -> Path:
    folders = [os.environ.get("PATH", os.defpath), *map(str, also_in)]
    if found := shutil.which(name, path=os.pathsep.join(folders)):
        return Path(found)
    raise MissingProgram(f"{name} is not installed. On Debian: apt-get install {install}")


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for sock in sockets:
            sock.bind((HOST, 0))
        return [sock.getsockname()[1] for sock in sockets]


def wait_for(condition: Callable[[], T], timeout: float = 30, interval: float = 0.05) -> T:
    """Call `condition` until it gives a true value, and return that value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"The condition was still {value!r} after {timeout} seconds.")
        time.sleep(interval)
    return value


def end_process_group(
    process: subprocess.Popen, stop_signal: int = signal.SIGTERM, grace: float = 10
) -> None:
    """Ask a group's leader to stop, then kill whatever is left of the group."""
    process.send_signal(stop_signal)
    with suppress(subprocess.TimeoutExpired):
        process.wait(grace)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@contextmanager
def running_server(
    command: Sequence[str | Path],
    *,
    ready: Callable[[], object],
    log: Path,
    stop_signal: int = signal.SIGTERM,
    grace: float = 10,
    popen: Callable[..., subprocess.Popen] = subprocess.Popen,
    **popen_options: Any,
) -> Iterator[subprocess.Popen]:
    """Run a server in a process group of its own, from when `ready()` is true."""
    with log.open("ab") as output:
        process = popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            **popen_options,
        )

    def is_up() -> object:
        if process.poll() is not None:
            raise ChildProcessError
        with suppress(OSError):
            return ready()
        return False

    try:
        try:
            wait_for(is_up, timeout=90)
        except (ChildProcessError, TimeoutError):
            said = log.read_text(errors="replace")[-4000:]
            raise RuntimeError(f"{command} did not start:\n{said}") from None
        yield process
    finally:
        end_process_group(process, stop_signal, grace)
