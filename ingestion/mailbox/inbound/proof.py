"""How a post shows who sent it, and when."""

import base64
import secrets
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from django.http import HttpRequest
from django.utils import timezone
from pydantic import Field

from core.schema import Schema
from ingestion.mailbox.inbound.base import Unproven

FORGED = "The post's signature is missing or wrong. Check the key that SPARK was given."


class PostPassword(Schema):
    password: str = Field(
        default_factory=lambda: secrets.token_urlsafe(32),
        min_length=16,
        pattern=r"^[A-Za-z0-9_.~-]+$",
        title="Password",
        description="SPARK makes one if none is given.",
    )


def require_password(request: HttpRequest, secret: PostPassword) -> None:
    """As a bearer token, or by basic authentication with any user name."""
    scheme, _, value = request.headers.get("Authorization", "").partition(" ")
    given = value.encode() if scheme.lower() == "bearer" else b""
    if scheme.lower() == "basic":
        with suppress(ValueError):
            given = base64.b64decode(value).partition(b":")[2]
    if not secrets.compare_digest(given, secret.password.encode()):
        raise Unproven("The password is missing or wrong. Use the address that SPARK gave.")


def expiry_of(timestamp: str, lifetime: timedelta) -> datetime:
    """A retry may bear the first try's time, so `lifetime` must outlast the service's retries."""
    with suppress(ValueError, OverflowError, OSError, TypeError):
        signed = (
            datetime.fromtimestamp(int(timestamp), UTC)
            if timestamp.isdigit()
            else datetime.fromisoformat(timestamp)
        )
        if abs(timezone.now() - signed) < lifetime:
            return signed + lifetime
    raise Unproven("The post was not signed recently. If it was, check this machine's clock.")
