import re

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from core.models import AuditEntry, Event, User
from files import uploads
from files.labels import create_label
from files.models import File, FileText, Label
from files.text import keep_text
from tests.support.actors import SYSTEM, acting
from tests.support.saving import save_emails
from vaults.models import Vault
from vaults.vaults import personal_vault

pytestmark = pytest.mark.django_db


def kept(name, data=b"1", vault=None):
    return uploads.upload(name, data, vault or Vault.default(), acting(vault and vault.owner))


def names(client, asked=""):
    return [file.name for file in client.get(f"/files/?{asked}").context["page"]]


def upload(client, files, **fields):
    sent = [SimpleUploadedFile(name, data) for name, data in files.items()]
    form = {"files": sent, "vault": Vault.default().pk} | fields
    return client.post("/files/upload/", form, follow=True)


def test_files_are_searched_filtered_and_sorted(admin_client):
    (
        kept("b_净值报告.pdf"),
        kept("C nav.CSV"),
        kept("a nav pdf").labels.add(create_label("Audit", SYSTEM)),
    )
    expected = {
        "": ["a nav pdf", "C nav.CSV", "b_净值报告.pdf"],
        "sort=name": ["a nav pdf", "b_净值报告.pdf", "C nav.CSV"],
        "q=净值": ["b_净值报告.pdf"],
        "type=pdf": ["b_净值报告.pdf"],
        "type=spreadsheet&q=nav": ["C nav.CSV"],
        "label=audit": ["a nav pdf"],
    }

    assert {asked: names(admin_client, asked) for asked in expected} == expected


def test_a_file_is_found_by_the_text_that_it_was_last_given(admin_client):
    file = kept("scan.pdf")
    keep_text(FileText(file=file, text="draft"))
    keep_text(FileText(file=file, text="Capital call"))

    assert names(admin_client, "q=capital+scan&type=pdf") == ["scan.pdf"]
    assert names(admin_client, "q=draft") == []


def test_a_file_links_to_its_email(admin_client, inbox):
    inbox.receive(attachments={"nav.csv": b"1"})
    (email,) = save_emails().emails

    for page in ("/files/?q=nav", f"/files/{File.objects.get().pk}/"):
        assert f'href="/data/emails/{email["id"]}/"' in admin_client.get(page).text


def test_a_refused_upload_does_not_hold_back_the_others(admin_client, monkeypatch):
    monkeypatch.setattr(uploads, "MAX_BYTES", 5)
    files = {"setup.exe": b"MZ\0", "big.csv": b"123456", "nav.csv": b"1"}

    page = upload(admin_client, files, labels=[create_label("NAV", SYSTEM).pk]).text

    assert "setup.exe is of a type that is not accepted" in page
    assert "big.csv is too large" in page
    assert list(File.objects.values_list("name", "labels__name")) == [("nav.csv", "NAV")]
    assert Event.objects.filter(kind="file.received").count() == 1


def test_nobody_uploads_to_or_labels_in_anothers_vault(admin_client):
    vault = personal_vault(User.objects.create_user("ann", role="editor"))
    hers, ours = kept("hers.csv", vault=vault), kept("ours.csv")

    upload(admin_client, {"nav.csv": b"1"}, vault=vault.pk)
    admin_client.post("/files/labels/", {"file": [hers.pk, ours.pk, "x"], "label": "Seen"})

    assert dict(File.objects.values_list("name", "labels__name")) == {
        "hers.csv": None,
        "ours.csv": "Seen",
    }
    assert not AuditEntry.objects.filter(target__contains="hers")


def test_labels_are_made_put_on_and_taken_off_in_bulk(admin_client):
    ids = [kept(name).pk for name in ("a", "b", "c")]

    admin_client.post("/files/labels/new/", {"name": "Audit"})
    admin_client.post("/files/labels/", {"file": ids, "label": "audit"})
    admin_client.post("/files/labels/", {"file": ids[1:], "label": "Audit", "remove": ""})

    assert Label.objects.get().name == "Audit"
    assert names(admin_client, "label=Audit") == ["a"]
    assert AuditEntry.objects.latest("pk").target == "Audit off 2 files"


def test_a_viewer_is_offered_no_change(client):
    file = kept("nav.csv")
    client.force_login(User.objects.create_user("viewer"))

    for page in ("/files/", f"/files/{file.pk}/"):
        assert not re.search('Upload|New label|name="label" list', client.get(page).text)


@pytest.mark.parametrize("name", ["page.html", "drawing.svg", "photo.png", "report.pdf"])
def test_markup_is_never_served_as_what_its_name_claims(admin_client, name):
    base = f"/files/{kept(name, b'<svg onload=alert(1)>').pk}/"

    assert "<svg onload" not in admin_client.get(base).text
    assert "<svg onload" not in admin_client.get(base + "preview/").text
    download = admin_client.get(base + "download/")
    assert download["Content-Type"] == "application/octet-stream"
    assert download["X-Content-Type-Options"] == "nosniff"
    assert AuditEntry.objects.get(action="Downloaded a file").target == name
