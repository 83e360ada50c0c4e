"""SPARK with large mailboxes, several workers and huge messages. Exit 1 if a target is missed."""

import argparse
import sys
from importlib import import_module
from pathlib import Path

from benchmarks.measuring import BenchmarkFailed
from benchmarks.own_home import spark_in_this_process
from benchmarks.reporting import describe_machine, print_targets
from tests.support.dovecot import Dovecot
from tests.support.processes import MissingProgram

PARTS = ["growth", "workers", "huge", "afterwards"]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.scale", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=PARTS, default=PARTS, help="which parts to run")
    add("--sizes", nargs="+", type=int, default=[1000, 10_000, 100_000], help="of the mailboxes")
    add("--rounds", type=int, default=3, help="for the smallest mailbox, and workers (default: 3)")
    add("--against", metavar="PYTHONPATH", help="of the first release, for `afterwards`")
    add("--scratch", type=Path, default="/var/tmp", help="a folder on the disk to save to")
    options = parser.parse_args()
    if min(options.rounds, *options.sizes) < 1:
        parser.error("--rounds and --sizes must be 1 or more.")
    options.scratch = options.scratch.absolute()
    return options


def main() -> int:
    options, targets = parse_options(), []
    print(f"{describe_machine()}.")
    with spark_in_this_process():  # The module that signs mail imports SPARK's models.
        for part in options.only:
            with Dovecot() as server:
                targets += import_module(f"benchmarks.scale.{part}").run(server, options)
    return 0 if not targets or print_targets(targets) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (BenchmarkFailed, MissingProgram) as error:
        sys.exit(str(error))
