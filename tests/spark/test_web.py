import pytest
from django.apps import apps
from django.contrib import admin
from django.urls import reverse

from core.accounts.users import first_admin, sign_in_link
from core.models import User
from files.models import File
from tests.support.actors import SYSTEM
from tests.support.saving import connect_imap, save_emails
from vaults.models import Vault
from workflows.models import Run

pytestmark = pytest.mark.django_db
PACKAGES = ("core", "vaults", "files", "workflows", "tables", "ingestion")


def test_a_sign_in_link_works_once_and_there_is_no_password(client):
    link = sign_in_link(first_admin(), SYSTEM)
    assert not first_admin().has_usable_password()
    assert client.get("/").url.startswith("/sign-in/")

    assert client.get(link).url == "/"
    client.logout()
    assert client.get(link).url == "/sign-in/"


def test_mail_stays_text_and_attachments_download(client, inbox):
    inbox.receive("<script>alert(1)</script>", attachments={"page.html": b"<script>"})
    save_emails()
    client.force_login(User.objects.create_user("viewer"))

    assert b"&lt;script&gt;alert" in client.get("/").content
    reply = client.get(reverse("file-download", args=[File.objects.get().pk]))
    assert b"".join(reply.streaming_content) == b"<script>"
    assert reply["Content-Disposition"].startswith("attachment")


def test_admin_shows_every_model_and_never_a_secret(client, inbox):
    inbox.receive(attachments={"nav.csv": b"1"})
    save_emails()
    user = first_admin()
    user.set_password("a long password")
    user.save()
    client.force_login(user)
    secrets = [inbox.account.password, inbox.connection.sealed_secret, user.password[-20:]]

    admin.autodiscover()
    for model in (model for label in PACKAGES for model in apps.get_app_config(label).get_models()):
        assert admin.site.is_registered(model)
        pages = [f"/admin/{model._meta.app_label}/{model._meta.model_name}/"]
        pages += [f"{pages[0]}{row.pk}/change/" for row in model.objects.all()[:1]]
        for page in map(client.get, pages):
            assert page.status_code == 200
            assert not any(secret in page.text for secret in secrets)


def test_not_even_an_admin_sees_what_a_personal_vault_saved(client, inbox):
    owner = User.objects.create_user("owner", role="editor")
    connect_imap(inbox.account, vault=Vault.objects.create(name="Mine", owner=owner))
    inbox.receive("Private matter", attachments={"secret.csv": b"1"})
    save_emails(user=owner)
    client.force_login(first_admin())

    for page in ("/", "/admin/ingestion/savedemail/"):
        assert "Private matter" not in client.get(page).text
    assert client.get(reverse("file-download", args=[File.objects.get().pk])).status_code == 404


def test_django_admin_cannot_open_a_closed_run_by_deleting_its_vault(client, db):
    vault = Vault.objects.create(name="Payroll", limited=True)
    run = Run.objects.create(name="Pay", definition={})
    run.vaults.add(vault)
    client.force_login(first_admin())

    client.post(f"/admin/vaults/vault/{vault.pk}/delete/", {"post": "yes"})

    assert list(run.vaults.all()) == [vault]
    assert client.get(f"/admin/vaults/vault/{vault.pk}/change/").status_code == 200
