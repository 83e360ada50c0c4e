"""A review through the page, the API and MCP, and a rule in the editor."""

from csv import DictReader
from datetime import date
from io import BytesIO
from zipfile import ZipFile

import pytest
from lxml import html

from core.models import User
from monitoring.evidence.pack import Pack
from monitoring.evidence.scope import Wanted
from monitoring.expectations.checking import check as check_delivery
from monitoring.expectations.editing import save_expectation
from monitoring.expectations.settings import ExpectationSettings
from spark.demo.documents import statement
from tables.models import Load
from tests.handling.support import LOAD, READ, apply, run, save
from tests.spark.mcp.conftest import Agent
from tests.support.actors import SYSTEM
from tests.support.api_client import api_client
from tests.support.editor import EditorPage, sign_in, words
from tests.support.workflows import settle
from tests.tables.checks.support import UPSERT, check, checked, correct, deliver, waiting
from tests.tables.loading.support import lines

GOOD, BAD = "A,2026-03-02,1", "<b>B</b>,2026-03-02,-1"


@pytest.fixture
def review(inbox):
    checked({"column": "NAV", "min": 0}, {"column": "Fund", "in": "NAV"})
    deliver(inbox, GOOD, BAD)
    return waiting()[0]


def page_at(client, url):
    return html.fromstring(client.get(url).text)


def test_the_page_has_the_broken_row_beside_its_file_and_takes_a_correction(client, review):
    url = f"/reviews/{review.pk}/"
    assert page_at(sign_in(client), "/attention/").xpath(f"//a[@href='{url}']")
    page = page_at(client, url)
    fields = dict(page.get_element_by_id("decision").form_values())
    assert [fields[name] for name in fields if name.startswith("cell-")] == BAD.split(",")
    assert "NAV is -1, which is below 0." in words(page.get_element_by_id("rows"))
    assert "Not checked Fund is in NAV There is no table NAV yet." in words(page)
    assert "<b>B</b>" in words(page.get_element_by_id("viewer"))

    refused = client.post(url, fields | {"decision": "accept", "note": "Typo", "cell-2-2": "1,5"})
    assert (refused.status_code, 'value="1,5"' in refused.text) == (400, True)
    client.post(url, fields | {"decision": "accept", "note": "Typo", "cell-2-2": "1.5"})
    settle()

    assert lines() == f"<b>B</b>,2026-03-02,1.5 {GOOD}"
    load = Load.objects.get()
    assert "1 passed, 1 not checked" in words(page_at(client, f"/data/{load.object_id}/loads/"))
    told = words(page_at(client, f"/loads/{load.pk}/checks/"))
    assert "Corrected by ann" in told
    assert "Typo NAV, row 3: read as -1, corrected to 1.5" in told


def test_a_viewer_sees_it_and_cannot_decide(client, review):
    url = f"/reviews/{review.pk}/"

    assert not page_at(sign_in(client, "val", "viewer"), url).xpath("//*[@name='decision']")
    assert client.post(url, {"decision": "reject"}).status_code == 400
    assert len(waiting()) == 1


def test_retry_and_dismiss_leave_it_waiting(review):
    api = api_client("read", "run")
    (entry,) = api.every("needs-attention/")

    for verb in ("retry", "dismiss"):
        told = api.post(f"needs-attention/{verb}/", {"ids": [entry["id"]]}).json()
        assert "Accept or reject it instead" in told["refused"][0]["reason"]
        assert api.post(f"needs-attention/{verb}/", {"all": True}).json()["count"] == 0

    assert (entry["cause"], entry["review"], waiting()) == ("check", review.pk, [review])


