"""What `spark demo` does once the server is up."""

import smtplib
import time
from importlib.resources import files

from core.errors import SparkError
from core.users import first_admin, sign_in_link
from files.labels import create_label
from ingestion.email_objects import describe_email, with_files
from ingestion.mailbox import address
from ingestion.models import SavedEmail
from spark.cli.output import note, print_table, say
from spark.demo.samples import sample_emails
from workflows import editing
from workflows.workflow_files import read_workflows

WAIT_SECONDS = 60


def play(smtp_port: int) -> None:
    address.turn_on()
    create_label("Fund operations")
    own = address.address_of(address.workspace_mailbox())
    emails = sample_emails(own)
    with smtplib.SMTP("127.0.0.1", smtp_port, local_hostname="demo.localhost", timeout=30) as smtp:
        for email in emails:
            # A demo that is started twice in a day already has today's mail.
            if not SavedEmail.objects.filter(message_id=email["Message-ID"]).exists():
                smtp.send_message(email)
    note(f"Sent {len(emails)} sample emails to {own}. Waiting for the schedule...")
    for definition in read_workflows(files(__name__).joinpath("workflows.yaml").read_bytes()):
        editing.activate(editing.save_workflow(definition))
    _print_once_saved([email["Message-ID"] for email in emails])
    say(f"\nSign in: {sign_in_link(first_admin())}")


def _print_once_saved(message_ids: list[str]) -> None:
    saved = SavedEmail.objects.current().filter(message_id__in=message_ids)
    limit = time.monotonic() + WAIT_SECONDS
    while saved.count() < len(message_ids):
        if time.monotonic() > limit:
            raise SparkError("The sample mail was not saved in time. The log above may say why.")
        time.sleep(0.2)
    rows = [
        (
            email["subject"],
            email["from_address"],
            ", ".join(f["name"] for f in email["attachments"]),
        )
        for email in map(describe_email, with_files(saved))
    ]
    say(f"\nSaved to {saved[0].object}:")
    print_table(["Subject", "From", "Attachments"], rows)
