"""Amazon SNS's side of a post: its topic, its signature, and confirming a subscription."""

import base64
import re
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from cryptography.hazmat.primitives.hashes import SHA1, SHA256
from cryptography.x509 import load_pem_x509_certificate

from core import http
from ingestion.mailbox.inbound.base import Token, Unproven
from ingestion.mailbox.inbound.bodies import bytes_of, text_at
from ingestion.mailbox.inbound.proof import expiry_of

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
