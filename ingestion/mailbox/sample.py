"""An email to try the Mailbox with."""

from email.message import EmailMessage
from email.utils import format_datetime, make_msgid

from django.utils import timezone

from core import audit
from core.errors import SparkError
from ingestion.mailbox.address import address_of, workspace_mailbox
from ingestion.mailbox.delivery import deliver
from ingestion.models import Delivery

SENDER = "sample@spark.example"
TEXT = "This email was sent from Settings, to try the Mailbox. A small table is attached.\n"
TABLE = "Fund,NAV per share,Currency\nSample Growth,101.25,USD\nSample Income,99.80,EUR\n"


def send_sample() -> Delivery:
    mailbox, now = workspace_mailbox(), timezone.localtime()
    if not mailbox.on:
        raise SparkError("The Mailbox is off. Turn it on first.")
    email = EmailMessage()
    email["From"], email["To"] = f"SPARK <{SENDER}>", address_of(mailbox)
    email["Subject"], email["Date"] = f"Sample email, {now:%H:%M:%S}", format_datetime(now)
    email["Message-ID"] = make_msgid(domain="spark.example")
    email.set_content(TEXT)
    email.add_attachment(TABLE, "csv", filename="sample.csv")
    delivery = deliver(email.as_bytes(), SENDER, address_of(mailbox))
    audit.record("Sent a sample email")
    return delivery
