"""A module for each mail service."""

from ingestion.mailbox.inbound.services.generic import GENERIC
from ingestion.mailbox.inbound.services.mailgun import MAILGUN
from ingestion.mailbox.inbound.services.postmark import POSTMARK
from ingestion.mailbox.inbound.services.sendgrid import SENDGRID
from ingestion.mailbox.inbound.services.ses import SES

SERVICES = {each.name: each for each in (GENERIC, MAILGUN, POSTMARK, SENDGRID, SES)}
