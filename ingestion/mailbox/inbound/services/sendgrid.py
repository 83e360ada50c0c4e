"""SendGrid's Inbound Parse: a password in the address, and a signature too if it has a key."""

import base64
import hashlib
from contextlib import suppress
from datetime import timedelta

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import load_der_public_key
from django.http import HttpRequest
from pydantic import Field, field_validator

from core.schema import Schema
from ingestion.mailbox.inbound.base import Posted, Service, Token, Unproven
from ingestion.mailbox.inbound.bodies import body_of, form_in, json_in, text_at, texts_at
from ingestion.mailbox.inbound.proof import FORGED, PostPassword, expiry_of, require_password

LIFETIME = timedelta(days=4)  # It retries for 3.


def _loaded(public_key: str) -> ec.EllipticCurvePublicKey:
    with suppress(ValueError, UnsupportedAlgorithm):
        key = load_der_public_key(base64.b64decode(public_key))
        if isinstance(key, ec.EllipticCurvePublicKey):
            return key
    raise ValueError("Give the key as SendGrid shows it: one line of base64")


class SendGridSettings(Schema):
    public_key: str = Field(
        "",
        title="Public key",
        description="Of the webhook's security policy. With it, every post must be signed.",
    )

    @field_validator("public_key")
    @classmethod
    def _readable(cls, public_key: str) -> str:
        if public_key:
            _loaded(public_key)
        return public_key


def _read(request: HttpRequest, settings: SendGridSettings, secret: PostPassword) -> Posted:
    require_password(request, secret)
    body = body_of(request)
    token = _verified(request, body, settings.public_key) if settings.public_key else None
    form = form_in(body, request)
    envelope = json_in(form.get("envelope", b"{}"))
    return Posted(
        form.get("email", b""), text_at(envelope, "from"), texts_at(envelope, "to"), token
    )


def _verified(request: HttpRequest, body: bytes, public_key: str) -> Token:
    timestamp = request.headers.get("X-Twilio-Email-Event-Webhook-Timestamp", "")
    signature = request.headers.get("X-Twilio-Email-Event-Webhook-Signature", "")
    signed = timestamp.encode() + body
    try:
        _loaded(public_key).verify(base64.b64decode(signature), signed, ec.ECDSA(SHA256()))
    except (InvalidSignature, ValueError):
        raise Unproven(FORGED) from None
    # Not the signature: from one ECDSA signature, anyone can make a second.
    return Token(hashlib.sha256(signed).hexdigest(), expiry_of(timestamp, LIFETIME))


SENDGRID = Service("sendgrid", "SendGrid", _read, PostPassword, SendGridSettings)
