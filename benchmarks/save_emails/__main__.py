"""Save 1,000 messages from Dovecot with SPARK and its peers. Exit 1 if a target is missed."""

import argparse
import shutil
import sys
from pathlib import Path

from benchmarks.measuring import BenchmarkFailed
from benchmarks.reporting import describe_machine, print_targets
from benchmarks.save_emails.contenders import CONTENDERS
from benchmarks.save_emails.results import Rounds, print_figures, targets
from benchmarks.save_emails.trials import Bench, Round
from tests.support.dovecot import Dovecot
from tests.support.processes import MissingProgram


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.save_emails", description=__doc__)
    add = parser.add_argument
    add("--rounds", type=int, default=3, help="take the median of this many (default: 3)")
    add("--only", nargs="+", choices=CONTENDERS, default=list(CONTENDERS), help="who takes part")
    add("--peers", type=Path, default=".venv-peers", help="the peers' virtual environment")
    # Not /tmp, which is often in memory, where a durable write costs nothing.
    add("--scratch", type=Path, default="/var/tmp", help="a folder on the disk to save to")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be 1 or more.")
    needs_peers = any(CONTENDERS[name].from_peers_environment for name in options.only)
    if needs_peers and not (options.peers / "bin/python").exists():
        parser.error(f"The peers are not installed in {options.peers}. Use `make bench`.")
    return options


def is_installed(name: str) -> bool:
    program = CONTENDERS[name].program
    if program and not shutil.which(program):
        print(f"Skipping {name}: {program} is not installed.", file=sys.stderr)
        return False
    return True


def take_turns(bench: Bench, names: list[str], count: int) -> Rounds:
    """Interleaved, so that a slow spell of the machine falls on everyone."""
    rounds: dict[str, list[Round]] = {name: [] for name in names}
    for number in range(1, count + 1):
        for name, results in rounds.items():
            results.append(bench.run_round(CONTENDERS[name]))
            print(f"Round {number}: {name}, {results[-1].rate:.0f} msg/s", file=sys.stderr)
    return rounds


def main() -> int:
    options = parse_options()
    names = list(filter(is_installed, options.only))
    with Dovecot() as server:
        bench = Bench(server, options.peers.absolute(), options.scratch.absolute())
        rounds = take_turns(bench, names, options.rounds)
        print(f"\n{bench.mail.describe()}. Median of {options.rounds}. {describe_machine()}.")
    print_figures(rounds)
    return 0 if "spark" not in rounds or print_targets(list(targets(rounds))) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (BenchmarkFailed, MissingProgram) as error:
        sys.exit(str(error))
