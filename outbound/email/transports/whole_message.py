"""For services that read the recipients from the headers, and answer for all of them at once."""

from email import policy

from outbound.email.transports.base import Handover, Outgoing
from vaults.errors import Unanswered


def with_bcc(message: Outgoing) -> bytes:
    """The service takes the header out again before it delivers."""
    if not message.bcc:
        return message.raw
    header = policy.SMTPUTF8.header_store_parse("Bcc", ", ".join(message.bcc))
    return policy.SMTPUTF8.fold_binary(*header) + message.raw


def uncertain(fault: Unanswered, sent_folder: str) -> Handover:
    return Handover("uncertain", f"{fault} It may have been sent: look in {sent_folder}.")
