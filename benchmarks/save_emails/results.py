"""The figures of all rounds, and SPARK's targets."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import median

from benchmarks.reporting import Target, print_table
from benchmarks.save_emails.contenders import CONTENDERS
from benchmarks.save_emails.trials import DELAY, SHORT, Round

TIMES_AS_FAST = {"django-mailbox": 5.0, "imap-tools": 1.5}
MOST_MEGABYTES = 250
SHARE_KEPT_WITH_DELAY = 0.5

Rounds = Mapping[str, Sequence[Round]]


def summarise(rounds: Sequence[Round]) -> Round:
    medians = Round(*map(median, zip(*rounds, strict=True)))
    return medians._replace(rerun_fetched=max(each.rerun_fetched for each in rounds))


def print_figures(rounds: Rounds) -> None:
    header = ["", "msg/s", "Range", "CPU s", "Peak MB", "Rerun s", "Rerun fetches"]
    header += [f"First {SHORT}, msg/s", f"+{DELAY * 1000:.0f} ms, msg/s", "SPARK's speed"]
    print_table(header, (_row(name, rounds) for name in rounds))


def _row(name: str, rounds: Rounds) -> list[str]:
    figures, rates = summarise(rounds[name]), [each.rate for each in rounds[name]]
    return [
        CONTENDERS[name].label,
        f"{figures.rate:.0f}",
        f"{min(rates):.0f}-{max(rates):.0f}",
        f"{figures.cpu_seconds:.1f}",
        f"{figures.peak_megabytes:.0f}",
        f"{figures.rerun_seconds:.2f}",
        f"{figures.rerun_fetched:.0f}",
        f"{figures.short_rate:.0f}",
        f"{figures.delayed_rate:.0f}",
        f"{summarise(rounds['spark']).rate / figures.rate:.2f}x" if "spark" in rounds else "-",
    ]


def targets(rounds: Rounds) -> Iterator[Target]:
    spark = summarise(rounds["spark"])
    for name, wanted in TIMES_AS_FAST.items():
        wording = f"At least {wanted:g}x {CONTENDERS[name].label}"
        if name in rounds:
            ratio = spark.rate / summarise(rounds[name]).rate
            yield Target(wording, f"{ratio:.2f}x", ratio >= wanted)
        else:
            yield Target(wording)
    peak, fetched = spark.peak_megabytes, spark.rerun_fetched
    yield Target(f"Under {MOST_MEGABYTES} MB", f"{peak:.0f} MB", peak < MOST_MEGABYTES)
    kept = spark.delayed_rate / spark.short_rate
    wording = f"Keeps {SHARE_KEPT_WITH_DELAY:.0%} of its speed at +{DELAY * 1000:.0f} ms"
    yield Target(wording, f"{kept:.0%}", kept >= SHARE_KEPT_WITH_DELAY)
    yield Target("A rerun fetches no message", f"{fetched:.0f}", fetched == 0)
