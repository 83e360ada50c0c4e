import json
from typing import Any

import click

from common.cli import given, note, options_from, read_secret, say
from common.errors import SparkError
from core.accounts.actor import Actor
from core.accounts.users import user_named
from core.models import User
from ingestion.saving.filters import MailFilter
from monitoring.thorough.testing import Asked, try_thoroughly
from providers.cli import chosen_vault, provider_commands, vault_options
from spark.cli.base import (
    HomeCommand,
    HomeGroup,
    actor_named,
    as_option,
    json_option,
    print_json,
    print_list,
    print_table,
)
from spark.cli.emails import FILTER_FLAGS
from vaults import connections, oauth, secrets
from vaults.models import Connection, ConnectorApp, Vault
from vaults.registry import App, apps
from vaults.vaults import save_shared_vault

THOROUGH_SECONDS = 900


@click.group(cls=HomeGroup)
def connection() -> None:
    """Look after the connections that `spark connect` made."""


@connection.command("list")
@as_option
@json_option
def list_connections(acting: str | None, as_json: bool) -> None:
    """Show each connection's state."""
    visible = Connection.objects.visible_to(actor_named(acting)).order_by("name")
    found = [connections.ConnectionOutput.of(each) for each in visible.select_related("vault")]
    columns = ("name", "kind", "account", "vault", "state", "last_success", "last_error")
    print_list(found, columns, as_json)


@connection.command()
@click.argument("name")
@click.option(
    "--thorough",
    is_flag=True,
    help="Try each thing that SPARK will ask of the account, and print a report with no secret "
    "or mail in it. The options below imply it.",
)
@options_from(Asked)
@json_option
@as_option
def test(name: str, thorough: bool, as_json: bool, acting: str | None, **options: Any) -> None:
    """Try a connection, and record how it went."""
    actor, asked = actor_named(acting), given(options)
    named = connections.connection_named(name, actor)
    if not (thorough or asked or as_json):
        say("\n".join([f"{name} works.", *connections.check(named)]))
        return
    report, link = try_thoroughly(named, Asked(**asked), actor, THOROUGH_SECONDS)
    if as_json:
        print_json(report)
    else:
        say(report.text)
    if link:
        note(f"See that this opens the newest email. It is no part of the report:\n{link}")
    if not report.passed:
        raise SparkError(f"{name} did not pass every check.")


@connection.command()
@click.argument("name")
@click.argument("switch", type=click.Choice(["on", "off"]))
@as_option
def debug(name: str, switch: str, acting: str | None) -> None:
    """Put the exchange with the server in each run's log."""
    found = connections.connection_named(name, actor_named(acting))
    connections.set_debug(found, switch == "on", actor_named(acting))
    say(f"Debugging is {switch} for {name}.")


@connection.command()
@click.argument("name")
@options_from(MailFilter, **FILTER_FLAGS)
@as_option
def filters(name: str, acting: str | None, **options: Any) -> None:
    """Set the default filters, which a step can only narrow. With none given, clear them."""
    found = connections.connection_named(name, actor_named(acting))
    connections.set_filters(found, given(options), actor_named(acting))
    shown = json.dumps(found.filters, ensure_ascii=False)
    say(f"The filters of {name}: {shown if found.filters else 'none'}")


@connection.command()
@click.argument("name")
@vault_options
@click.option("--confirm", is_flag=True, help="Needed to move a shared one into a personal vault.")
@as_option
def move(
    name: str, vault: str | None, personal: str | None, confirm: bool, acting: str | None
) -> None:
    """Move a connection to another vault. What was saved from it stays."""
    if not (vault or personal):
        raise click.UsageError("Say where to move it, with --vault or --personal.")
    target, actor = chosen_vault(vault, personal), actor_named(acting)
    found = connections.connection_named(name, actor)
    warning = connections.move_warning(found, target)
    connections.move(found, target, actor, confirmed=confirm)
    say(f"{name} is now in {target}.")
    if warning:
        note(warning)


@connection.command()
@click.argument("name")
@click.option("--confirm", is_flag=True, help="Needed if expected deliveries go with it.")
@as_option
def remove(name: str, confirm: bool, acting: str | None) -> None:
    """Delete a connection and its secret. What was saved from it stays."""
    found = connections.connection_named(name, actor_named(acting))
    if not confirm and (warning := connections.removal_warning(found)):
        raise click.UsageError(f"{warning} To go ahead, add --confirm.")
    connections.remove(found, actor_named(acting))
    say(f"Removed {name}.")


@click.group(cls=HomeGroup)
def vault() -> None:
    """Shared vaults, and the key that their secrets are encrypted with."""


@vault.command("set")
@click.argument("name")
@click.option("--member", "members", multiple=True, help="Limit it to these users and admins.")
def set_vault(name: str, members: tuple[str, ...]) -> None:
    """Create or change a shared vault. With no --member, it is open to the workspace."""
    # One who has been deactivated can stay, for the sake of their workflows.
    present = {user.username: user for user in User.objects.filter(vaults__name=name)}
    users = [present.get(member) or user_named(member) for member in members]
    save_shared_vault(name, users or None, Actor.system())
    say(f"{name} is open to {', '.join(members) or 'the workspace'}.")


@vault.command("list")
def list_vaults() -> None:
    """Show the shared vaults."""
    rows = [
        (each.name, ", ".join(map(str, each.members.all())) if each.limited else "the workspace")
        for each in Vault.objects.shared().order_by("pk")
    ]
    print_table(["Vault", "Open to"], rows)


@vault.command()
def rotate_key() -> None:
    """Encrypt every secret with a new key. SPARK can keep running."""
    say(f"Secrets encrypted with the new key: {secrets.rotate_key()}. Back up the new key.")


@click.group(cls=HomeGroup)
def connector() -> None:
    """Give SPARK this installation's own OAuth app with a provider."""


@connector.group(cls=HomeGroup)
def activate() -> None:
    """Activate a connector, or change its settings."""


def _add_activation(app: App) -> None:
    @activate.command(app.name, help=f"Activate {app.label}.")
    @options_from(app.config)
    @options_from(app.secret, skip=["client_secret"])
    @click.option(
        "--secret-stdin", is_flag=True, help="Read the client secret from standard input."
    )
    def command(secret_stdin: bool, **options: Any) -> None:
        config = given(options)
        secret = {name: config.pop(name) for name in app.secret.model_fields if name in config}
        if secret_stdin:
            secret["client_secret"] = read_secret("Client secret", "--secret-stdin", True)
        stored = ConnectorApp.objects.filter(name=app.name).first()
        oauth.activate(app, (stored.config if stored else {}) | config, secret, Actor.system())
        say(f"{app.label} is active. Its redirect address is {oauth.redirect_uri(app)}")


for _app in apps().values():
    _add_activation(_app)


@connector.command()
@click.argument("name", type=click.Choice(list(apps())))
def deactivate(name: str) -> None:
    """Forget the app. Its connections must then sign in again."""
    oauth.deactivate(apps()[name], Actor.system())
    say(f"{apps()[name].label} is no longer active.")


@click.group()
def connect() -> None:
    """Test a connection, then keep it in a vault. An existing NAME is signed in again."""


for each in provider_commands():
    connect.add_command(HomeCommand(each.name, None, each.callback, each.params, each.help))

COMMANDS = [connect, connection, vault, connector]
