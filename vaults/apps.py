from django.apps import AppConfig


class VaultsConfig(AppConfig):
    name = "vaults"

    def ready(self) -> None:
        from vaults.connectors.base import TESTS, register_connector
        from vaults.connectors.google import GMAIL, GMAIL_IMAP
        from vaults.connectors.http import HTTP, try_http
        from vaults.connectors.imap import IMAP
        from vaults.connectors.microsoft import MICROSOFT, MICROSOFT_IMAP
        from vaults.connectors.pop3 import POP3

        register_connector(IMAP)
        register_connector(GMAIL)
        register_connector(GMAIL_IMAP)
        register_connector(POP3)
        register_connector(MICROSOFT)
        register_connector(MICROSOFT_IMAP)
        register_connector(HTTP)
        TESTS[HTTP.name] = try_http
