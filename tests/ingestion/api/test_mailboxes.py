import json

import pytest
from django.core.serializers.json import DjangoJSONEncoder

from core.models import User
from records.models import SavedEmail
from tests.support.api_client import api_client
from tests.support.saving import connect_imap, save_emails
from tests.support.workflows import settle
from vaults.vaults import personal_vault
from workflows.models import Run


@pytest.fixture
def api(inbox):
    return api_client("read", "save")


def summary(api, url, **settings):
    started = api.post(url, {"mailbox": "ops", **settings})
    assert (started.status_code, started.json()["summary"]) == (202, None)
    settle()
    return api.get(started["Location"]).json()["summary"]


def test_mailboxes_and_their_folders_are_listed(api, inbox):
    connect_imap(inbox.account, "funds/eu")
    inbox.receive(folder="Prices")

    names = [each["name"] for each in api.get("mailboxes/").json()["results"]]
    folders = api.get("mailboxes/funds/eu/folders/").json()["results"]

    assert names == ["funds/eu", "ops"]
    assert folders[0]["is_inbox"] and {"name": "Prices", "is_inbox": False} in folders


def test_a_search_is_filtered_and_paged(api, inbox):
    for subject in ["NAV 1", "Lunch", "NAV 2"]:
        inbox.receive(subject)

    first = api.get("mailboxes/ops/messages/", subject_contains="nav", limit=1).json()
    second = api.get(first["next"]).json()

    assert [each["subject"] for each in first["results"] + second["results"]] == ["NAV 2", "NAV 1"]
    assert second["next"] is None
    assert api.get("mailboxes/ops/messages/?from=a.example&from=b.example").json()["results"] == []


@pytest.mark.parametrize("field", ["subjet", "received_from", "cursor", "limit"])
def test_a_bad_filter_is_an_error(api, field):
    assert api.get(f"mailboxes/ops/messages/?{field}=x").json()["error"]["field"] == field


def test_a_live_message_is_read_with_what_became_of_it(api, inbox):
    inbox.receive(attachments={"nav.csv": b"1,2"})
    save_emails()
    (listed,) = api.get("mailboxes/ops/messages/").json()["results"]

    message = api.get("mailboxes/ops/message/", id=listed["id"]).json()

    assert [(each["name"], each["size"]) for each in message["attachments"]] == [("nav.csv", 3)]
    assert message["outcomes"][0]["email_id"] == SavedEmail.objects.get().pk
    assert message["from"] == listed["from"] == SavedEmail.objects.get().sender
    assert api.get("mailboxes/ops/message/", id="999").status_code == 404


@pytest.mark.parametrize("url", ["save-emails/", "save-all-emails/"])
def test_a_dry_run_and_a_save_tell_what_the_command_tells(api, inbox, url):
    inbox.receive(attachments={"nav.csv": b"1"})
    by_command = {k: v for k, v in save_emails(dry_run=True).items() if k != "run"}

    dry = summary(api, f"{url}dry-run/")
    assert dry == json.loads(json.dumps(by_command, cls=DjangoJSONEncoder))
    assert not SavedEmail.objects.exists()

    assert [each["id"] for each in summary(api, url)["emails"]] == [SavedEmail.objects.get().pk]
    assert save_emails().already_saved == 1


def test_a_long_summary_is_cut_and_says_so(api, inbox, monkeypatch):
    monkeypatch.setattr("ingestion.saving.summary.MOST_IN_A_REPLY", 1)
    inbox.receive("one"), inbox.receive("two")

    told = summary(api, "save-all-emails/")

    assert (told["saved"], len(told["emails"])) == (2, 1)
    assert "output has them all" in told["notes"][-1]


@pytest.mark.parametrize(
    ("limit", "field"),
    [({"mailboxes": ["other"]}, "mailbox"), ({"data_objects": ["Other"]}, "data_object")],
)
@pytest.mark.parametrize("url", ["save-emails/", "save-emails/dry-run/", "save-all-emails/"])
def test_a_save_beyond_the_limits_starts_nothing(inbox, url, limit, field):
    answer = api_client("save", **limit).post(url, {"mailbox": "ops"})

    assert (answer.json()["error"]["field"], Run.objects.count()) == (field, 0)


@pytest.mark.parametrize("closed_by", ["vault", "limit"])
def test_a_closed_mailbox_is_out_of_reach(inbox, closed_by):
    owner = User.objects.create_user("owner", role="editor")
    vault = personal_vault(owner) if closed_by == "vault" else None
    connect_imap(inbox.account, "closed", vault=vault)
    api = api_client("read", "save", mailboxes=["ops"] if closed_by == "limit" else [])

    for url in ["mailboxes/", "connections/"]:
        assert [each["name"] for each in api.get(url).json()["results"]] == ["ops"]
    for part in ["folders/", "messages/", "message/?id=1"]:
        assert api.get(f"mailboxes/closed/{part}").status_code == 404
    assert api.post("save-emails/", {"mailbox": "closed"}).json()["error"]["field"] == "mailbox"


def test_only_its_owner_sees_a_save_from_a_personal_mailbox(api, inbox):
    owner = User.objects.create_user("owner", role="editor")
    connect_imap(inbox.account, "mine", vault=personal_vault(owner))
    inbox.receive()

    told = summary(api_client("read", "save", user=owner), "save-emails/", mailbox="mine")

    assert told["saved"] == 1
    assert api.get(f"runs/{Run.objects.get().pk}/").status_code == 404
