import click

from outbound.notifications.webhooks import WEBHOOK
from spark.cli.connect.file_passwords import file_passwords
from spark.cli.connect.gmail import gmail
from spark.cli.connect.microsoft import microsoft
from spark.cli.connect.password import password_command
from spark.cli.connect.services import service_command
from spark.cli.connect.smtp import smtp
from vaults.connectors.cloud import AZURE, GCS, S3
from vaults.connectors.database import DATABASE
from vaults.connectors.http import HTTP
from vaults.connectors.imap import IMAP
from vaults.connectors.pop3 import POP3
from vaults.connectors.redis import REDIS
from vaults.connectors.sftp import SFTP


@click.group()
def connect() -> None:
    """Test a connection, then keep it in a vault. An existing NAME is signed in again."""


connect.add_command(password_command(IMAP))
connect.add_command(password_command(POP3))
connect.add_command(smtp)
connect.add_command(gmail)
connect.add_command(file_passwords)
connect.add_command(microsoft)
for service in (S3, AZURE, GCS, SFTP, REDIS, HTTP, DATABASE, WEBHOOK):
    connect.add_command(service_command(service))

COMMANDS = [connect]
