from dataclasses import replace

import pytest
from click.testing import CliRunner
from django.urls import reverse

from core.models import AuditEntry
from files.models import File
from ingestion.saving.later_files import retry_locked
from providers.private_keys import command
from tests.support.encryption import (
    add_key,
    as_p12,
    ours,
    pgp_mime_email,
    smime_email,
    smime_key,
)
from tests.support.saving import save_emails
from vaults import connections, encryption, secrets
from vaults.models import Connection, Vault

NAV = {"nav.csv": b"Fund,NAV\nA,1.5\n"}
CONNECT = "/vaults/connect/private_key/"


def form(**changes):
    return {
        "connection-name": "Ours",
        "connection-vault": Vault.default().pk,
        "secret-key": ours().secret.decode().replace("\n", "\r\n"),
        "secret-passphrase": ours().passphrase,
    } | changes


def test_the_page_keeps_a_key_and_never_shows_it(client, editor):
    line = ours().secret.decode().splitlines()[3]
    refused = client.post(CONNECT, form(**{"secret-passphrase": "wrong"}))
    assert "not the key&#x27;s passphrase" in refused.text and not Connection.objects.exists()

    kept = client.post(CONNECT, form(), follow=True)

    connection, entry = Connection.objects.get(), AuditEntry.objects.get(target__startswith="Ours")
    assert "PGP key" in kept.text and (entry.actor, entry.action) == ("ann", "Added a connection")
    editing = client.get(reverse("connection-edit", args=[connection.pk]))
    shown = [refused.text, kept.text, editing.text, entry.target, str(vars(connection))]
    assert not any(line in each or ours().passphrase in each for each in shown)


def test_a_key_is_asked_for_again_before_it_opens_other_senders_mail(client, editor):
    connection = add_key(ours(), senders="fabrikam.example")

    page = client.post(reverse("connection-edit", args=[connection.pk]), {"senders": ""})

    assert "This is required" in page.text
    assert Connection.objects.get().config == {"senders": ["fabrikam.example"]}


def test_the_command_takes_a_p12_file_and_opens_what_was_locked(inbox, tmp_path):
    inbox.receive(raw=smime_email(attachments=NAV))
    save_emails()
    (path := tmp_path / "ops.p12").write_bytes(as_p12(smime_key(), "phrase").secret)
    options = ["Ours", f"--key-file={path}", "--from=fabrikam.example"]

    assert "--passphrase-stdin" in str(CliRunner().invoke(command, options).exception)
    said = CliRunner().invoke(command, [*options, "--passphrase-stdin"], input="phrase\n").output

    assert "S/MIME certificate" in said and "Opened 1 locked file." in said
    assert File.objects.filter(name="nav.csv").exists()


def test_a_key_that_powershell_saved(db):
    saved = replace(ours(), secret=ours().secret.decode().encode("utf-16"))

    assert "PGP key" in connections.check(add_key(saved))[0]


@pytest.fixture
def own_vault_key(settings, tmp_path):
    settings.VAULT_KEY_FILE = tmp_path / "vault-key"


def test_a_key_outlives_the_vault_keys_rotation_and_its_loss_loses_no_mail(
    own_vault_key, inbox, settings
):
    add_key(ours())
    old = encryption.keys()
    secrets.rotate_key()
    new = encryption.keys()
    inbox.receive(raw=pgp_mime_email(attachments=NAV))
    sealed = Connection.objects.get(kind="private_key").sealed_secret
    assert not encryption.opens(sealed, old)

    settings.VAULT_KEY_FILE.write_text(old[0])  # As after a restore without the vault key.
    inbox.connection.save()
    assert "Locked" in save_emails().notes[0] and retry_locked() == 0
    settings.VAULT_KEY_FILE.write_text(f"{old[0]} {new[0]}")

    assert retry_locked() == 1


@pytest.mark.slow
def test_a_key_that_is_chosen_in_the_browser_opens_mail_after_a_restore(
    spark, unused_spark, page, tmp_path
):
    (key := tmp_path / "ops.p12").write_bytes(as_p12(smime_key(), "phrase").secret)
    with spark.serve() as server:
        page.goto(spark("login").stdout.strip())
        page.goto(server.url + CONNECT)
        page.get_by_label("Name").fill("Ours")
        page.get_by_label("File with the private key").set_input_files(key)
        page.get_by_label("Passphrase").fill("phrase")
        page.wait_for_function("() => document.querySelector('[name=secret-key]').value")
        page.get_by_role("button", name="Connect").click()
        page.get_by_text("S/MIME certificate").wait_for()
    spark("backup", backup := tmp_path / "backup.tar")
    (mail := tmp_path / "nav.eml").write_bytes(smime_email(body="Final", attachments=NAV))

    unused_spark("restore", backup, "--vault-key-file", spark.home / "vault-key")
    unused_spark("import", mail)

    assert unused_spark.export("Emails - Import")[0]["body"].strip() == "Final"
