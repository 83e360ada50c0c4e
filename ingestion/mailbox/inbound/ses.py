"""Amazon SES through SNS. The email is in the notification, or in S3."""

import base64
import re
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from importlib.util import find_spec
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from cryptography.hazmat.primitives.hashes import SHA1, SHA256
from cryptography.x509 import load_pem_x509_certificate
from django.http import HttpRequest
from pydantic import Field, field_validator

from common.errors import InvalidInput, RetryableError, SparkError
from common.schema import Schema
from core.net import http
from ingestion.mailbox.delivery import MAX_BYTES
from ingestion.mailbox.inbound.base import (
    Posted,
    Refusal,
    Service,
    Token,
    TooLarge,
    Unproven,
    body_of,
    bytes_of,
    expiry_of,
    json_in,
    text_at,
    texts_at,
)

TOPIC_ARN = re.compile(r"arn:aws(-cn|-us-gov)?:sns:[a-z]{2}(-[a-z]+)+-\d+:\d{12}:[\w-]+", re.A)
LIFETIME = timedelta(hours=6)  # It retries for 1 at most.
SIGNED_IN_NOTIFICATIONS = "Message MessageId Subject Timestamp TopicArn Type"
SIGNED_IN_OTHERS = "Message MessageId SubscribeURL Timestamp Token TopicArn Type"
CERTIFICATE_PATH = r"SimpleNotificationService-[0-9A-Za-z]{1,64}\.pem"
# SNS waits 15 seconds for an answer.
LIMITS = http.Limits(max_bytes=64 * 1024, seconds=6, redirects=0)


@dataclass(frozen=True)
class Topic:
    arn: str

    @property
    def region(self) -> str:
        return self.arn.split(":")[3]

    def notification_in(self, post: Any) -> tuple[str, Token] | None:
        """Its message and token. None for a post about the subscription itself."""
        if text_at(post, "TopicArn") != self.arn:  # Amazon signs for anyone's topics.
            raise Unproven("The post is not from the topic that SPARK was given.")
        token = Token(text_at(post, "MessageId"), expiry_of(text_at(post, "Timestamp"), LIFETIME))
        self._verify(post)
        if text_at(post, "Type") == "SubscriptionConfirmation":
            http.fetch(self._own_url(text_at(post, "SubscribeURL"), r"\?[!-~]+"), LIMITS)
        return (text_at(post, "Message"), token) if post["Type"] == "Notification" else None

    def _own_url(self, url: str, path: str) -> str:
        # The exact host: anyone can have a name under amazonaws.com, as a bucket.
        china = ".cn" if self.arn.startswith("arn:aws-cn:") else ""
        if not re.fullmatch(
            re.escape(f"https://sns.{self.region}.amazonaws.com{china}/") + path, url
        ):
            raise Unproven("The post names an address that is not Amazon SNS's.")
        return url

    def _verify(self, post: dict[str, Any]) -> None:
        notifies = text_at(post, "Type") == "Notification"
        names = (SIGNED_IN_NOTIFICATIONS if notifies else SIGNED_IN_OTHERS).split()
        signed = "".join(f"{n}\n{text_at(post, n)}\n" for n in names if post.get(n) is not None)
        hasher = SHA1() if text_at(post, "SignatureVersion") == "1" else SHA256()
        key = _key_at(self._own_url(text_at(post, "SigningCertURL"), CERTIFICATE_PATH))
        try:
            signature = base64.b64decode(text_at(post, "Signature"))
            key.verify(signature, bytes_of(signed), PKCS1v15(), hasher)
        except (InvalidSignature, ValueError):
            raise Unproven("The post does not bear Amazon SNS's signature.") from None


@lru_cache(maxsize=16)
def _key_at(url: str) -> RSAPublicKey:
    key = load_pem_x509_certificate(http.fetch(url, LIMITS).body).public_key()
    if not isinstance(key, RSAPublicKey):
        raise Unproven("The post names a certificate that Amazon SNS does not sign with.")
    return key


