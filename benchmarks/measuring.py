"""Measures a child process from the inside, so that its start-up is left out. Linux only.

Peers import this too, so it uses only the standard library.
"""

import json
import os
import re
import resource
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

RESULT_FILE = Path("measurement.json")


class BenchmarkFailed(Exception):
    """A contender did not do the job, so its figures would mean nothing."""


class Measurement(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_megabytes: float


def run_child(
    python: str | Path, module: str, job: Mapping[str, Any], directory: Path, env: Mapping[str, str]
) -> Measurement:
    """Run `module` in `directory`. It calls `read_job()`, and works inside `measured()`."""
    result = directory / RESULT_FILE
    result.unlink(missing_ok=True)
    child = subprocess.run(
        [python, "-m", module],
        input=json.dumps(job),
        cwd=directory,
        env=env,
        capture_output=True,
        text=True,
    )
    if child.returncode or not result.exists():
        raise BenchmarkFailed(f"{module} exited {child.returncode}:\n{child.stderr[-4000:]}")
    return Measurement(*json.loads(result.read_text()))


def read_job() -> dict[str, Any]:
    return json.load(sys.stdin)


@contextmanager
def measured() -> Iterator[None]:
    if registry := sys.modules.get("common.registry"):  # SPARK puts off this part of its start-up.
        registry.fill()
        import_module("spark.celery")
    cpu, start = _cpu_seconds(), time.perf_counter()
    yield
    seconds = time.perf_counter() - start
    if fork_server := sys.modules.get("common.fork_server"):
        fork_server.stop()  # Its readers count as children only once it has ended.
    result = Measurement(seconds, _cpu_seconds() - cpu, _peak_megabytes())
    RESULT_FILE.write_text(json.dumps(result))


def _cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def _peak_megabytes() -> float:
    # Not this process's ru_maxrss, which starts from that of the process that launched it.
    (own,) = re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    children = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    return max(int(own), children) * 1024 / 1e6


def cpu_of_tree(pid: int) -> float:
    """The seconds of a process and all below it."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return 0  # It has just ended, and its parent's count gets its seconds.
    children = []
    for each in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(FileNotFoundError, ProcessLookupError):
            children += map(int, each.read_text().split())
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK") + sum(map(cpu_of_tree, children))
