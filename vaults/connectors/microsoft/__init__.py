"""Microsoft 365, through Graph or IMAP. msal and requests load only once a connection is used."""

from collections.abc import Mapping
from typing import Any

from vaults.connectors.base import Connector, Use
from vaults.connectors.imap import ImapServer
from vaults.connectors.mail_server import Login
from vaults.connectors.microsoft.settings import APP, Account, ImapAccount
from vaults.connectors.smtp import SmtpServer
from vaults.models import Connection


class _Browser:
    def begin(
        self, connection: Connection, redirect_uri: str, state: str
    ) -> tuple[str, dict[str, Any]]:
        from vaults.connectors.microsoft.signing_in import begin_in_browser

        return begin_in_browser(connection, redirect_uri, state)

    def finish(
        self, connection: Connection, flow: dict[str, Any], reply: Mapping[str, str]
    ) -> None:
        from vaults.connectors.microsoft.signing_in import finish_in_browser

        finish_in_browser(connection, flow, reply)


MICROSOFT = Connector(
    "microsoft",
    "Microsoft 365",
    Account,
    app=APP,
    browser=_Browser(),
    group="Email",
    description="Your own or a shared Outlook mailbox. You sign in with Microsoft.",
)
MICROSOFT_IMAP = Connector(
    "microsoft_imap",
    "Microsoft 365 by IMAP",
    ImapAccount,
    app=APP,
    browser=_Browser(),
    group="Email",
    description="Where Microsoft Graph is not an option. It asks for full access.",
)


def imap_login(connection: Connection, use: Use) -> Login:
    from vaults.connectors.microsoft.entra import Entra

    entra = Entra(connection, use)
    # The host is the admin's setting, or whoever edits a connection could collect its token.
    server = ImapServer(
        host=entra.app.imap_host,
        port=entra.app.imap_port,
        user=entra.account.account,
        ca_certificate=entra.app.ca_certificate,
        timeout=entra.account.timeout,
    )
    return Login(server, token=entra.token)


def smtp_login(connection: Connection, use: Use) -> Login:
    from vaults.connectors.microsoft.entra import Entra

    entra = Entra(connection, use)
    server = SmtpServer(
        host=entra.app.smtp_host,
        port=entra.app.smtp_port,
        security="starttls",
        user=entra.account.account,
        ca_certificate=entra.app.ca_certificate,
        timeout=entra.account.timeout,
    )
    return Login(server, token=entra.token)
