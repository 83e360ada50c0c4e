"""One message of 100 MB."""

import hashlib
import random
from argparse import Namespace
from collections.abc import Callable, Iterator

from benchmarks.measuring import Measurement
from benchmarks.reporting import Target, print_table
from benchmarks.sample_files import FORMATS
from benchmarks.sample_mail import START, Attachment, SampleEmail
from benchmarks.scale.trials import EMAILS, SAVE, check_saved, installation, measure_save, require
from benchmarks.served_mail import ServedMail
from tests.support.dovecot import Dovecot
from tests.support.mail import make_email

BYTES = 100 * 1024 * 1024
MOST_MEGABYTES = 500
FIRST_LINE = "Positions at the close"


def _with_attachment() -> SampleEmail:
    content_type, make = FORMATS["pdf"]
    pdf = make(random.Random(1), "Annual report", BYTES * 57 // 78)  # Base64 makes up the rest.
    raw = make_email(body=FIRST_LINE, attachments={"report.pdf": pdf})
    return SampleEmail(raw, START, [Attachment(content_type, "report.pdf", pdf)])


def _with_text(title: str) -> SampleEmail:
    head = (
        "From: nav@fabrikam.example\r\nSubject: Positions\r\nContent-Transfer-Encoding: 8bit\r\n"
        f"Content-Type: text/plain; charset=utf-8\r\n\r\n{FIRST_LINE}\r\n"
    )
    return SampleEmail(head.encode() + FORMATS["csv"][1](random.Random(1), title, BYTES), START, [])


MESSAGES: dict[str, Callable[[], SampleEmail]] = {
    "One attachment": _with_attachment,
    "ASCII text": lambda: _with_text("Global Macro"),
    # One such character doubles what Python needs for each of the others.
    "Text with euro signs": lambda: _with_text("Global Macro €"),
}


def run(server: Dovecot, options: Namespace) -> list[Target]:
    figures = {
        (name, way): measurement
        for name, make in MESSAGES.items()
        for way, measurement in _trials(server, make(), options)
    }
    print_table(
        ["100 MB message", "By", "Seconds", "CPU s", "Peak MB"],
        (
            [*key, f"{each.seconds:.1f}", f"{each.cpu_seconds:.1f}", f"{each.peak_megabytes:.0f}"]
            for key, each in figures.items()
        ),
    )
    peak = max(each.peak_megabytes for each in figures.values())
    wording = f"A 100 MB message under {MOST_MEGABYTES} MB"
    return [Target(wording, f"{peak:.0f} MB", peak < MOST_MEGABYTES)]


def _trials(
    server: Dovecot, email: SampleEmail, options: Namespace
) -> Iterator[tuple[str, Measurement]]:
    mail = ServedMail(server, [email])
    commands = {"IMAP": SAVE, "Import": ["import", str(mail.messages[0]), "--data-object", EMAILS]}
    for way, command in commands.items():
        with installation(options.scratch, mail.account_with()) as spark:
            yield way, measure_save(spark, *command, saved=1)
            check_saved(spark, mail, 1)
            columns = f"original_id, substr(body, 1, {len(FIRST_LINE)})"
            require(
                "The original's hash and the body's start",
                spark.sql(f"select {columns} from records_savedemail"),
                [(hashlib.sha256(email.raw).hexdigest(), FIRST_LINE)],
            )
