"""How quickly lists and searches answer in a workspace with 100,000 emails."""

import argparse
import os
import sys
from contextlib import ExitStack

from django.db import connection

from benchmarks.own_home import spark_in_this_process
from benchmarks.reporting import Target, describe_machine, print_table, print_targets
from tests.support.scaled_stack import ScaledStack

MOST_MILLISECONDS = 200


def measure(emails: int) -> bool:
    # Their models need Django to be set up.
    from benchmarks.pages.records import fill
    from benchmarks.pages.timing import FULL_AND_SHORT, pages, signed_in, timed

    source, client = fill(emails), signed_in()
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("VACUUM ANALYZE")  # As it does by itself within a minute.
    timings = {name: timed(client, address) for name, address in pages(source).items()}
    print(f"{emails:,} emails on {connection.display_name}. {describe_machine()}.")
    print(f"Load average over the last minute: {os.getloadavg()[0]:.1f}.")
    print_table(
        ["Page", "ms", "Queries"],
        [[name, f"{each.milliseconds:.0f}", str(each.queries)] for name, each in timings.items()],
    )
    slowest = max(each.milliseconds for each in timings.values())
    growth = max(timings[full].queries - timings[short].queries for full, short in FULL_AND_SHORT)
    empty = [name for name, each in timings.items() if each.found_nothing]
    return print_targets(
        [
            Target("Each within 200 ms", f"{slowest:.0f} ms", slowest < MOST_MILLISECONDS),
            Target("No more queries for a full page than for one row", f"{growth:+}", growth <= 0),
            Target("Each finds something", ", ".join(empty) or "all do", not empty),
        ]
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--emails", type=int, default=100_000)
    parser.add_argument("--postgres", action="store_true", help="Use a throw-away PostgreSQL.")
    options = parser.parse_args()
    with ExitStack() as stack:
        settings = stack.enter_context(ScaledStack()).environment if options.postgres else {}
        stack.enter_context(spark_in_this_process(**settings))
        return 0 if measure(options.emails) else 1


if __name__ == "__main__":
    sys.exit(main())
