"""Microsoft 365 as a source. The reading code loads only when a mailbox is opened."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from ingestion.sources.base import MailSource, SourceKind
from ingestion.sources.imap import imap_source
from records.models import Mailbox
from vaults.connectors.base import Use
from vaults.connectors.microsoft import imap_login

NO_ARCHIVE = "The Online Archive is not read: mail that has moved there is out of SPARK's reach."


@contextmanager
def _open(mailbox: Mailbox, use: Use) -> Iterator[MailSource]:
    from ingestion.sources.graph.source import GraphSource
    from vaults.connectors.microsoft.graph import Graph

    with closing(Graph(mailbox.connected, use)) as graph:
        yield GraphSource(graph, mailbox)


MICROSOFT = SourceKind(
    "microsoft",
    "Microsoft 365",
    _open,
    own_object="Emails - Outlook ({account})",
    caveats=(NO_ARCHIVE,),
)
MICROSOFT_IMAP = replace(imap_source("microsoft_imap", imap_login), caveats=(NO_ARCHIVE,))
