"""The test email, which shows that a connection's mail really goes out."""

from core import audit
from core.deadline import Deadline
from core.errors import InvalidInput, SparkError
from outbound.email.addresses import address_from
from outbound.email.connections import check_can_send, sending_settings
from outbound.email.message import build_message
from outbound.email.transports.base import TRANSPORTS
from vaults.connections import state_recorded
from vaults.connectors.base import Use
from vaults.models import Connection

TIME_LIMIT = 60
SUBJECT = "A test from SPARK"
PROBLEMS = {
    "refused": "The server refused the test email: {}",
    "failed": "The server cannot take the test email just now: {}",
    "uncertain": "The test email may have gone out, so look before you send another. {}",
}


def send_test_email(connection: Connection, to: str) -> str:
    """To that one address, never to the default recipients. Gives a sentence on what was sent."""
    check_can_send(connection)
    recipient = address_from(to)
    if not (sender := sending_settings(connection).from_address):
        raise InvalidInput(f"{connection.name!r} has no From address. Set one, then try again.")
    text = f"The connection {connection.name} can send email. There is no need to reply."
    message = build_message(sender, [recipient], [], [], SUBJECT, text)
    audit.record(
        "Tried a test email", f"{connection} to {to}", private=connection.vault.is_personal
    )
    use = Use(Deadline(TIME_LIMIT))
    with state_recorded(connection), TRANSPORTS[connection.kind].open(connection, use) as transport:
        handover = transport.send(message)[recipient.address]
    if handover.state != "sent":
        raise SparkError(PROBLEMS[handover.state].format(handover.reply))
    return f"The server accepted an email from {message.sender} to {recipient.address}."
