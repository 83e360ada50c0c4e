from pathlib import Path

import pytest
from django.urls import reverse
from pydantic import Field

from common.schema import Schema
from core.models import AuditEntry, User
from tests.support.actors import SYSTEM
from vaults import registry
from vaults.models import Connection, Vault
from vaults.registry import Config, Connector, Provider
from vaults.vaults import personal_vault, save_shared_vault

CONNECT = "/vaults/connect/imap/"
MARKUP = "<b>NAV</b>"

pytestmark = pytest.mark.usefixtures("editor")


def imap_form(account, **changes):
    return {
        "connection-name": "funds",
        "connection-vault": Vault.default().pk,
        "host": account.host,
        "port": account.imaps_port,
        "user": account.user,
        "ca_certificate": Path(account.ca_file).read_text(),
        "secret-password": account.password,
    } | changes


def at(action, connection):
    return reverse(f"connection-{action}", args=[connection.pk])


def test_connecting_shows_what_the_test_found_and_the_next_move(client, inbox):
    inbox.receive(MARKUP)

    page = client.post(CONNECT, imap_form(inbox.account), follow=True)

    assert "Folders: INBOX" in page.text and "&lt;b&gt;NAV" in page.text
    assert "Create workflow" in page.text and "?mailbox=funds" in page.text
    assert Connection.objects.get(name="funds").secret == {"password": inbox.account.password}
    assert AuditEntry.objects.filter(
        actor="ann", action="Added a connection", target__startswith="funds: "
    )


def test_a_refused_password_is_explained_and_neither_kept_nor_echoed(client, imap_account):
    page = client.post(CONNECT, imap_form(imap_account, **{"secret-password": "not-this-one"}))

    assert "refused the user name or password" in page.text
    assert "not-this-one" not in page.text and imap_account.user in page.text
    assert not Connection.objects.exists()


@pytest.mark.parametrize(
    ("field", "value", "error_at"),
    [
        ("host", "", "id_host_error"),
        ("port", "many", "id_port_error"),
        ("ca_certificate", "no PEM", "id_ca_certificate_error"),
        ("secret-password", "", "id_secret-password_error"),
        ("connection-name", "Workspace", "id_connection-name_error"),
        ("connection-name", "ops", "id_connection-name_error"),
        ("connection-vault", "999", "id_connection-vault_error"),
    ],
)
def test_a_fault_is_shown_beside_its_field(client, inbox, field, value, error_at):
    page = client.post(CONNECT, imap_form(inbox.account, **{field: value}))

    assert f'id="{error_at}"' in page.text
    assert Connection.objects.get().sealed_secret == inbox.connection.sealed_secret


def test_an_edit_keeps_the_password_only_for_the_same_server(client, inbox):
    client.post(CONNECT, imap_form(inbox.account))
    funds = Connection.objects.get(name="funds")
    unchanged = imap_form(inbox.account, **{"secret-password": ""})

    shown = client.get(at("edit", funds))
    client.post(at("edit", funds), unchanged | {"timeout": 5})
    elsewhere = client.post(at("edit", funds), unchanged | {"host": "localhost"})

    funds.refresh_from_db()
    assert inbox.account.password not in shown.text
    assert 'id="id_secret-password_error"' in elsewhere.text
    assert (funds.config["timeout"], funds.config["host"]) == (5, inbox.account.host)


def test_a_failed_test_offers_reconnecting_which_mends_it(client, inbox):
    inbox.connection.secret = {"password": "outdated"}
    inbox.connection.save()

    failed = client.post(at("test", inbox.connection), follow=True)
    client.post(at("edit", inbox.connection), imap_form(inbox.account))
    mended = client.post(at("test", inbox.connection), follow=True)

    assert "Needs sign-in" in failed.text and "Reconnect" in failed.text
    assert "It works" in mended.text


def test_filters_debugging_moving_and_removing(client, inbox, editor):
    ops = inbox.connection
    refused = client.post(at("filters", ops), {"from": "a b"})
    page = client.post(at("filters", ops), {"from": "x.example", "only_unread": "on"}, follow=True)
    client.post(at("debug", ops), {"switch": "on"})
    User.objects.update(role="admin")
    client.post(at("move", ops), {"connection-vault": personal_vault(editor).pk, "confirm": ""})
    ops.refresh_from_db()
    client.post(at("remove", ops))

    assert 'id="id_from_error"' in refused.text and "From: x.example" in page.text
    assert ops.filters == {"from": ["x.example"], "only_unread": True}
    assert ops.debug and ops.vault.owner == editor
    assert not Connection.objects.exists()
    assert AuditEntry.objects.get(action="Removed a connection").target == "(in a personal vault)"


def test_a_vault_that_is_closed_to_you_can_be_neither_seen_nor_moved_into(client, inbox):
    board = save_shared_vault("Board", [User.objects.create_user("bob")], SYSTEM)
    client.post(at("move", inbox.connection), {"connection-vault": board.pk})
    assert Connection.objects.get().vault == Vault.default()

    Connection.objects.update(vault=board)
    assert "Board" not in client.get("/vaults/").text
    for action in ("detail", "edit", "test", "filters", "debug", "move", "remove"):
        assert client.post(at(action, inbox.connection)).status_code == 404


def test_a_new_kind_needs_no_page_of_its_own(client, monkeypatch):
    class Archive(Config):
        name: str = Field(title="File names")

    class Phrase(Schema):
        phrase: str = Field(title="Phrase")

    kind = Connector("zip", "ZIP password", Archive, Phrase, group="Files", description="Opens it.")
    monkeypatch.setitem(registry.PROVIDERS, kind.name, Provider([kind]))
    place = {"connection-name": "statements", "connection-vault": Vault.default().pk}

    chooser = client.get("/vaults/connect/")
    page = client.post(
        "/vaults/connect/zip/", place | {"name": "*.zip", "secret-phrase": "sesame"}, follow=True
    )
    monkeypatch.delitem(registry.PROVIDERS, kind.name)

    assert "<h2>Files</h2>" in chooser.text and "Opens it." in chooser.text
    assert "Connected" in page.text and "Default filters" not in page.text
    stored = Connection.objects.get()
    assert (stored.config, stored.secret) == ({"name": "*.zip"}, {"phrase": "sesame"})
    assert "zip (not installed)" in client.get("/vaults/").text
