"""The CPU time of `spark --help`, and of a command that has nothing to do."""

import argparse
import resource
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.reporting import Target, describe_machine, print_table, print_targets
from tests.support.installation import Installation

ROUNDS = 5
# Each command's target, as a share of the first release's time.
TARGETS = {"--help": 1 / 4, "labels": 1 / 2, "runs": 1 / 2}


def cpu_seconds(spark: Installation, command: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    spark(command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return sum(after[:2]) - sum(before[:2])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", metavar="PYTHONPATH", help="of the first release")
    against = parser.parse_args().against
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        contenders = {"This checkout": Installation(Path(one))}
        if against:
            contenders["The other"] = Installation(Path(other), PYTHONPATH=against)
        times: dict[tuple[str, str], list[float]] = {}
        for command in [*TARGETS] * (ROUNDS + 1):
            for name, spark in contenders.items():
                times.setdefault((command, name), []).append(cpu_seconds(spark, command))
    print(f"{describe_machine()}.")
    # The first round makes the home and the bytecode.
    medians = {key: statistics.median(found[1:]) for key, found in times.items()}
    print_table(["Command", "Checkout", "CPU s"], ([*k, f"{v:.2f}"] for k, v in medians.items()))
    if not against:
        return 0
    targets = []
    for command, most in TARGETS.items():
        share = medians[command, "This checkout"] / medians[command, "The other"]
        wording = f"`spark {command}` in {most:.0%} of the other's time"
        targets.append(Target(wording, f"{share:.0%}", share <= most))
    return 0 if print_targets(targets) else 1


if __name__ == "__main__":
    sys.exit(main())
