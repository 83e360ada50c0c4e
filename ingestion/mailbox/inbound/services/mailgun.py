"""Mailgun signs a time and a token but not the email, so a token must never serve twice."""

import hmac
from datetime import timedelta

from django.http import HttpRequest
from pydantic import Field

from core.schema import Schema
from ingestion.mailbox.inbound.base import Posted, Service, Token, Unproven
from ingestion.mailbox.inbound.bodies import body_of, form_in
from ingestion.mailbox.inbound.proof import FORGED, expiry_of

LIFETIME = timedelta(hours=12)  # It retries for 8.


class SigningKey(Schema):
    signing_key: str = Field(min_length=1, title="HTTP webhook signing key")


def _read(request: HttpRequest, settings: Schema, secret: SigningKey) -> Posted:
    form = form_in(body_of(request), request)
    signed = form.get("timestamp", b"") + form.get("token", b"")
    expected = hmac.new(secret.signing_key.encode(), signed, "sha256").hexdigest()
    if not hmac.compare_digest(expected.encode(), form.get("signature", b"")):
        raise Unproven(FORGED)
    timestamp, sender, recipients = (
        form.get(name, b"").decode(errors="replace")
        for name in ("timestamp", "sender", "recipient")
    )
    # Not the token field alone, which could be changed by moving digits to or from the time.
    token = Token(expected, expiry_of(timestamp, LIFETIME))
    return Posted(form.get("body-mime", b""), sender, recipients.split(","), token)


MAILGUN = Service("mailgun", "Mailgun", _read, SigningKey, stop_status=406)
