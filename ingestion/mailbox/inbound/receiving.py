"""From a proven post to a durable delivery."""

from django.utils import timezone

from core.text import fingerprint
from ingestion.mailbox.address import takes_mail_for
from ingestion.mailbox.delivery import MAX_BYTES, deliver, redelivery_digest
from ingestion.mailbox.inbound.base import (
    Posted,
    Refusal,
    Replayed,
    Service,
    Token,
    TooLarge,
    UnknownRecipient,
    Unproven,
)
from ingestion.models import InboundReceipt

MAX_RECIPIENTS = 1000


def receive(service: Service, posted: Posted) -> None:
    if not posted.raw:
        raise Refusal("The post holds no raw email. Set the service to send raw MIME.")
    if len(posted.raw) > MAX_BYTES:
        raise TooLarge
    receipt = posted.token and _claim(service, posted.token, posted.raw)
    recipients = (each.strip(" <>") for each in posted.recipients[:MAX_RECIPIENTS])
    if not (recipient := next(filter(takes_mail_for, recipients), None)):
        raise UnknownRecipient("The email is not for the Mailbox's address.")
    deliver(posted.raw, posted.mail_from, recipient)
    if receipt:
        InboundReceipt.objects.filter(pk=receipt.pk).update(stored=True)


def _claim(service: Service, token: Token, raw: bytes) -> InboundReceipt:
    """A token is tied to the first email it comes with, and is spent once that is stored."""
    InboundReceipt.objects.filter(expires_at__lt=timezone.now()).delete()
    digest, _ = redelivery_digest(raw)
    receipt, _ = InboundReceipt.objects.get_or_create(
        key=fingerprint(service.name, token.value),
        defaults={"digest": digest, "expires_at": token.expires_at},
    )
    if receipt.digest != digest:
        raise Unproven("The post's token belongs to another email.")
    if receipt.stored:
        raise Replayed("This post was taken before.")
    return receipt
