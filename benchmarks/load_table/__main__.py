"""A large table beside pandas: loading it while mail arrives by SMTP, exporting and reading it."""

import argparse
import json
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from benchmarks.measuring import BenchmarkFailed, Measurement, run_child
from benchmarks.reporting import Target, describe_machine, print_table, print_targets
from benchmarks.sample_table import MODES, positions, write_csv, write_xlsx
from tests.support.environment import child_environment
from tests.support.installation import Installation, Server
from tests.support.mail import make_email
from tests.support.processes import free_ports

PROJECT = str(Path(__file__).parents[2])
WORKFLOW = """
name: Load
steps:
  - {{action: read_table, with: {{path: {}}}}}
  - action: map_columns
    with:
      columns: [Position, Fund, Date, Account, Units, Price,
                {{name: Value, expression: Units * Price}}]
  - {{action: save_rows, with: {{data_object: NAV, {}}}}}
"""


class Sample(NamedTuple):
    path: Path
    rows: int
    value: Decimal  # The sum of units times price.


class Result(NamedTuple):
    contender: str
    rows: int
    measurement: Measurement
    waits: tuple[float, ...] = ()  # How long each email took to be accepted meanwhile.
    stored: float = 0  # As a multiple of the file's size.

    @property
    def seconds(self) -> float:
        return self.measurement.seconds


def sample(folder: Path, rows: int, extension: str = "csv") -> Sample:
    path = folder / f"nav.{extension}"
    (write_csv if extension == "csv" else write_xlsx)(path, rows)
    return Sample(path, rows, sum((each[4] * each[5] for each in positions(rows)), Decimal()))


@contextmanager
def mail_arriving(spark: Installation) -> Iterator[list[float]]:
    """Only the listener runs: a worker would take the run away from the measured process."""
    address, (port,) = spark.json("mailbox", "on")["address"], free_ports(1)
    server = Server(0, port, spark.start("smtp", "--port", port), spark.directory)
    spark.wait_for(lambda: spark.sql("select 1 from core_heartbeat where role = 'smtp'"))
    waits: list[float] = []
    done = threading.Event()

    def send() -> None:
        while not done.wait(0.5):
            raw, start = make_email(), time.perf_counter()
            server.send(raw, address)
            waits.append(time.perf_counter() - start)

    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(send)
        try:
            yield waits
        finally:
            done.set()
        sending.result()  # A refused email fails the benchmark.


def _size_of(home: Path) -> int:
    kept = [*home.glob("*.sqlite3*"), *(home / "files").rglob("*")]
    return sum(each.stat().st_size for each in kept if each.is_file())


def _environment(spark: Installation) -> dict[str, str]:
    return {**spark.env, "PYTHONPATH": PROJECT}


def _child(spark: Installation, job: str) -> Measurement:
    module = "benchmarks.load_table.spark_run"
    return run_child(sys.executable, module, {"do": job}, spark.directory, _environment(spark))


def load_with_spark(spark: Installation, data: Sample, mode: str) -> Result:
    spark.apply(WORKFLOW.format(data.path.name, MODES[mode]))
    (spark.home / "exchange").mkdir(exist_ok=True)
    (spark.home / "exchange" / data.path.name).hardlink_to(data.path)
    before = _size_of(spark.home)
    with mail_arriving(spark) as waits:
        measurement = _child(spark, "Load")
    stored = (_size_of(spark.home) - before) / data.path.stat().st_size
    (found,) = spark.json("query", 'select count(*), sum("Value") from "NAV"')["rows"]
    if list(map(Decimal, found.values())) != [data.rows, data.value]:
        raise BenchmarkFailed(f"SPARK stored the wrong rows: {found}.")
    return Result(
        f"SPARK, {data.path.suffix[1:]}, {mode}", data.rows, measurement, (*waits,), stored
    )


def read_with_spark(spark: Installation) -> dict[str, list[float]]:
    """By what is asked: milliseconds through the page, the API and MCP."""
    command = [sys.executable, "-m", "benchmarks.load_table.reading"]
    child = subprocess.run(command, env=_environment(spark), capture_output=True, text=True)
    if child.returncode:
        raise BenchmarkFailed(child.stderr[-4000:])
    return json.loads(child.stdout)


