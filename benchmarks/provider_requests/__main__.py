"""What saving costs in requests and quota, against the tests' stand-ins."""

import sys
from importlib import import_module

from benchmarks.measuring import BenchmarkFailed
from benchmarks.own_home import spark_in_this_process
from benchmarks.reporting import Target, print_table, print_targets

PROVIDERS = {"microsoft": "Microsoft 365", "gmail": "Gmail"}
SIZES = (100, 2000)
HEADER = ["", "Emails", "Requests an email", "Units an email", "Rerun requests", "Rerun units"]


def measure(provider: str, count: int) -> tuple[int, int, int, int]:
    from tests.support.saving import save_emails

    with import_module(f"benchmarks.provider_requests.{provider}").mailbox(count) as box:
        box.take_counts()
        into = f"{provider} {count}"
        saved = save_emails(box.name, all=True, data_object=into).saved
        first = box.take_counts()
        again = save_emails(box.name, data_object=into).saved
        if (saved, again) != (count, 0):
            raise BenchmarkFailed(f"{provider} saved {saved} of {count}, and then {again} more.")
        return *first, *box.take_counts()


def main() -> int:
    with spark_in_this_process():
        results = {(name, size): measure(name, size) for name in PROVIDERS for size in SIZES}
    print_table(
        HEADER,
        (
            [
                PROVIDERS[name],
                f"{size:,}",
                f"{calls / size:.2f}",
                f"{units / size:.1f}",
                *map(str, rerun),
            ]
            for (name, size), (calls, units, *rerun) in results.items()
        ),
    )
    most = max(result[2] for result in results.values())
    return (
        0
        if print_targets([Target("A rerun makes at most 3 requests", str(most), most <= 3)])
        else 1
    )


if __name__ == "__main__":
    sys.exit(main())
