"""How each kind of connection is opened for changes. Cloud libraries load only when used."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

from ingestion.changing.base import ChangerKind, MailChanger
from ingestion.changing.imap import ImapChanger
from ingestion.changing.pop3 import Pop3Changer
from records.models import Mailbox
from vaults.connectors import google, imap, microsoft, pop3
from vaults.connectors.base import Use
from vaults.connectors.mail_server import Login
from vaults.models import Connection


def _by_imap(login: Callable[[Connection, Use], Login]) -> ChangerKind:
    @contextmanager
    def open_changer(mailbox: Mailbox, use: Use) -> Iterator[MailChanger]:
        with ExitStack() as session:
            yield ImapChanger(login(mailbox.connected, use), use, session)

    return ChangerKind(open_changer)


@contextmanager
def _pop3(mailbox: Mailbox, use: Use) -> Iterator[MailChanger]:
    login = pop3.password_login(mailbox.connected)
    with pop3.sole_use(login.server, use.deadline), ExitStack() as session:
        yield Pop3Changer(login, use, session)


@contextmanager
def _graph(mailbox: Mailbox, use: Use) -> Iterator[MailChanger]:
    from ingestion.changing.graph import GraphChanger
    from vaults.connectors.microsoft.graph import Graph

    with closing(Graph(mailbox.connected, use)) as graph:
        yield GraphChanger(graph, mailbox)


@contextmanager
def _gmail(mailbox: Mailbox, use: Use) -> Iterator[MailChanger]:
    from ingestion.changing.gmail import GmailChanger
    from vaults.connectors.google.client import GmailClient

    with closing(GmailClient(mailbox.connected, use)) as client:
        yield GmailChanger(client)


CHANGERS = {
    "imap": _by_imap(imap.password_login),
    "gmail_imap": _by_imap(google.imap_login),
    "microsoft_imap": _by_imap(microsoft.imap_login),
    "pop3": ChangerKind(_pop3, ("delete",)),
    "microsoft": ChangerKind(_graph),
    "gmail": ChangerKind(_gmail, ("mark_as_read", "move", "label", "delete")),
}
