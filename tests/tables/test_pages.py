import csv
import io
import zipfile
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from core.models import AuditEntry, User, Workspace
from records.models import DataObject
from tests.support.saving import MONDAY, save_emails
from vaults.models import Vault

pytestmark = pytest.mark.django_db


@pytest.fixture
def data(inbox):
    """The address of a data object with three emails, a day apart."""
    day = timedelta(days=1)
    inbox.receive("beta", sender="Zed <z@contoso.example>", at=MONDAY, attachments={"a.csv": b"1"})
    inbox.receive("Gamma", body="Ask Contoso", at=MONDAY + day, attachments={"a.exe": b"MZ\0"})
    inbox.receive("=alpha()", sender="amy <a@x.example>", at=MONDAY + 2 * day)
    save_emails()
    return f"/data/{DataObject.objects.get().pk}/"


def subjects(reply):
    return [email.subject for email in reply.context["page"]]


def test_data_objects_are_listed_by_group_with_their_size(admin_client, data):
    page = admin_client.get("/data/").text

    assert "<h2>Email Ingestion</h2>" in page
    assert "3 emails" in page


def test_records_are_sorted_and_filtered_by_the_address(admin_client, data):
    expected = {
        "": ["=alpha()", "Gamma", "beta"],
        "sort=received": ["beta", "Gamma", "=alpha()"],
        "sort=subject": ["=alpha()", "beta", "Gamma"],
        "sort=-from": ["beta", "Gamma", "=alpha()"],
        "q=contoso": ["Gamma", "beta"],
        "from=contoso": ["beta"],
        "since=2026-03-03&until=2026-03-03": ["Gamma"],
        "attachments=saved": ["beta"],
        "attachments=none": ["=alpha()", "Gamma"],
        "attachments=not_saved&q=contoso": ["Gamma"],
        "archived=1": [],
    }

    assert {asked: subjects(admin_client.get(f"{data}?{asked}")) for asked in expected} == expected


def test_a_day_is_one_in_the_workspaces_time_zone(admin_client, data):
    Workspace.objects.update(time_zone="Pacific/Honolulu")

    assert subjects(admin_client.get(data, {"until": "2026-03-01"})) == ["beta"]


def test_a_wrong_request_is_explained(admin_client, data):
    for asked, answer in {
        "?sort=body": "There is no sorting by",
        "?since=soon": "Received from: Enter a valid date",
        "?until=9999-12-31": "Received to: Ensure",
        "?attachments=x": "Attachments: Select",
        "export/?format=doc": "There is no format",
    }.items():
        reply = admin_client.get(data + asked)
        assert (reply.status_code, answer in reply.text) == (400, True), asked


def test_an_email_that_was_saved_anew_is_in_the_archived_view_only(admin_client, data):
    old = {email.pk for email in admin_client.get(data).context["page"]}
    save_emails(skip_already_saved=False)

    archived, current = (admin_client.get(data, {"archived": flag}) for flag in ("1", ""))

    assert {email.pk for email in archived.context["page"]} == old
    assert len({email.pk for email in current.context["page"]} - old) == 3


def test_an_export_streams_what_the_list_shows_and_is_logged(admin_client, data):
    reply = admin_client.get(f"{data}export/?format=csv&attachments=none&sort=-subject")
    rows = csv.DictReader(io.StringIO(b"".join(reply.streaming_content).decode("utf-8-sig")))

    assert [row["subject"] for row in rows] == ["Gamma", "'=alpha()"]
    assert AuditEntry.objects.latest("pk").action == "Exported records as CSV"


def test_a_workbook_holds_the_matches_as_text(admin_client, data):
    reply = admin_client.get(f"{data}export/?format=xlsx&q=alpha")
    book = zipfile.ZipFile(io.BytesIO(b"".join(reply.streaming_content)))
    sheet = book.read("xl/worksheets/sheet1.xml")

    assert b"<t>=alpha()</t>" in sheet
    assert b"Gamma" not in sheet
    assert reply["Content-Disposition"].endswith('.xlsx"')


def test_the_top_bar_finds_emails_and_files_of_the_users_vaults_only(client, data):
    client.force_login(User.objects.create_user("viewer"))
    page = client.get("/search/?q=a.csv").text
    assert ">beta</a>" in page
    assert "Download a.csv" in page
    assert "Gamma" not in page

    Vault.objects.update(limited=True)

    assert "Nothing matches" in client.get("/search/?q=a.csv").text


def test_a_fuller_page_takes_no_more_queries(admin_client, inbox, data):
    email = DataObject.objects.get().emails.earliest("received")
    pages = ["/data/", data, f"/data/emails/{email.pk}/", "/files/", "/search/?q=csv"]

    def queries(page):
        with CaptureQueriesContext(connection) as captured:
            assert admin_client.get(page).status_code == 200
        return len(captured)

    before = list(map(queries, pages))
    for number in range(6):
        inbox.receive(attachments={f"{number}.csv": b"2"})
    save_emails()
    save_emails(data_object="Another")

    assert list(map(queries, pages)) == before
