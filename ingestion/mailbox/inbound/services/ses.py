"""Amazon SES through SNS. The email is in the notification, or in S3."""

import base64
from contextlib import closing
from importlib.util import find_spec
from typing import Any

from django.http import HttpRequest
from pydantic import Field, field_validator

from core.errors import InvalidInput, PassingError, SparkError
from core.schema import Schema
from ingestion.mailbox.delivery import MAX_BYTES
from ingestion.mailbox.inbound.base import Posted, Refusal, Service, TooLarge
from ingestion.mailbox.inbound.bodies import body_of, bytes_of, json_in, text_at, texts_at
from ingestion.mailbox.inbound.sns import TOPIC_ARN, Topic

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
        raise PassingError("The email is in a bucket that SPARK was not given. Set Bucket to it.")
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
        raise PassingError(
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


SES = Service("ses", "Amazon SES", _read, SesSecret, SesSettings, check=_check)
