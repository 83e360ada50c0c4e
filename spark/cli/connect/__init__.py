import click

from spark.cli.connect.gmail import gmail
from spark.cli.connect.microsoft import microsoft
from spark.cli.connect.password import password_command
from vaults.connectors.imap import IMAP
from vaults.connectors.pop3 import POP3


@click.group()
def connect() -> None:
    """Test a connection, then keep it in a vault. An existing NAME is signed in again."""


connect.add_command(password_command(IMAP))
connect.add_command(password_command(POP3))
connect.add_command(gmail)
connect.add_command(microsoft)

COMMANDS = [connect]
