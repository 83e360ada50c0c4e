"""Sends mail through SPARK while breaking it, then checks that nothing was lost or doubled."""

import argparse
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.reporting import describe_machine
from tests.soak.site import running_site
from tests.soak.soaking import Size, Soak

STACKS = ("scaled", "embedded")
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
FEWEST_EMAILS_A_KILL = 20


class TimeIsUp(BaseException):
    pass


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("make soak", description=__doc__)
    parser.add_argument("--short", action="store_true", help="200 emails and 8 kills")
    parser.add_argument("--stack", choices=STACKS, help="by default both")
    parser.add_argument("--emails", type=int, default=10_000)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--minutes", type=float, default=30, help="the time limit of each stack")
    if parser.parse_args().short:
        parser.set_defaults(emails=200, kills=8, minutes=10)
    options = parser.parse_args()
    if options.kills < 0 or options.emails < FEWEST_EMAILS_A_KILL * max(options.kills, 2):
        parser.error(f"Each fault needs mail. Give {FEWEST_EMAILS_A_KILL} emails a kill, or more.")
    if options.minutes <= 0:
        parser.error("--minutes must be more than 0.")
    return options


def _stop(number: int, frame: object) -> None:
    signal.setitimer(signal.ITIMER_REAL, 0)
    if number == signal.SIGALRM:
        raise TimeIsUp
    for each in STOP_SIGNALS:  # A second Ctrl-C must not cut the clearing up short.
        signal.signal(each, signal.SIG_IGN)
    raise KeyboardInterrupt


def _soak(directory: Path, stack: str, size: Size, minutes: float) -> bool:
    with running_site(directory, stack == "scaled") as site:
        soak, in_time = Soak(site, size), True
        try:
            signal.setitimer(signal.ITIMER_REAL, minutes * 60)
            soak.run()
            signal.setitimer(signal.ITIMER_REAL, 0)
        except TimeIsUp:
            print(f"MISSED The time limit of {minutes:g} minutes.")
            in_time = False
        return soak.report() and in_time


def _passes(stack: str, size: Size, minutes: float) -> bool:
    print(f"\n{stack}: {size.emails:,} emails, seed {size.seed}. {describe_machine()}.", flush=True)
    directory, started, passed = Path(tempfile.mkdtemp("-soak")), time.monotonic(), False
    try:
        passed = _soak(directory, stack, size, minutes)
    finally:
        if passed:
            shutil.rmtree(directory)
        verdict = "passed" if passed else f"FAILED, with its logs in {directory},"
        print(f"\n{stack}: {verdict} after {time.monotonic() - started:.0f} s.", flush=True)
    return passed


def main() -> int:
    options = _options()
    for number in (*STOP_SIGNALS, signal.SIGALRM):
        signal.signal(number, _stop)
    size = Size(options.emails, options.kills, options.seed)
    stacks = [options.stack] if options.stack else STACKS
    try:
        results = [_passes(stack, size, options.minutes) for stack in stacks]
    except KeyboardInterrupt:
        return 130
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
