import click

from spark.cli.connect.password import password_command
from vaults.connectors.imap import IMAP


@click.group()
def connect() -> None:
    """Test a connection, then keep it in a vault. An existing NAME is signed in again."""


connect.add_command(password_command(IMAP))

COMMANDS = [connect]
