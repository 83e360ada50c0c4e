"""A second backup after 1% more mail: as a tar, and added to a backup folder. Then a restore."""

import argparse
import resource
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

from benchmarks.reporting import Target, describe_machine, print_table, print_targets
from benchmarks.sample_mail import SampleEmail, sample_emails
from tests.support.installation import Installation


def take_in(spark: Installation, emails: Iterable[SampleEmail]) -> None:
    with tempfile.TemporaryDirectory(dir=spark.directory) as folder:
        for number, email in enumerate(emails):
            Path(folder, f"{number}.eml").write_bytes(email.raw)
        spark("import", folder, timeout=3600)


def size_of(path: Path) -> int:
    return sum(each.stat().st_size for each in (path, *path.rglob("*")) if each.is_file())


def cost_of(spark: Installation, target: Path, *command: object) -> tuple[float, float, int]:
    """Seconds, seconds of CPU, and the bytes by which `target` grew."""
    before, start = size_of(target), time.perf_counter()
    used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    spark(*command, timeout=3600)
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used
    return time.perf_counter() - start, cpu, size_of(target) - before


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--emails", type=int, default=2000)
    parser.add_argument("--scratch", default="/var/tmp")
    asked = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(dir=asked.scratch) as scratch,
        Installation(Path(scratch)) as spark,
    ):
        folder, tar = Path(scratch, "folder"), Path(scratch, "second.tar")
        take_in(spark, sample_emails(asked.emails))
        costs = {"First, into a folder": cost_of(spark, folder, "backup", "--incremental", folder)}
        take_in(spark, sample_emails(asked.emails // 100, seed=2))
        costs["Second, as a tar"] = cost_of(spark, tar, "backup", tar)
        costs["Second, into the folder"] = cost_of(spark, folder, "backup", "--incremental", folder)
        Path(scratch, "new").mkdir()
        with Installation(Path(scratch, "new")) as new:
            costs["Restoring the folder"] = cost_of(new, new.home, "restore", folder)
            costs["Verifying what was restored"] = cost_of(new, tar, "verify")
        costs["Start-up alone"] = cost_of(spark, tar, "runs")
    print(f"{asked.emails:,} emails, on SQLite. {describe_machine()}.")
    rows = [[n, f"{s:.1f} s", f"{c:.1f} s", f"{b / 1e6:,.1f} MB"] for n, (s, c, b) in costs.items()]
    print_table(["Backup", "Time", "CPU", "Written"], rows)
    share = costs["Second, into the folder"][2] / costs["Second, as a tar"][2]
    target = Target("At most 2% of the tar's bytes", f"{share:.1%}", share <= 0.02)
    return 0 if print_targets([target]) else 1


if __name__ == "__main__":
    sys.exit(main())
