from django.apps import AppConfig


class VaultsConfig(AppConfig):
    name = "vaults"

    def ready(self) -> None:
        from vaults.connectors.base import TESTS, register_connector
        from vaults.connectors.cloud import AZURE, GCS, S3, try_cloud
        from vaults.connectors.database import DATABASE, try_database
        from vaults.connectors.google import GMAIL, GMAIL_IMAP
        from vaults.connectors.http import HTTP, try_http
        from vaults.connectors.imap import IMAP
        from vaults.connectors.microsoft import MICROSOFT, MICROSOFT_IMAP
        from vaults.connectors.pop3 import POP3
        from vaults.connectors.redis import REDIS, try_redis
        from vaults.connectors.sftp import SFTP, try_sftp
        from vaults.connectors.smtp import SMTP, try_smtp

        register_connector(IMAP)
        register_connector(GMAIL)
        register_connector(GMAIL_IMAP)
        register_connector(POP3)
        register_connector(MICROSOFT)
        register_connector(MICROSOFT_IMAP)
        register_connector(SMTP)
        TESTS[SMTP.name] = try_smtp
        register_connector(HTTP)
        TESTS[HTTP.name] = try_http
        for connector in (S3, AZURE, GCS, SFTP, REDIS):
            register_connector(connector)
        TESTS.update(s3=try_cloud, azure=try_cloud, gcs=try_cloud, sftp=try_sftp, redis=try_redis)
        register_connector(DATABASE)
        TESTS[DATABASE.name] = try_database
