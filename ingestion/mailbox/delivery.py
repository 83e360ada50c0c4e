"""Takes a message into the workspace's Mailbox: store first, parse later."""

import hashlib
import logging
from contextlib import suppress
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from common.text import fingerprint
from core import prepared
from core.logs import fields
from files.store import blobs
from formats.mime import header_values, parse_envelope, split_message
from ingestion.mailbox.address import workspace_mailbox
from ingestion.models import Delivery, Ledger, Outcome, OutcomeState
from ingestion.sender_checks.authentication import (
    evidence_in,
    says_failed,
    says_passed,
    trusted_receiver,
)
from records.models import DeletedEmail, Mailbox
from workflows.engine.scheduler import make_due

logger = logging.getLogger(__name__)

MAX_BYTES = 50 * 1024 * 1024
# A relay adds headers of its own at each try, so only the author's are compared.
AUTHORS_HEADERS = {
    *("message-id", "date", "resent-date", "from", "to", "cc", "subject", "content-disposition")
}
UNSTAMPED_REDELIVERY = timedelta(minutes=30)


def deliver(raw: bytes, mail_from: str, recipient: str) -> Delivery:
    """When this returns, the message is durable. A redelivery gives the first delivery."""
    delivery = _store_once(raw, mail_from, recipient)
    logger.info("Delivery accepted", extra=fields(delivery=delivery.pk, bytes=len(raw)))
    return delivery


def _store_once(raw: bytes, mail_from: str, recipient: str) -> Delivery:
    mailbox = workspace_mailbox()
    digest, stamped = redelivery_digest(raw)
    earlier = prepared.first(
        lambda pk, digest: Delivery.objects.filter(mailbox=pk, digest=digest), mailbox.pk, digest
    )
    sha256 = blobs.sha256_of(raw)
    if earlier and (stamped or timezone.now() - earlier.received < UNSTAMPED_REDELIVERY):
        proof = _new_proof(raw, earlier) if stamped and earlier.blob_id != sha256 else []
        _make_whole(earlier, raw)
        if not proof:
            return earlier
        # The first may be a forgery of this one. Saving decides which of them to believe.
        digest = fingerprint(digest, proof)
    elif earlier:
        # Nothing in it tells today's from yesterday's, and no sender retries this late by choice.
        retired = hashlib.sha256(f"{digest} {earlier.pk}".encode()).hexdigest()
        mailbox.deliveries.filter(pk=earlier.pk).update(digest=retired)
    (blob,) = blobs.store({sha256: raw})
    details = {"blob": blob, "mail_from": _text(mail_from), "recipient": _text(recipient)}
    with transaction.atomic():
        blobs.register([blob])
        make_due(mailbox.name)
        delivery, is_new = mailbox.deliveries.get_or_create(digest=digest, defaults=details)
    if not is_new:
        _make_whole(delivery, raw)
    return delivery


def _make_whole(delivery: Delivery, raw: bytes) -> None:
    """If the store has lost its bytes, the redelivery's take their place."""
    if not (delivery.blob_id and blobs.fault_of(delivery.blob_id)):
        return
    contents = {blobs.sha256_of(raw): raw}
    if delivery.blob_id in contents:
        blobs.put_back(contents)
    (blob,) = blobs.store(contents)
    with transaction.atomic():
        blobs.register([blob])
        # Unless it has been deleted meanwhile.
        Delivery.objects.filter(pk=delivery.pk, blob=delivery.blob_id).update(blob=blob)
        ledgers = Ledger.objects.filter(folder__mailbox=delivery.mailbox_id)
        its = Outcome.objects.filter(ledger__in=ledgers, provider_id=str(delivery.pk))
        its.filter(fate=OutcomeState.FAILED).update(retry_at=timezone.now())
        make_due(delivery.mailbox.name)


def _new_proof(raw: bytes, earlier: Delivery) -> list[bytes]:
    """What may verify its sender, unless the earlier delivery had all of it too."""
    if not (proof := _proof_in(raw, earlier.mailbox)):
        return []
    first = b""
    if earlier.blob_id:
        with suppress(blobs.BytesMissing):
            first = blobs.read(earlier.blob_id)
    elif not DeletedEmail.objects.filter(key=earlier.deleted_key, withheld=True).exists():
        return []  # It was deleted on purpose, and not as a forgery.
    return [] if proof <= _proof_in(first, earlier.mailbox) else sorted(proof)


def _proof_in(raw: bytes, mailbox: Mailbox) -> set[bytes]:
    stamp = evidence_in(raw, trusted_receiver(mailbox))[1]
    if says_failed(stamp):
        return set()
    if stamp and says_passed(stamp, parse_envelope(raw).from_address.rpartition("@")[2]):
        return {b"dmarc=pass"}
    return set(header_values(raw, ["dkim-signature"])["dkim-signature"])


def redelivery_digest(raw: bytes) -> tuple[str, bool]:
    """What a redelivery shares with the first, and whether that holds an id or a time."""
    headers, body_at = split_message(raw)
    names = {name for name, _ in headers}
    if names & {"message-id", "date"}:
        headers = sorted(field for field in headers if field[0] in AUTHORS_HEADERS)
    digest = hashlib.sha256()
    for name, value in headers:
        digest.update(b"%b:%b\n" % (name.encode(), b" ".join(value.split())))
    digest.update(b"\n")
    digest.update(raw[body_at:].replace(b"\r\n", b"\n").rstrip(b"\n"))
    return digest.hexdigest(), bool(names & {"message-id", "date", "received"})


def _text(address: str) -> str:
    return address.replace("\0", "").encode(errors="replace").decode()
