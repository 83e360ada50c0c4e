"""Postmark signs nothing, so the password in the address is the proof."""

from datetime import timedelta

from django.http import HttpRequest
from django.utils import timezone

from core.schema import Schema
from ingestion.mailbox.inbound.base import Posted, Service, Token
from ingestion.mailbox.inbound.bodies import body_of, bytes_of, json_in, text_at
from ingestion.mailbox.inbound.proof import PostPassword, require_password

IDS_KEPT = timedelta(days=7)


def _read(request: HttpRequest, settings: Schema, secret: PostPassword) -> Posted:
    require_password(request, secret)
    post = json_in(body_of(request))
    message_id, recipient = text_at(post, "MessageID"), text_at(post, "OriginalRecipient")
    token = Token(message_id, timezone.now() + IDS_KEPT) if message_id else None
    return Posted(bytes_of(text_at(post, "RawEmail")), text_at(post, "From"), [recipient], token)


POSTMARK = Service("postmark", "Postmark", _read, PostPassword, stop_status=403)