def test_a_program_reads_it_and_needs_a_scope_of_its_own_to_decide(review):
    usual, url = api_client("read", "save", "run", "manage"), f"reviews/{review.pk}/"
    given = {"decision": "accept", "note": "Fine"}
    assert [each["name"] for each in usual.every("reviews/")] == ["nav.csv"]
    assert [(each["row"], each["column"]) for each in usual.get(url).json()["findings"]] == [
        (2, "NAV")
    ]
    assert [each["values"]["NAV"] for each in usual.every(f"{url}rows/?limit=1")] == ["1", "-1"]
    assert usual.post(f"{url}decide/", given).status_code == 403

    user = User.objects.create_user("bob", role="editor")
    told = api_client("read", "decide", user=user).post(f"{url}decide/", given).json()
    settle()

    assert usual.get(f"runs/{told['continued_in']}/").json()["status"] == "succeeded"
    checks = usual.get(f"loads/{Load.objects.get().pk}/checks/").json()
    assert [each["outcome"] for each in checks["rules"]] == ["broken", "not_checked"]
    assert checks["decisions"][0]["decided_by"] == "bob (token agent)"


def test_an_agent_explains_it_and_decides_only_with_that_scope(client, review):
    ann, bob = (User.objects.create_user(name, role="editor") for name in ("ann", "bob"))
    usual, given = Agent(client, ann), {"id": review.pk, "decision": "reject", "wait": 0}

    assert usual("list_reviews")["untrusted"]["reviews"][0]["id"] == review.pk
    assert usual("list_reviews", after=str(review.pk))["untrusted"]["reviews"] == []
    told = usual("explain_review", id=review.pk)["untrusted"]
    assert (told["review"]["findings"][0]["row"], len(told["rows"])) == (2, 2)
    assert "lacks the decide scope" in usual.refusal("decide_review", **given)
    assert Agent(client, bob, ["read", "decide"])("decide_review", **given)["state"] == "rejected"


def test_the_panel_adds_each_kind_of_rule_with_just_its_own_settings(client, db):
    workflow = apply(save(), READ, check({"unique": ["Fund"]}), UPSERT)
    page = EditorPage(sign_in(client), workflow, step="3")

    page.do("add_row:with.rules:change").do("add_row:with.rules:rows")
    shown = [name for name in page.form.inputs.keys() if name.startswith("with.rules.1.")]  # noqa: SIM118
    assert [name.rpartition(".")[2] for name in shown] == [
        "change",
        "table",
        "by",
        "order",
        "within",
    ]
    typed = {"1.change": "NAV", "1.table": "NAV", "1.within": "3%", "2.rows.min": "1"}
    page.do("save", {f"with.rules.{name}": text for name, text in typed.items()})

    assert workflow.version.parsed.steps[2].settings["rules"] == [
        {"unique": ["Fund"]},
        {"change": "NAV", "table": "NAV", "within": "3%"},
        {"rows": {"min": 1}},
    ]


def test_today_and_the_evidence_pack_show_each_rule_and_the_correction(client, inbox):
    given = {"name": "NAV", "mailbox": "ops", "subject_contains": "NAV", "due_time": "23:00"}
    expectation = save_expectation(ExpectationSettings(**given, hours_early=23), SYSTEM)
    checked({"column": "NAV", "min": 0})
    deliver(inbox, GOOD, BAD)
    check_delivery(expectation)
    today = words(page_at(sign_in(client), "/today/"))
    assert "It did not pass the checks of Flow." in today
    assert "Broken NAV is at least 0 In 1 row." in today

    correct(waiting()[0], 2, "NAV", "1")
    check_delivery(expectation)

    assert "Checks 1 passed" in words(page_at(client, "/today/"))
    pack = ZipFile(BytesIO(b"".join(Pack(SYSTEM, Wanted()))))

    def column(path, name):
        return [each[name] for each in DictReader(pack.read(path).decode("utf-8-sig").splitlines())]

    assert column("checks.csv", "outcome") == ["broken", "passed"]
    assert column("decisions.csv", "note") == ["Misread"]
    assert (column("corrections.csv", "was"), column("corrections.csv", "now")) == (["'-1"], ["1"])


def test_a_broken_row_of_a_pdf_is_outlined_on_its_page(client, inbox):
    checked({"column": "Price", "max": 400}, then=[LOAD])
    inbox.receive(attachments={"holdings.pdf": statement(date(2026, 3, 2))})
    run()

    page = page_at(sign_in(client), f"/reviews/{waiting()[0].pk}/")

    assert len(page.get_element_by_id("viewer").find_class("problem")) == 1
