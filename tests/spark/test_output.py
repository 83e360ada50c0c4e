"""REST, MCP, the feed, exports and commands tell the same of a resource, and filter alike."""

import json
from urllib.parse import urlencode

import pytest
from click.testing import CliRunner
from django.urls import reverse

from common.errors import NotAllowed
from core.accounts.tokens import actor_of_token
from core.models import Scope, User
from core.output import Output
from files.labels import create_label
from files.uploads import upload
from ingestion.email_objects import COLUMNS
from outbound.notifications.alerts import subscribe
from records.models import DataObject
from records.tokens import create_token
from spark.cli import cli
from tests.spark.mcp.conftest import Agent
from tests.support.actors import SYSTEM, acting
from tests.support.api_client import ApiClient
from tests.support.saving import save_emails
from tests.support.workflows import run
from upkeep.retention import retention_of, set_retention
from vaults.models import Vault


@pytest.fixture
def ann(db):
    return User.objects.create_user("ann", "ann@fund.example", role="admin")


@pytest.fixture
def agent(client, ann):
    return Agent(client, ann)


@pytest.fixture
def api(agent):
    return ApiClient(agent.secret)


@pytest.fixture
def command(monkeypatch):
    monkeypatch.setattr("spark.startup.start", lambda: None)
    return lambda *arguments: CliRunner().invoke(cli, arguments, catch_exceptions=False)


@pytest.fixture
def mail(inbox):
    inbox.receive("NAV Monday", attachments={"nav.csv": b"Fund,NAV\nA,1\n"})
    inbox.receive("Lunch")
    create_label("NAV", SYSTEM)
    save_emails(data_object="Mail", labels=["NAV"])
    return DataObject.objects.get()


def test_a_run_has_the_same_fields_in_rest_mcp_and_the_command(api, agent, command):
    number = run("{name: Down, steps: [{action: fail, with: {message: down}}]}").pk

    rest = api.get(f"runs/{number}/").json()
    printed = json.loads(command("run", "show", str(number), "--json").stdout)
    (step,) = agent("get_run", id=number)["untrusted"]["steps"]

    assert printed.keys() == rest.keys() - {"summary"}
    assert printed["steps"] == [step]
    assert step.keys() == rest["steps"][0].keys()
    assert printed["created"] == rest["created"][:23].removesuffix("Z") + "Z"


def test_a_subscription_names_its_user(api, ann, command):
    made = subscribe(acting(ann), "run.failed")
    expected = [{"id": made.pk, "user": "ann", "kind": "run.failed", "webhook": ""}]

    assert api.get("subscriptions/").json()["results"] == expected
    assert json.loads(command("notifications", "subscriptions", "--json").stdout) == expected
    assert "ann" in command("notifications", "subscriptions").stdout


def test_the_feed_and_records_lead_to_an_attachment(api, mail):
    (record,) = api.get(f"data-objects/{mail.pk}/records/", search="Monday").json()["results"]
    file = api.get(f"files/{record['attachments'][0]['id']}/").json()
    items = [entry["item"] for entry in api.every("feed/")]

    assert list(record) == [column["name"] for column in COLUMNS]
    assert file["download"] == reverse("api-file-download", args=[file["id"]])
    assert record["attachments"][0]["labels"] == ["NAV"]
    assert file in items
    assert [file] in [item.get("attachments") for item in items]


@pytest.mark.parametrize(
    "filters",
    [
        {"subject__startswith": "NAV"},
        {"attachments__icontains": "NAV.", "received__gte": "2000-01-01T00:00:00Z"},
        {"attachments": "saved", "id__gt": "0"},
    ],
)
def test_every_interface_takes_the_same_filters(api, agent, client, ann, command, mail, filters):
    options = [f"--filter={name}={value}" for name, value in filters.items()]
    found = {
        "rest": api.get(f"data-objects/{mail.pk}/records/", **filters).json()["results"],
        "mcp": agent("search_records", data_object="Mail", filters=filters)["untrusted"]["records"],
        "command": map(json.loads, command("export", "Mail", *options).stdout.splitlines()),
    }
    client.force_login(ann)
    page = client.get(reverse("data-detail", args=[mail.pk]), filters)
    download = client.get(f"{reverse('data-export', args=[mail.pk])}?{urlencode(filters)}")

    for name, records in found.items():
        assert [each["subject"] for each in records] == ["NAV Monday"], name
    for text in (page.text, download.getvalue().decode()):
        assert ("NAV Monday" in text, "Lunch" in text) == (True, False)
    assert all(f'name="{name}"' in page.text for name in filters)


def test_mcp_sorts_records_and_explains_an_unknown_filter(agent, mail):
    def subjects(**asked):
        found = agent("search_records", data_object="Mail", **asked)["untrusted"]["records"]
        return [each["subject"] for each in found]

    assert subjects(sort="subject") == subjects(sort="-subject")[::-1] == ["Lunch", "NAV Monday"]
    assert subjects(archived=True) == []
    assert "Columns: account" in agent.refusal(
        "search_records", data_object="Mail", filters={"title": "NAV"}
    )


def test_the_services_themselves_refuse_a_token_with_limits(ann, mail):
    actor = actor_of_token(create_token(ann, "bot", SYSTEM, Scope.values, mailboxes=["ops"])[1])

    with pytest.raises(NotAllowed, match="without limits"):
        upload("nav.csv", b"A,1", Vault.default(), actor)
    with pytest.raises(NotAllowed, match="not limited to mailboxes"):
        retention_of(mail, actor)
    with pytest.raises(NotAllowed, match="not limited to mailboxes"):
        set_retention(mail, 30, False, actor, confirmed=True)


def test_text_that_is_no_valid_unicode_still_goes_out():
    class Note(Output):
        text: str
        more: dict

    given = {"text": "a\udc80", "more": {"key": "b\udc80"}}

    assert Note.of(None, **given).data == given


def test_filters_on_text_treat_case_alike_in_every_database(api, inbox):
    for subject in ("NAV März", "nav (late)", "ÜBERSICHT"):
        inbox.receive(subject)
    save_emails()
    records = f"data-objects/{DataObject.objects.get().pk}/records/"

    for test, wanted, subjects in [
        ("contains", "AV", ["NAV März"]),
        ("startswith", "nav (", ["nav (late)"]),
        ("startswith", "nav", ["nav (late)"]),
        ("icontains", "MÄR", ["NAV März"]),
        ("iexact", "übersicht", ["ÜBERSICHT"]),
        ("iexact", "über", []),
    ]:
        found = api.get(records, **{f"subject__{test}": wanted}).json()["results"]
        assert [each["subject"] for each in found] == subjects, test