MAX_POST_BYTES = 2 * 1024 * 1024  # SNS carries 256 KB, before JSON's escapes.
SET_UP_TEST = "AMAZON_SES_SETUP_NOTIFICATION"


class SesSettings(Schema):
    topic_arn: str = Field(title="Topic ARN", description="The SNS topic that SES publishes to.")
    bucket: str = Field("", title="Bucket", description="Where SES stores the mail, if it does.")
    access_key_id: str = Field("", title="Access key ID", description="One that can read it.")

    @field_validator("topic_arn")
    @classmethod
    def _is_a_topic(cls, arn: str) -> str:
        if not TOPIC_ARN.fullmatch(arn):
            raise ValueError("Write it as arn:aws:sns:eu-west-1:123456789012:spark")
        return arn


class SesSecret(Schema):
    secret_access_key: str = Field("", title="Secret access key")


def _check(settings: SesSettings, secret: SesSecret) -> None:
    if settings.bucket and not (settings.access_key_id and secret.secret_access_key):
        raise InvalidInput("A bucket needs an access key ID and its secret.", field="access_key_id")
    if settings.bucket and not find_spec("boto3"):
        raise SparkError("Reading a bucket needs boto3. Install spark-ingest[s3].", field="bucket")


def _read(request: HttpRequest, settings: SesSettings, secret: SesSecret) -> Posted | None:
    found = Topic(settings.topic_arn).notification_in(json_in(body_of(request, MAX_POST_BYTES)))
    if not found:
        return None
    event, token = json_in(bytes_of(found[0])), found[1]
    is_mail = text_at(event, "notificationType") == "Received"
    if not is_mail or text_at(event, "mail", "messageId") == SET_UP_TEST:
        return None
    in_s3 = text_at(event, "receipt", "action", "type") == "S3"
    raw = _from_s3(event["receipt"]["action"], settings, secret) if in_s3 else _inline(event)
    return Posted(
        raw, text_at(event, "mail", "source"), texts_at(event, "receipt", "recipients"), token
    )


def _inline(event: Any) -> bytes:
    content = bytes_of(text_at(event, "content"))
    if text_at(event, "receipt", "action", "encoding").upper() != "BASE64":
        return content
    try:
        return base64.b64decode(content)
    except ValueError:
        raise Refusal("The notification's content is not the base64 that it claims.") from None


def _from_s3(action: Any, settings: SesSettings, secret: SesSecret) -> bytes:
    if not settings.bucket or text_at(action, "bucketName") != settings.bucket:
        raise RetryableError("The email is in a bucket that SPARK was not given. Set Bucket to it.")
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        with closing(_s3_client(settings, secret)) as s3:
            stored = s3.get_object(Bucket=settings.bucket, Key=text_at(action, "objectKey"))
            with closing(stored["Body"]) as body:
                if stored["ContentLength"] > MAX_BYTES:
                    raise TooLarge
                if "x-amz-key-v2" in stored["Metadata"]:
                    raise Refusal("SES encrypted the email. Turn off the rule's own encryption.")
                return body.read()
    except (BotoCoreError, ClientError) as error:
        code = error.response["Error"].get("Code") if isinstance(error, ClientError) else ""
        raise RetryableError(
            f"The email cannot be read from S3 ({code or type(error).__name__}). "
            "Check that the access key may get the bucket's objects."
        ) from None


def _s3_client(settings: SesSettings, secret: SesSecret) -> Any:
    import boto3
    from botocore.config import Config

    session = boto3.Session(
        settings.access_key_id,
        secret.secret_access_key,
        region_name=Topic(settings.topic_arn).region,
    )
    limits = Config(connect_timeout=5, read_timeout=10, retries={"total_max_attempts": 2})
    return session.client("s3", config=limits)


SES = Service(
    "ses", "Amazon SES", _read, SesSecret, SesSettings, retries_only_5xx=True, check=_check
)
