"""Two mailboxes saved at once, by one worker process and by two."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from benchmarks.reporting import Target, print_table
from benchmarks.sample_mail import sample_emails
from benchmarks.scale.trials import check_saved, installation, measure, require
from benchmarks.served_mail import ServedMail
from tests.support.dovecot import Dovecot
from tests.support.installation import Installation
from tests.support.scaled_stack import ScaledStack

EMAILS_A_MAILBOX = 5000
TIMES_AS_FAST = 1.5
# Each worker also serves one of these, whose heartbeat tells that it is ready.
IDLE_QUEUES = ["runs", "clock"]
WORKFLOWS = """
name: First
steps: [{action: save_all_emails, with: {mailbox: ops, data_object: Emails 1}}]
---
name: Second
steps: [{action: save_all_emails, with: {mailbox: ops2, data_object: Emails 2}}]
"""


def run(server: Dovecot, options: Namespace) -> list[Target]:
    mailboxes = [
        ServedMail(server, sample_emails(EMAILS_A_MAILBOX, seed, small=True)) for seed in (1, 2)
    ]
    rates: dict[int, list[float]] = {1: [], 2: []}
    with ScaledStack() as stack:
        for _ in range(options.rounds):
            for workers, found in rates.items():
                with stack.separate_databases() as settings:
                    found.append(trial(mailboxes, workers, options.scratch, settings))
    print(f"\nTwo mailboxes, each of about {mailboxes[0].describe()}. PostgreSQL and Redis.")
    print_table(
        ["Workers", "msg/s", "Range"],
        (
            [str(workers), f"{median(found):.0f}", f"{min(found):.0f}-{max(found):.0f}"]
            for workers, found in rates.items()
        ),
    )
    ratio = median(rates[2]) / median(rates[1])
    wording = f"Two workers at least {TIMES_AS_FAST}x one"
    return [Target(wording, f"{ratio:.2f}x", ratio >= TIMES_AS_FAST)]


def trial(
    mailboxes: list[ServedMail], workers: int, scratch: Path, settings: dict[str, str]
) -> float:
    with installation(scratch, *(mail.account_with() for mail in mailboxes), **settings) as spark:
        spark.apply(WORKFLOWS)
        with _workers(spark, workers):
            seconds = measure(spark, "on_workers").seconds
        require("Runs", spark.sql("select status from workflows_run"), [("succeeded",)] * 2)
        for number, mail in enumerate(mailboxes, 1):
            check_saved(spark, mail, EMAILS_A_MAILBOX, f"Emails {number}")
    return len(mailboxes) * EMAILS_A_MAILBOX / seconds


@contextmanager
def _workers(spark: Installation, count: int) -> Iterator[None]:
    queues = IDLE_QUEUES[:count]
    started = [spark.start("worker", "--queues", f"backfills,{queue}") for queue in queues]
    ready = {(f"worker:{queue}",) for queue in queues}
    spark.wait_for(lambda: ready <= set(spark.sql("select role from core_heartbeat")))
    yield
    for worker in started:
        worker.terminate()
        worker.communicate(timeout=60)
