"""First steps with the Mailbox: a sample email, and a workflow that saves it."""

from email.message import EmailMessage
from email.utils import format_datetime, make_msgid

from django.utils import timezone

from common.errors import SparkError
from core.accounts import audit
from core.accounts.actor import Actor
from core.models import Scope
from ingestion.mailbox.address import address_of, workspace_mailbox
from ingestion.mailbox.delivery import deliver
from ingestion.models import Delivery
from vaults.models import RESERVED_NAME
from workflows.definitions.editing import save_workflow
from workflows.definitions.schema import Definition, StepDefinition
from workflows.models import Workflow

NAME = "Save emails sent to the Mailbox"


def create_workflow(author: Actor, mailbox: str = RESERVED_NAME, every: str = "") -> Workflow:
    """A draft that saves a mailbox's mail. If there is one of that name, it is left as it is."""
    name = NAME if mailbox == RESERVED_NAME else f"Save emails from {mailbox}"
    step = StepDefinition(action="save_emails", settings={"mailbox": mailbox})
    trigger = {"type": "schedule"} | ({"every": every} if every else {})
    definition = Definition(name=name, trigger=trigger, steps=[step])
    existing = Workflow.objects.filter(name=definition.name).first()
    return existing or save_workflow(definition, author)


SENDER = "sample@spark.example"
TEXT = "This email was sent from Settings, to try the Mailbox. A small table is attached.\n"
TABLE = "Fund,NAV per share,Currency\nSample Growth,101.25,USD\nSample Income,99.80,EUR\n"


def send_sample(actor: Actor) -> Delivery:
    actor.require(Scope.SAVE)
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
    audit.record(actor, "Sent a sample email")
    return delivery
