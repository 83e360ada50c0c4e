"""What the parts share: a fresh installation, and a measured command or task in it."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.measuring import BenchmarkFailed, Measurement, run_child
from benchmarks.served_mail import ServedMail, saved_by_spark
from tests.support.installation import Installation
from tests.support.mail_account import MailAccount

EMAILS = "Emails"
SAVE = ["save-emails", "ops", "--data-object", EMAILS]


@contextmanager
def installation(scratch: Path, *accounts: MailAccount, **settings: str) -> Iterator[Installation]:
    """The accounts are connected as `ops`, `ops2` and so on."""
    with (
        TemporaryDirectory("-bench", dir=scratch) as folder,
        Installation(Path(folder), **settings) as spark,
    ):
        for number, account in enumerate(accounts, 1):
            spark.connect(account, f"ops{number if number > 1 else ''}", account.imap_port)
        yield spark


def measure(spark: Installation, child: str, **job: Any) -> Measurement:
    os.sync()  # It does not wait for the writes of the trial before.
    module = f"benchmarks.scale.children.{child}"
    return run_child(sys.executable, module, job, spark.directory, spark.env)


def measure_save(spark: Installation, *arguments: str, saved: int, already: int = 0) -> Measurement:
    measurement = measure(spark, "command", arguments=[*arguments, "--json"])
    summary = json.loads((spark.directory / "output.json").read_text())
    counts = summary["saved"], len(summary["emails"]), summary["already_saved"]
    require("Saved, listed and already saved", counts, (saved, saved, already))
    return measurement


def check_saved(spark: Installation, mail: ServedMail, count: int, name: str = EMAILS) -> None:
    mail.check("SPARK", saved_by_spark(spark, name), count)


def kilobytes_an_email(spark: Installation, count: int) -> tuple[float, float]:
    """In the SQLite database, and in the file store."""
    ((database,),) = spark.sql(
        "select page_count * page_size from pragma_page_count, pragma_page_size"
    )
    store = sum(path.stat().st_size for path in spark.home.glob("files/*/*"))
    return database / 1000 / count, store / 1000 / count


def require(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise BenchmarkFailed(f"{what}: {found}, not {wanted}.")
