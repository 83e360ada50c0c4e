"""The email is the body of the post, and its envelope is in two headers."""

from django.http import HttpRequest

from core.schema import Schema
from ingestion.mailbox.delivery import MAX_BYTES
from ingestion.mailbox.inbound.base import Posted, Refusal, Service
from ingestion.mailbox.inbound.bodies import body_of
from ingestion.mailbox.inbound.proof import PostPassword, require_password


def _read(request: HttpRequest, settings: Schema, secret: PostPassword) -> Posted:
    require_password(request, secret)
    if not (recipients := request.headers.get("X-Envelope-To")):
        raise Refusal("The post names no recipient. Give it in the header X-Envelope-To.")
    mail_from = request.headers.get("X-Envelope-From", "")
    return Posted(body_of(request, MAX_BYTES), mail_from, recipients.split(","))


GENERIC = Service("generic", "Postfix or any other relay", _read, PostPassword)
