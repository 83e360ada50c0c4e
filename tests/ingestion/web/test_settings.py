import re

import pytest

from core.accounts.users import first_admin
from core.models import AuditEntry, User
from files.models import File
from files.uploads import blocked_extensions
from ingestion.mailbox import address
from ingestion.models import Delivery, InboundEndpoint
from records.models import SavedEmail
from tests.support.actors import SYSTEM
from tests.support.saving import save_emails
from vaults.vaults import save_shared_vault
from workflows.definitions.versions import definition_of
from workflows.models import Workflow

MAILBOX = "/settings/mailbox/"


@pytest.fixture(autouse=True)
def admin(client, db):
    client.force_login(first_admin())


def to_copy(page):
    return re.findall(r'data-copy="(.+?)"', page.text)


def change(client, what):
    return to_copy(client.post(MAILBOX + "change/", {"change": what}, follow=True))


def test_the_mailbox_is_turned_on_rotated_and_turned_off(client):
    (first,), (second,) = change(client, "on"), change(client, "rotate")
    assert address.takes_mail_for(second) and not address.takes_mail_for(first)

    assert change(client, "off") == [] and not address.takes_mail_for(second)
    assert AuditEntry.objects.filter(actor="admin", action__contains="Mailbox").count() == 3


def test_each_sample_is_an_email_to_save_but_only_while_the_mailbox_is_on(client):
    client.post(MAILBOX + "sample/")
    assert not Delivery.objects.exists()

    change(client, "on")
    client.post(MAILBOX + "sample/")
    client.post(MAILBOX + "sample/")
    save_emails("workspace")

    assert SavedEmail.objects.count() == 2
    assert {file.name for file in File.objects.all()} == {"sample.csv"}


def test_create_workflow_makes_one_draft_for_each_mailbox(client, inbox):
    change(client, "on")
    for path in (MAILBOX, f"/vaults/connections/{inbox.connection.pk}/") * 2:
        reply = client.post(path + "workflow/")

    drafts = list(Workflow.objects.filter(state="draft").order_by("pk"))
    mailboxes = [definition_of(draft).steps[0].settings["mailbox"] for draft in drafts]
    assert mailboxes == ["workspace", "ops"]
    assert reply.url == f"/workflows/{drafts[1].pk}/"


def test_an_editor_sees_the_address_only_while_its_vault_is_open_to_them(client):
    shown = change(client, "on")
    client.force_login(User.objects.create_user("ann", role="editor"))
    assert to_copy(client.get(MAILBOX)) == shown and "Rotate" not in client.get(MAILBOX).text

    save_shared_vault("Shared", [], SYSTEM)

    assert to_copy(client.get(MAILBOX)) == []
    assert client.post(MAILBOX + "sample/").status_code == 403


def test_an_inbound_password_is_shown_once_and_changes_only_when_renewed(client):
    postmark = MAILBOX + "services/postmark/"
    (url,) = to_copy(client.post(postmark, follow=True))
    password = InboundEndpoint.objects.get().secret["password"]

    assert url == f"http://spark:{password}@127.0.0.1:8000/inbound/postmark/mime"
    assert password not in client.get(postmark).text + client.post(postmark, follow=True).text
    assert InboundEndpoint.objects.get().secret["password"] == password
    assert to_copy(client.post(postmark, {"renew": ""}, follow=True)) not in ([], [url])

    client.post(postmark + "off/")
    assert not InboundEndpoint.objects.exists()


def test_an_inbound_service_shows_faults_by_their_fields_and_no_secret(client):
    ses = {"topic_arn": "arn:aws:sns:eu-west-1:123456789012:spark", "bucket": "mail"}

    keyless = client.post(MAILBOX + "services/mailgun/")
    page = client.post(
        MAILBOX + "services/ses/", ses | {"secret-secret_access_key": "hush-1"}, follow=True
    )

    assert "id_secret-signing_key_error" in keyless.text
    assert "id_access_key_id_error" in page.text and "hush-1" not in page.text
    assert not InboundEndpoint.objects.exists()


def test_file_types_are_changed_and_restored(client):
    page, default = "/settings/file-types/", blocked_extensions()

    assert "id_blocked_error" in client.post(page, {"blocked": "exe tar.gz"}).text
    client.post(page, {"blocked": "*.EXE, .docm\r\niso"})
    assert blocked_extensions() == {"exe", "docm", "iso"}

    client.post(page, {"restore": ""})
    assert blocked_extensions() == default
