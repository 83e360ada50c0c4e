"""What workers do once an email is saved: check its sender, and read its files' text."""

from argparse import Namespace
from collections.abc import Iterator
from email import message_from_bytes
from email.utils import parseaddr
from pathlib import Path

from benchmarks.reporting import Target, print_table
from benchmarks.sample_mail import SampleEmail, sample_emails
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
from tests.support.installation import Installation
from tests.support.signing import local_resolver, signed

COUNT = 1000
TIMES_AS_FAST = 8


def run(server: Dovecot, options: Namespace) -> list[Target]:
    mail = ServedMail(server, _signed_emails())
    print(f"\n{mail.describe()}, all signed.")
    seconds = _seconds(mail, options.scratch)
    wording = f"Saved, checked and searchable {TIMES_AS_FAST}x as fast as in the first release"
    if not options.against:
        return [Target(wording)]
    print("\nThe first release:")
    ratio = _seconds(mail, options.scratch, PYTHONPATH=options.against) / seconds
    return [Target(wording, f"{ratio:.1f}x", ratio >= TIMES_AS_FAST)]


def _seconds(mail: ServedMail, scratch: Path, **settings: str) -> float:
    with local_resolver() as resolver:
        dns = "{}:{}".format(*resolver.server_address)
        with installation(scratch, mail.account_with(), SPARK_DNS=dns, **settings) as spark:
            figures = {
                "Saving": measure_save(spark, *SAVE, "--all", saved=COUNT),
                "Sender checks": measure(spark, "tasks", task="check_senders"),
                "Text extraction": measure(spark, "tasks", task="read_documents"),
            }
            check_saved(spark, mail, COUNT)
            _check_results(spark)
            database, store = kilobytes_an_email(spark, COUNT)
    print_table(
        ["Work", "ms an email", "CPU ms an email", "Peak MB"],
        (
            [work, *(f"{1000 * time / COUNT:.1f}" for time in times), f"{peak:.0f}"]
            for work, (*times, peak) in figures.items()
        ),
    )
    print(f"\nAn email then takes {database:.0f} KB of database and {store:.0f} KB of files.")
    print(f"There were {len(resolver.asked)} DNS lookups.")
    return sum(each.seconds for each in figures.values())


def _signed_emails() -> Iterator[SampleEmail]:
    for email in sample_emails(COUNT):
        head = message_from_bytes(email.raw.partition(b"\r\n\r\n")[0])
        domain = parseaddr(head["From"])[1].partition("@")[2]
        yield email._replace(raw=signed(email.raw, domain))


def _check_results(spark: Installation) -> None:
    # The first release has it in another app.
    ((emails,),) = spark.sql(
        "select name from sqlite_master where type = 'table' and name like '%savedemail'"
    )
    verdicts = spark.sql(f"select verdict, count(*) from {emails} group by verdict")
    require("Verdicts", verdicts, [("verified", COUNT)])
    # Each generated document names its email's reference, which starts with S1.
    without_text = spark.sql(
        "select count(*) from files_file where (name like '%.pdf' or name like '%.csv') "
        "and id not in (select file_id from files_filetext where text like '%S1-%')"
    )
    require("Documents without their text", without_text, [(0,)])
