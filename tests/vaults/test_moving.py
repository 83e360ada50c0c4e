"""A move says what becomes of the mailbox's tables."""

import pytest
from click.testing import CliRunner

from common.errors import SparkError
from core.accounts.actor import Actor
from ingestion.mailboxes import mailbox_named
from spark.cli.vault import connection as command
from tests.support.saving import connect_imap
from vaults.models import Connection, Vault

WARNING = "Those outside Board see neither the new rows nor the rows that those replace."


@pytest.mark.parametrize("is_limited", [True, False])
@pytest.mark.parametrize("by_page", [True, False])
def test_a_move_warns_only_if_it_closes_rows(client, editor, imap_account, by_page, is_limited):
    connect_imap(imap_account, "ops")
    vault = Vault.objects.create(name="Board", limited=is_limited)
    if is_limited:
        vault.members.add(editor)

    if by_page:
        address = f"/vaults/connections/{Connection.objects.get().pk}/move/"
        said = client.post(address, {"connection-vault": vault.pk}, follow=True).text
    else:
        said = CliRunner().invoke(command.commands["move"], ["ops", "--vault", "Board"]).output

    assert Connection.objects.get().vault == vault
    assert (WARNING in said) is is_limited


@pytest.mark.parametrize("name", ["ops", "nowhere"])
def test_an_author_outside_the_new_vault_is_told_the_remedy(editor, imap_account, name):
    connect_imap(imap_account, "ops", vault=Vault.objects.create(name="Board", limited=True))

    with pytest.raises(SparkError, match="a member of that must save the workflow"):
        mailbox_named(name, Actor.of(editor), for_workflow=True)
