"""Gmail's connectors. Google's libraries are slow to load, so they are imported on first use."""

from collections.abc import Mapping
from typing import Any

from vaults.connectors.base import Connector, Use
from vaults.connectors.google.settings import (
    APP,
    GmailAccount,
    GmailImapAccount,
    ServiceAccountKey,
)
from vaults.connectors.imap import ImapServer
from vaults.connectors.mail_server import Login
from vaults.connectors.smtp import SmtpServer
from vaults.models import Connection


class _Browser:
    def begin(
        self, connection: Connection, redirect_uri: str, state: str
    ) -> tuple[str, dict[str, Any]]:
        from vaults.connectors.google import browser

        return browser.begin(connection, redirect_uri, state)

    def finish(
        self, connection: Connection, flow: dict[str, Any], reply: Mapping[str, str]
    ) -> None:
        from vaults.connectors.google import browser

        browser.finish(connection, flow, reply)


GMAIL = Connector(
    "gmail",
    "Gmail",
    GmailAccount,
    ServiceAccountKey,
    APP,
    _Browser(),
    group="Email",
    description="Gmail or Google Workspace. You sign in with Google.",
)
GMAIL_IMAP = Connector(
    "gmail_imap",
    "Gmail over IMAP",
    GmailImapAccount,
    ServiceAccountKey,
    APP,
    _Browser(),
    group="Email",
    description="Where the Gmail API is not an option. Google asks for full access.",
)


def imap_login(connection: Connection, use: Use) -> Login:
    from vaults.connectors.google.tokens import Tokens

    tokens = Tokens(connection, use)
    server = ImapServer(
        host=tokens.app.imap_host,
        port=tokens.app.imap_port,
        user=tokens.account.account,
        ca_certificate=tokens.app.ca_certificate,
        timeout=tokens.account.timeout,
    )
    return Login(server, token=tokens.get)


def smtp_login(connection: Connection, use: Use) -> Login:
    from vaults.connectors.google.tokens import Tokens

    tokens = Tokens(connection, use)
    server = SmtpServer(
        host=tokens.app.smtp_host,
        port=tokens.app.smtp_port,
        user=tokens.account.account,
        ca_certificate=tokens.app.ca_certificate,
        timeout=tokens.account.timeout,
    )
    return Login(server, token=tokens.get)
