from django.apps import AppConfig


class VaultsConfig(AppConfig):
    name = "vaults"

    def ready(self) -> None:
        from vaults.connectors.base import register_connector
        from vaults.connectors.imap import IMAP

        register_connector(IMAP)
