from collections.abc import Iterator
from contextlib import closing, contextmanager

from ingestion.sources.base import MailSource, SourceKind
from ingestion.sources.imap import imap_source
from records.models import Mailbox
from vaults.connectors.base import Use
from vaults.connectors.google import imap_login


@contextmanager
def _open(mailbox: Mailbox, use: Use) -> Iterator[MailSource]:
    # Here, so that only those who read Gmail wait for Google's libraries to load.
    from ingestion.sources.gmail.source import GmailSource
    from vaults.connectors.google.client import GmailClient

    with closing(GmailClient(mailbox.connected, use)) as client:
        yield GmailSource(client)


GMAIL = SourceKind("gmail", "Gmail", _open)
GMAIL_IMAP = imap_source("gmail_imap", imap_login)
