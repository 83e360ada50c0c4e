import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from core.models import Event, User
from files.models import File
from tests.support.api_client import api_client
from vaults.vaults import personal_vault

pytestmark = pytest.mark.django_db


@pytest.fixture
def api():
    return api_client("read", "save")


def upload(api, name, content=b"1", **form):
    return api.http.post("/api/v1/files/", {"file": SimpleUploadedFile(name, content), **form})


def names(api, query):
    return [file["name"] for file in api.every(f"files/?limit=1&{query}")]


def test_an_upload_sets_off_workflows_and_downloads_as_bytes_that_cannot_run(api):
    api.post("labels/", {"name": "NAV"})
    file = upload(api, "page.html", b"<script>", labels=["nav"]).json()

    reply = api.http.get(file["download"], headers={"Accept": "text/html"})

    assert (reply.getvalue(), reply["Content-Type"]) == (b"<script>", "application/octet-stream")
    assert file["labels"] == ["NAV"]
    assert Event.objects.get().pending


def test_files_are_searched_filtered_sorted_and_labelled(api):
    ids = [upload(api, name).json()["id"] for name in ["nav.csv", "Fees.csv", "nav.pdf"]]
    api.post(f"files/{ids[1]}/labels/", {"add": ["Due", "Old"]})

    assert api.post(f"files/{ids[1]}/labels/", {"remove": ["old"]}).json()["labels"] == ["Due"]
    assert names(api, "search=nav") == ["nav.pdf", "nav.csv"]
    assert names(api, "type=spreadsheet&sort=name") == ["Fees.csv", "nav.csv"]
    assert names(api, "label=due") == ["Fees.csv"]
    assert [label["name"] for label in api.every("labels/?limit=1")] == ["Due", "Old"]


def test_a_refused_upload_names_its_fault_and_stores_nothing(api):
    closed = personal_vault(User.objects.create_user("bob"))

    assert upload(api, "run.exe", b"MZ").json()["error"]["field"] == "file"
    assert upload(api, "a.csv", labels=["None"]).json()["error"]["field"] == "labels"
    assert upload(api, "a.csv", vault=closed.name).json()["error"]["field"] == "vault"
    assert not File.objects.exists()
