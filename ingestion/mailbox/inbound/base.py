"""What a mail service declares. Its command and its form are made from it."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.http import HttpRequest

from core.errors import SparkError
from core.schema import Schema
from ingestion.mailbox.delivery import MAX_BYTES


class Refusal(SparkError):
    """The post is not taken. The service may try again, by when its set-up may be mended."""

    status = 400


class Unproven(Refusal):
    status = 401


class FinalRefusal(Refusal):
    """No retry can help."""


class UnknownRecipient(FinalRefusal):
    status = 403


class Replayed(FinalRefusal):
    status = 409


class TooLarge(FinalRefusal):
    status = 413

    def __init__(self) -> None:
        super().__init__(f"The post is too large. The Mailbox takes {MAX_BYTES >> 20} MB of mail.")


@dataclass(frozen=True)
class Token:
    """What sets a post apart from every other, and until when the post would be taken."""

    value: str
    expires_at: datetime


@dataclass(frozen=True)
class Posted:
    raw: bytes
    mail_from: str
    recipients: list[str]
    token: Token | None = None


@dataclass(frozen=True)
class Service:
    name: str
    label: str
    # Given the post, the settings and the secret: the email, or None if the post holds none.
    read: Callable[[HttpRequest, Any, Any], Posted | None]
    secret: type[Schema]
    settings: type[Schema] = Schema
    # The one status that makes it stop trying, if it has one.
    stop_status: int | None = None
    # Raises if the settings and the secret cannot work together.
    check: Callable[[Any, Any], None] = lambda settings, secret: None
