"""What a provider's stand-in has sent on."""

from email import message_from_bytes, policy
from email.utils import getaddresses
from typing import NamedTuple


class Delivered(NamedTuple):
    mail: object  # As its recipients see it.
    recipients: list

    @classmethod
    def of(cls, mail):
        fields = [str(each) for name in ("To", "Cc", "Bcc") for each in mail.get_all(name, [])]
        del mail["Bcc"]
        return cls(mail, [address for _, address in getaddresses(fields) if address])

    @property
    def files(self):
        parts = self.mail.iter_attachments()
        return {part.get_filename(): part.get_payload(decode=True) for part in parts}


def parsed(raw):
    return message_from_bytes(raw, policy=policy.default)