def with_pandas(folder: Path, data: Sample, python: Path, job: str) -> Result:
    env, module = child_environment(PYTHONPATH=PROJECT), "benchmarks.load_table.pandas_script"
    measurement = run_child(python, module, {"do": job, "path": str(data.path)}, folder, env)
    return Result(f"pandas, {data.path.suffix[1:]}, {job}", data.rows, measurement)


def cells_of(result: Result) -> list[str]:
    seconds, cpu, peak = result.measurement
    mail = f"{len(result.waits)}, slowest {max(result.waits):.2f} s" if result.waits else "-"
    stored = f"{result.stored:.2f}" if result.stored else "-"
    figures = f"{seconds:.1f} s", f"{cpu:.1f} s", f"{peak:.0f} MB", stored
    return [result.contender, f"{result.rows:,}", *figures, mail]


def no_slower(own: Result, peer: Result) -> Target:
    share = own.seconds / peer.seconds
    return Target(f"{own.contender}: as {peer.contender}", f"{share:.2f} of its time", share <= 1)


def bounds(loads: list[Result], tenfold: Result, upsert: Result) -> list[Target]:
    peak = max(each.measurement.peak_megabytes for each in (*loads, tenfold))
    stored = max(each.stored for each in (*loads, tenfold))
    wait = max((wait for each in (*loads, tenfold) for wait in each.waits), default=float("inf"))
    growth = tenfold.seconds / upsert.seconds
    return [
        Target("Under 500 MB", f"{peak:.0f} MB", peak < 500),
        Target("Stored, at most 1.5 times the CSV", f"{stored:.2f}", stored <= 1.5),
        Target("Each email accepted within 2 s", f"{wait:.2f} s", wait < 2),
        Target("Ten times the rows in at most 12 times as long", f"{growth:.1f}", growth <= 12),
    ]


def measure(scratch: str, rows: int, python: Path) -> bool:
    def folder() -> Path:
        return Path(tempfile.mkdtemp(dir=scratch))

    data, book, own = sample(folder(), rows), sample(folder(), rows // 5, "xlsx"), folder()
    peer, peers_export = (with_pandas(own, data, python, job) for job in ("load", "export"))
    bare, peers_book = (
        with_pandas(folder(), data, python, "copy"),
        with_pandas(folder(), book, python, "load"),
    )
    loads = {}
    for mode in MODES:
        with Installation(folder()) as spark:
            loads[mode] = load_with_spark(spark, data, mode)
            if mode == "append":
                export = Result("SPARK, csv, export", rows, _child(spark, "export"))
    with Installation(folder()) as spark:
        own_book = load_with_spark(spark, book, "append")
    with Installation(folder()) as spark:
        tenfold = load_with_spark(spark, sample(folder(), 10 * rows), "upsert")
        reading = read_with_spark(spark)
    print(f"Six columns, on SQLite. {describe_machine()}.")
    results = [*loads.values(), tenfold, peer, bare, own_book, peers_book, export, peers_export]
    header = ["Contender", "Rows", "Time", "CPU", "Peak memory", "Stored", "Emails accepted"]
    print_table(header, map(cells_of, results))
    lines = ([name, *(f"{ms:.0f}" for ms in times)] for name, times in reading.items())
    print_table([f"Of {10 * rows:,} rows, ms", "Page", "API", "MCP"], lines)
    targets = [no_slower(each, peer) for each in loads.values()]
    targets += [no_slower(own_book, peers_book), no_slower(export, peers_export)]
    targets += [
        Target(f"{n} in 300 ms", f"{max(t):.0f} ms", max(t) < 300) for n, t in reading.items()
    ]
    return print_targets([*targets, *bounds([*loads.values()], tenfold, loads["upsert"])])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--peers", type=Path, default=Path(".venv-peers"), help="With pandas.")
    parser.add_argument("--scratch", default="/var/tmp")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=asked.scratch) as scratch:
        return 0 if measure(scratch, asked.rows, asked.peers.absolute() / "bin" / "python") else 1


if __name__ == "__main__":
    sys.exit(main())
