"""One email for each row through Send Email, beside a plain smtplib loop."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.measuring import BenchmarkFailed, Measurement, run_child
from benchmarks.reporting import Target, describe_machine, print_table, print_targets
from tests.support.environment import child_environment
from tests.support.installation import Installation
from tests.support.mailing import addresses, clients_csv, set_up_mailing
from tests.support.smtp_server import FROM_ADDRESS, SmtpServer

PROJECT = str(Path(__file__).parents[2])
Contender = Callable[[Path, int, int], Measurement]


def with_spark(folder: Path, port: int, count: int) -> Measurement:
    with Installation(folder) as spark:
        set_up_mailing(spark, port, count)
        child, env = "benchmarks.load_table.spark_run", {**spark.env, "PYTHONPATH": PROJECT}
        measurement = run_child(sys.executable, child, {"do": "Statements"}, folder, env)
        if spark.sql("select count(*) from outbound_sentemail where state = 'sent'") != [(count,)]:
            raise BenchmarkFailed("The delivery log does not list every email as sent.")
    return measurement


def with_smtplib(folder: Path, port: int, count: int) -> Measurement:
    (folder / "clients.csv").write_text(clients_csv(count))
    job = {"path": "clients.csv", "port": port, "sender": FROM_ADDRESS}
    env = child_environment(PYTHONPATH=PROJECT)
    return run_child(sys.executable, "benchmarks.send_email.plain_loop", job, folder, env)


def trial(contender: Contender, count: int, scratch: str) -> Measurement:
    with tempfile.TemporaryDirectory(dir=scratch) as folder, SmtpServer() as server:
        measurement = contender(Path(folder), server.port, count)
    if server.recipients != addresses(count):
        raise BenchmarkFailed("The server did not get exactly one email for each row.")
    return measurement


def cells_of(name: str, count: int, measurement: Measurement) -> list[str]:
    seconds, cpu, peak = measurement
    figures = f"{seconds:.1f} s", f"{cpu:.1f} s", f"{count / seconds:,.0f}", f"{peak:.0f} MB"
    return [name, f"{count:,}", *figures]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--emails", type=int, default=10_000)
    parser.add_argument("--scratch", default="/var/tmp")
    asked = parser.parse_args()
    trials = [
        ("SPARK", with_spark, asked.emails // 10),
        ("SPARK", with_spark, asked.emails),
        ("smtplib loop", with_smtplib, asked.emails),
    ]
    results = [(name, count, trial(each, count, asked.scratch)) for name, each, count in trials]
    print(f"To a local SMTP server, with the log in SQLite. {describe_machine()}.")
    header = ["Contender", "Emails", "Time", "CPU", "Emails a second", "Peak memory"]
    print_table(header, [cells_of(*result) for result in results])
    tenth, full, plain = (measurement for _, _, measurement in results)
    speed, growth = plain.seconds / full.seconds, full.peak_megabytes / tenth.peak_megabytes
    targets = [
        Target("At least half the loop's speed", f"{speed:.2f}", speed >= 0.5),
        Target("Ten times the emails in 1.2 times the memory", f"{growth:.2f}", growth <= 1.2),
    ]
    return 0 if print_targets(targets) else 1


if __name__ == "__main__":
    sys.exit(main())
