"""The same kind of mail, in mailboxes of growing size."""

from argparse import Namespace
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.reporting import Target, print_table
from benchmarks.sample_mail import sample_emails
from benchmarks.scale.trials import (
    SAVE,
    check_saved,
    installation,
    kilobytes_an_email,
    measure,
    measure_save,
    require,
)
from benchmarks.served_mail import ServedMail
from tests.support.dovecot import Dovecot

MOST_GROWTH = 1.3
RERUN_SECONDS = 1
SCHEDULED = """
name: Scheduled
trigger: {type: schedule, every: 5m}
steps: [{action: save_emails, with: {mailbox: ops, data_object: Emails}}]
"""


class Figures(NamedTuple):
    milliseconds: float
    cpu_milliseconds: float
    peak_megabytes: float
    rerun_all_seconds: float
    rerun_capped_seconds: float
    idle_milliseconds: float
    database_kilobytes: float
    store_kilobytes: float


HEADINGS = {
    "ms an email": ".2f",
    "CPU ms an email": ".2f",
    "Peak MB": ".0f",
    "Rerun of all, s": ".2f",
    "Capped rerun, s": ".2f",
    "Idle tasks, ms": ".0f",
    "Database, KB an email": ".1f",
    "Files, KB an email": ".1f",
}


def run(server: Dovecot, options: Namespace) -> list[Target]:
    smallest, *larger = sorted(options.sizes)
    mail = ServedMail(server, sample_emails(max(options.sizes), small=True))
    rounds = [trial(mail, smallest, options.scratch) for _ in range(options.rounds)]
    base = Figures(*map(median, zip(*rounds, strict=True)))
    figures = {smallest: base} | {size: trial(mail, size, options.scratch) for size in larger}
    print(f"\n{mail.describe()}.")
    print_table(
        ["Emails", *HEADINGS],
        ([f"{size:,}", *map(format, each, HEADINGS.values())] for size, each in figures.items()),
    )
    return [target for size in larger for target in _targets(size, figures[size], smallest, base)]


def trial(mail: ServedMail, size: int, scratch: Path) -> Figures:
    account = mail.account_with(size)
    with installation(scratch, account) as spark:
        save = measure_save(spark, *SAVE, "--all", saved=size)
        fetched = mail.fetched_from(account)
        rerun_all = measure_save(spark, *SAVE, "--all", saved=0, already=size)
        spark.apply(SCHEDULED)
        rerun_capped = measure(spark, "command", arguments=["workflow", "run", "Scheduled"])
        require("Messages that the reruns fetched", mail.fetched_from(account) - fetched, 0)
        check_saved(spark, mail, size)
        database, store = kilobytes_an_email(spark, size)
        idle = measure(spark, "tasks", task="idle_round")
    return Figures(
        milliseconds=1000 * save.seconds / size,
        cpu_milliseconds=1000 * save.cpu_seconds / size,
        peak_megabytes=save.peak_megabytes,
        rerun_all_seconds=rerun_all.seconds,
        rerun_capped_seconds=rerun_capped.seconds,
        idle_milliseconds=1000 * idle.seconds,
        database_kilobytes=database,
        store_kilobytes=store,
    )


def _targets(size: int, figures: Figures, smallest: int, base: Figures) -> list[Target]:
    ratios = {
        "time an email": figures.milliseconds / base.milliseconds,
        "memory": figures.peak_megabytes / base.peak_megabytes,
    }
    rerun = max(figures.rerun_all_seconds, figures.rerun_capped_seconds)
    within = f"within {MOST_GROWTH}x of that at {smallest:,}"
    return [
        *(
            Target(f"At {size:,}, {what} {within}", f"{ratio:.2f}x", ratio <= MOST_GROWTH)
            for what, ratio in ratios.items()
        ),
        Target(
            f"At {size:,}, each rerun under {RERUN_SECONDS} s",
            f"{rerun:.2f} s",
            rerun < RERUN_SECONDS,
        ),
    ]
