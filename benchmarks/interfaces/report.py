"""Prints the figures of each interface, its worst calls, and what was not timed."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from statistics import median
from typing import NamedTuple

from benchmarks.interfaces.calls import Call
from benchmarks.interfaces.timing import Timing
from benchmarks.reporting import print_table


class Result(NamedTuple):
    call: Call
    small: Timing
    large: Timing
    limited: Timing | None  # In the large workspace, for someone outside the limited vault.

    @property
    def worst(self) -> Timing:
        return max(self.large, self.limited or self.large)


ORDERS: dict[str, Callable[[Result], float]] = {
    "Slowest": lambda each: each.worst.milliseconds,
    "Most slowed": lambda each: each.worst.milliseconds / each.small.milliseconds,
    "Most added queries": lambda each: each.large.queries - each.small.queries,
}


def report(results: list[Result], refused: Mapping[Call, str], rows: int) -> None:
    interfaces = defaultdict(list)
    for each in results:
        interfaces[each.call.interface].append(each)
    print_table(
        ["Interface", "Timed", "Calls", "Small: median, slowest", "Large", "Large, limited"],
        [_summary(name, some) for name, some in interfaces.items()],
    )
    for title, order in ORDERS.items():
        print_table(
            [title, "Small", "Large", "Limited", "Ratio", "Queries: small, large"],
            map(_line, sorted(results, key=order, reverse=True)[:rows]),
        )
    timed, reasons = {each.call[:2] for each in results}, defaultdict(list)
    for (interface, name), why in {call[:2]: why for call, why in refused.items()}.items():
        if (interface, name) not in timed:
            reasons[interface, why].append(name)
    for (interface, why), names in reasons.items():
        print(f"\n{interface} not timed, since {why}: {', '.join(names)}.")


def _summary(name: str, results: list[Result]) -> list[str]:
    counts = [len({each.call.name for each in results}), len(results)]
    _, *timings = zip(*results, strict=True)
    return [name, *map(str, counts), *map(_spread, timings)]


def _spread(timings: Iterable[Timing | None]) -> str:
    found = [each for each in timings if each]
    return f"{median(t.milliseconds for t in found):.0f}, {_time(max(found))}" if found else "-"


def _time(timing: Timing | None) -> str:
    return f"{'over ' * timing.stopped}{timing.milliseconds:,.0f}" if timing else "-"


def _line(result: Result) -> list[str]:
    call, small, large, _ = result
    ratio, queries = ORDERS["Most slowed"](result), f"{small.queries}, {large.queries}"
    return [f"{call.interface}: {call}"[:60], *map(_time, result[1:]), f"{ratio:.0f}", queries]
