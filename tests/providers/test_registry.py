"""A provider that an app registers is offered wherever its capabilities fit."""

from contextlib import nullcontext

import pytest
from click.testing import CliRunner
from django.core.exceptions import ImproperlyConfigured
from pydantic import Field

from common.errors import SparkError
from outbound.copying.destination import DestinationKind
from outbound.email.transport import TransportKind
from providers.cli import provider_commands
from tests.support.editor import EditorPage
from tests.support.workflows import apply
from vaults.models import Connection, Vault
from vaults.registry import PROVIDERS, Config, Connector, Provider, register_provider


class Shelf(Config):
    room: str = Field(title="Room")


SHELF = Connector(
    "shelf",
    "Shelf",
    Shelf,
    description="A shelf to put files on.",
    test=lambda connection: [f"There is space in {connection.config['room']}."],
    capabilities=[DestinationKind(nullcontext)],
)


@pytest.fixture
def shelf():
    register_provider(Provider([SHELF]))
    yield
    del PROVIDERS[SHELF.name]


def test_it_is_in_the_chooser(shelf, editor, client):
    assert "A shelf to put files on." in client.get("/vaults/connect/").text


def test_it_gets_a_command_made_from_its_settings(shelf, db):
    command = next(each for each in provider_commands() if each.name == "shelf")

    said = CliRunner().invoke(command, ["archive", "--room", "B2"]).output

    assert said == "Connected archive.\nThere is space in B2.\n"
    assert Connection.objects.get(kind="shelf").config == {"room": "B2"}


def test_it_has_only_the_capabilities_that_it_lists(shelf):
    assert DestinationKind.kinds() == ["http", "s3", "azure", "gcs", "sftp", "redis", "shelf"]
    assert "shelf" not in TransportKind.kinds()
    with pytest.raises(SparkError, match="A Shelf connection cannot do this"):
        TransportKind.of("shelf")


def test_a_kind_cannot_be_registered_twice(shelf):
    with pytest.raises(ImproperlyConfigured, match="shelf"):
        register_provider(Provider([SHELF]))


def test_a_kind_whose_app_is_gone_names_the_remedy():
    with pytest.raises(SparkError, match="'shelf' is not installed"):
        DestinationKind.of("shelf")


@pytest.mark.parametrize(("action", "offered"), [("copy_files", True), ("fetch_url", False)])
def test_the_steps_that_can_use_it_offer_it(shelf, editor, client, action, offered):
    Connection.objects.create(
        name="archive", kind="shelf", vault=Vault.default(), config={"room": "B2"}
    )
    settings = "connection: archive" if offered else "address: 'https://127.0.0.1:1/'"
    steps = f"[{{action: {action}, with: {{{settings}}}}}]"
    workflow = apply(f"name: File\ntrigger: {{type: manual}}\nsteps: {steps}")

    panel = EditorPage(client, workflow).do("select:1")

    assert ("Shelf · archive" in panel.text()) is offered
