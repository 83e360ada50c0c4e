"""Write to Database on PostgreSQL beside pandas: a first load, and a second with other figures."""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import psycopg

from benchmarks.measuring import BenchmarkFailed, Measurement, run_child
from benchmarks.reporting import Target, describe_machine, print_table, print_targets
from benchmarks.sample_table import MODES, positions, write_csv
from tests.support.environment import child_environment
from tests.support.installation import Installation
from tests.support.processes import HOST, free_ports
from tests.support.scaled_stack import postgres_server

PROJECT = str(Path(__file__).parents[2])
WORKFLOW = """
name: Load
steps:
  - {{action: read_table, with: {{path: nav.csv}}}}
  - {{action: write_to_database, with: {{connection: books, table: nav, {}}}}}
"""
ALLOW_HOST = f"Workspace.current(); Workspace.objects.update(allowed_addresses='{HOST}')"
LOADS = ("first", "second")


class Result(NamedTuple):
    contender: str
    load: str
    rows: int
    measurement: Measurement


class Sample(NamedTuple):
    rows: int
    files: list[Path]  # One for each load.
    # By mode: the table's count of rows and sum of prices after each load.
    totals: dict[str, list[tuple[Any, ...]]]


def sample(folder: Path, rows: int) -> Sample:
    files = [folder / f"{load}-{rows}.csv" for load in LOADS]
    for seed, file in enumerate(files, 1):
        write_csv(file, rows, seed)
    first, second = (sum(each[5] for each in positions(rows, seed)) for seed in (1, 2))
    scopes = {each[1:3] for each in positions(rows, 2)}
    kept = [each[5] for each in positions(rows, 1) if each[1:3] not in scopes]
    after = {
        "append": (2 * rows, first + second),
        "upsert": (rows, second),
        "replace": (rows + len(kept), second + sum(kept)),
    }
    return Sample(rows, files, {mode: [(rows, first), after[mode]] for mode in MODES})


@contextmanager
def new_database(port: int) -> Iterator[psycopg.Connection[Any]]:
    address = f"host={HOST} port={port} user=spark"
    with psycopg.connect(address, dbname="postgres", autocommit=True) as server:
        server.execute("CREATE DATABASE books")
        with psycopg.connect(address, dbname="books", autocommit=True) as books:
            yield books
        server.execute("DROP DATABASE books WITH (FORCE)")


def with_spark(folder: Path, port: int, data: Sample, mode: str) -> Iterator[Result]:
    with new_database(port) as books, Installation(folder) as spark:
        spark("shell", "-c", ALLOW_HOST)
        place = ("--host", HOST, "--port", port, "--database", "books", "--user", "spark")
        spark("connect", "database", "books", *place, "--security", "none")
        spark.apply(WORKFLOW.format(MODES[mode]))
        (spark.home / "exchange").mkdir(exist_ok=True)
        child, env = "benchmarks.write_database.spark_run", {**spark.env, "PYTHONPATH": PROJECT}
        for load, file, total in zip(LOADS, data.files, data.totals[mode], strict=True):
            shutil.copy(file, spark.home / "exchange" / "nav.csv")
            measurement = run_child(sys.executable, child, {"workflow": "Load"}, folder, env)
            found = books.execute('SELECT count(*), sum("Price") FROM nav').fetchone()
            if found != total:
                raise BenchmarkFailed(f"SPARK's {load} {mode} left {found}, not {total}.")
            yield Result(f"SPARK, {mode}", load, data.rows, measurement)


def with_pandas(folder: Path, port: int, data: Sample, python: Path) -> Iterator[Result]:
    """It has no upsert and no scope, so its second load drops the table and writes it anew."""
    url = f"postgresql+psycopg://spark@{HOST}:{port}/books"
    child, env = "benchmarks.write_database.pandas_script", child_environment(PYTHONPATH=PROJECT)
    with new_database(port) as books:
        for load, file in zip(LOADS, data.files, strict=True):
            job = {"path": str(file), "url": url, "if_exists": "replace"}
            measurement = run_child(python, child, job, folder, env)
            if books.execute("SELECT count(*) FROM nav").fetchone() != (data.rows,):
                raise BenchmarkFailed("pandas stored the wrong number of rows.")
            yield Result("pandas", load, data.rows, measurement)


def cells_of(result: Result) -> list[str]:
    seconds, cpu, peak = result.measurement
    figures = f"{seconds:.1f} s", f"{cpu:.1f} s", f"{peak:.0f} MB"
    return [result.contender, result.load, f"{result.rows:,}", *figures]


def targets_for(peer: list[Result], full: list[Result], third: list[Result]) -> Iterator[Target]:
    allowed = {each.load: each.measurement.seconds for each in peer}
    for each in full:
        share = each.measurement.seconds / allowed[each.load]
        wording = f"{each.contender}, {each.load} load: no slower than pandas"
        yield Target(wording, f"{share:.2f} of its time", share <= 1)
    large, small = (max(each.measurement.peak_megabytes for each in of) for of in (full, third))
    wording = "Three times the rows in at most 1.2 times the memory"
    yield Target(wording, f"{large / small:.2f}", large <= 1.2 * small)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=list(MODES))
    parser.add_argument("--peers", type=Path, default=Path(".venv-peers"), help="With pandas.")
    parser.add_argument("--scratch", default="/var/tmp")
    asked, (port,) = parser.parse_args(), free_ports(1)
    with tempfile.TemporaryDirectory(dir=asked.scratch) as scratch, postgres_server(port):

        def folder() -> Path:
            return Path(tempfile.mkdtemp(dir=scratch))

        data, less = sample(folder(), asked.rows), sample(folder(), asked.rows // 3)
        peer = [*with_pandas(folder(), port, data, asked.peers.absolute() / "bin" / "python")]
        full = [each for mode in asked.modes for each in with_spark(folder(), port, data, mode)]
        third = [each for mode in asked.modes for each in with_spark(folder(), port, less, mode)]
    print(f"Six columns, into PostgreSQL at {HOST}:{port}. {describe_machine()}.")
    print("Times are of the writing alone. Memory is of the whole process, without the server.")
    header = ["Contender", "Load", "Rows", "Time", "Own CPU", "Peak memory"]
    print_table(header, map(cells_of, [*peer, *full, *third]))
    return 0 if print_targets([*targets_for(peer, full, third)]) else 1


if __name__ == "__main__":
    sys.exit(main())
