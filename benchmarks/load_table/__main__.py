"""A CSV through Read Table and Save Rows, beside pandas, while mail arrives by SMTP."""

import argparse
import sqlite3
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

from benchmarks.measuring import BenchmarkFailed, Measurement, run_child
from benchmarks.reporting import Target, describe_machine, print_table, print_targets
from tests.support.environment import child_environment
from tests.support.installation import Installation, Server
from tests.support.mail import make_email
from tests.support.processes import free_ports

PROJECT = str(Path(__file__).parents[2])
MODES = {
    "append": "mode: append",
    "upsert": "mode: upsert, key: [Position]",
    "replace": "mode: replace, scope: [Fund, Date]",
}
WORKFLOW = """
name: Load
steps:
  - {{action: read_table, with: {{path: nav.csv}}}}
  - {{action: save_rows, with: {{data_object: NAV, {}}}}}
"""
LAST_PRICE = "select json_extract(cells, '$[5]') from tables_tablerow order by place desc limit 1"


class Result(NamedTuple):
    contender: str
    rows: int
    measurement: Measurement
    # How long each email took to be accepted meanwhile.
    waits: list[float]

    @property
    def rate(self) -> float:
        return self.rows / self.measurement.seconds


def price(number: int) -> str:
    return f"{number * 7919 % 100_000 / 100:.2f}"


def write_csv(path: Path, rows: int) -> None:
    with path.open("w") as out:
        out.write("Position,Fund,Date,Account,Units,Price\n")
        for n in range(rows):
            day = date(2026, 1, 1) + timedelta(days=n // 5000)
            out.write(f"P{n:07},Fund {n % 50},{day},{n * 31 % 99_991:06},{n % 9973},{price(n)}\n")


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


def with_spark(folder: Path, rows: int, mode: str) -> Result:
    with Installation(folder) as spark:
        spark.apply(WORKFLOW.format(MODES[mode]))
        (spark.home / "exchange").mkdir(exist_ok=True)
        write_csv(spark.home / "exchange" / "nav.csv", rows)
        child, env = "benchmarks.load_table.spark_run", {**spark.env, "PYTHONPATH": PROJECT}
        with mail_arriving(spark) as waits:
            measurement = run_child(sys.executable, child, {"workflow": "Load"}, folder, env)
        found = spark.sql("select count(*) from tables_tablerow") + spark.sql(LAST_PRICE)
    if (found[0][0], float(found[1][0])) != (rows, float(price(rows - 1))):
        raise BenchmarkFailed(f"SPARK stored the wrong rows: {found}.")
    return Result(f"SPARK, {mode}", rows, measurement, waits)


def with_pandas(folder: Path, rows: int, python: Path) -> Result:
    write_csv(folder / "nav.csv", rows)
    job, env = {"path": "nav.csv", "database": "nav.db"}, child_environment(PYTHONPATH=PROJECT)
    measurement = run_child(python, "benchmarks.load_table.pandas_script", job, folder, env)
    with closing(sqlite3.connect(folder / "nav.db")) as database:
        if database.execute("select count(*) from nav").fetchone() != (rows,):
            raise BenchmarkFailed("pandas stored the wrong number of rows.")
    return Result("pandas", rows, measurement, [])


def cells_of(result: Result) -> list[str]:
    seconds, cpu, peak = result.measurement
    mail = f"{len(result.waits)}, slowest {max(result.waits):.2f} s" if result.waits else "-"
    figures = f"{seconds:.1f} s", f"{cpu:.1f} s", f"{result.rate:,.0f}", f"{peak:.0f} MB"
    return [result.contender, f"{result.rows:,}", *figures, mail]


def targets_for(tenth: Result, full: list[Result]) -> list[Target]:
    rate = min(each.rate for each in full)
    peak = max(each.measurement.peak_megabytes for each in full)
    wait = max((wait for each in full for wait in each.waits), default=float("inf"))
    growth = full[0].measurement.seconds / tenth.measurement.seconds
    return [
        Target("30,000 rows a second", f"{rate:,.0f}", rate >= 30_000),
        Target("Under 300 MB", f"{peak:.0f} MB", peak < 300),
        Target("Each email accepted within 2 s", f"{wait:.2f} s", wait < 2),
        Target("Ten times the rows in at most 12 times as long", f"{growth:.1f}", growth <= 12),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=list(MODES))
    parser.add_argument("--peers", type=Path, default=Path(".venv-peers"), help="With pandas.")
    parser.add_argument("--scratch", default="/var/tmp")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=asked.scratch) as scratch:

        def folder() -> Path:
            return Path(tempfile.mkdtemp(dir=scratch))

        peer = with_pandas(folder(), asked.rows, asked.peers.absolute() / "bin" / "python")
        tenth = with_spark(folder(), asked.rows // 10, asked.modes[0])
        full = [with_spark(folder(), asked.rows, mode) for mode in asked.modes]
    print(f"Six columns, into SQLite. {describe_machine()}.")
    header = ["Contender", "Rows", "Time", "CPU", "Rows a second", "Peak memory", "Emails accepted"]
    print_table(header, map(cells_of, [tenth, *full, peer]))
    return 0 if print_targets(targets_for(tenth, full)) else 1


if __name__ == "__main__":
    sys.exit(main())
