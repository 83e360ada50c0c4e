"""What a mail service declares, and reading and proving its posts."""

import base64
import binascii
import json
import re
import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from django.http import HttpRequest
from django.utils import timezone
from pydantic import Field
from python_multipart import create_form_parser
from python_multipart.multipart import Field as FormField

from common.errors import RetryableError, SparkError
from common.schema import Schema
from ingestion.mailbox.delivery import MAX_BYTES


class Refusal(SparkError):
    """The post is not taken. The service may try again, by when its set-up may be mended."""

    status = 400


class Unproven(Refusal):
    status = 401


class TurnedOff(Refusal):
    status = 404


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
    # Whether it drops the email after any 4xx.
    retries_only_5xx: bool = False
    # Raises if the settings and the secret cannot work together.
    check: Callable[[Any, Any], None] = lambda settings, secret: None

    def status_for(self, refusal: Refusal) -> int:
        """One that makes it try again, unless that cannot help."""
        if isinstance(refusal, FinalRefusal):
            return self.stop_status or refusal.status
        return 503 if self.retries_only_5xx else refusal.status


# A form's escapes can treble an email, and JSON holds it twice: raw and in parts.
MAX_WRAPPED_BYTES = 3 * MAX_BYTES
MAX_FIELDS = 2000
CHUNK_BYTES = 16 * 1024
# Halves of a UTF-16 pair, but for those that stand for a byte which was not UTF-8.
LONE_SURROGATES = re.compile("[\ud800-\udc7f\udd00-\udfff]")


def body_of(request: HttpRequest, limit: int = MAX_WRAPPED_BYTES) -> bytes:
    promised = int(request.headers.get("Content-Length") or 0)
    if promised > limit:
        raise TooLarge
    body = request.read(promised)
    if len(body) < promised:
        raise RetryableError("The post broke off before its end. Send it again.")
    return body


def form_in(body: bytes, request: HttpRequest) -> dict[str, bytes]:
    try:
        if request.content_type == "multipart/form-data":
            pairs = _parts(body, request.headers["Content-Type"])
        else:
            fields = (each.partition(b"=") for each in body.split(b"&", MAX_FIELDS))
            pairs = [(_unescaped(name), _unescaped(value)) for name, _, value in fields]
    except ValueError:
        raise Refusal("The post is not a well-formed form.") from None
    return {name.decode("latin-1"): value for name, value in pairs}


def _parts(body: bytes, content_type: str) -> list[tuple[bytes, bytes]]:
    pairs: list[tuple[bytes, bytes]] = []

    def on_field(field: FormField) -> None:
        pairs.append((field.field_name or b"", field.value or b""))

    def on_file(file: Any) -> None:
        pairs.append((file.field_name or b"", file.file_object.getvalue()))

    headers = {"Content-Type": content_type.encode("latin-1")}
    parser = create_form_parser(headers, on_field, on_file, {"MAX_MEMORY_FILE_SIZE": len(body)})
    for start in range(0, len(body), CHUNK_BYTES):
        parser.write(body[start : start + CHUNK_BYTES])
        if len(pairs) > MAX_FIELDS:
            raise Refusal(f"The form has over {MAX_FIELDS:,} fields.")
    parser.finalize()
    return pairs


def _unescaped(value: bytes) -> bytes:
    # Quoted-printable differs only in its escape mark, and urllib makes an object of each escape.
    return binascii.a2b_qp(value.replace(b"=", b"=3D").replace(b"+", b" ").replace(b"%", b"="))


def json_in(data: bytes) -> Any:
    try:
        return json.loads(data.decode(errors="surrogateescape"))
    except (ValueError, RecursionError):
        raise Refusal("The post does not hold well-formed JSON.") from None


def bytes_of(text: str) -> bytes:
    """The bytes that a string of `json_in` stands for."""
    return LONE_SURROGATES.sub("\ufffd", text).encode(errors="surrogateescape")


def _at(value: Any, path: tuple[str, ...]) -> Any:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def text_at(value: Any, *path: str) -> str:
    """Empty if it is missing, or is not text."""
    found = _at(value, path)
    return found if isinstance(found, str) else ""


def texts_at(value: Any, *path: str) -> list[str]:
    found = _at(value, path)
    return [each for each in found if isinstance(each, str)] if isinstance(found, list) else []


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
