import json

import pytest

from tests.support.actors import SYSTEM
from tests.support.api_client import api_client
from tests.support.workflows import apply, logged, run, settle
from vaults.models import Vault
from workflows.models import Run
from workflows.runs.starting import start_by_hand

pytestmark = pytest.mark.django_db

FAILS = """
    name: Load
    steps:
    - {action: log, with: {message: first}}
    - {action: fail, with: {message: down}}
"""


@pytest.fixture
def api():
    return api_client("read", "run")


def every_result(api, url):
    while url:
        page = api.get(url).json()
        yield from page["results"]
        url = page["next"]


def test_runs_are_listed_newest_first_and_filtered(api, mended):
    failed, queued = run(FAILS), start_by_hand(apply(FAILS.replace("Load", "Other")), {}, SYSTEM)

    def ids(query):
        return [each["id"] for each in every_result(api, f"runs/?limit=1&{query}")]

    assert ids("") == [queued.pk, failed.pk]
    assert ids("status=failed") == ids(f"workflow={failed.workflow_id}") == [failed.pk]
    assert api.get("runs/", status="lost").json()["error"]["field"] == "status"


def test_steps_and_their_output_come_in_pages(api):
    rows = [{"n": str(n)} for n in range(5)]
    done = run(f"""
        name: Loop
        steps:
        - {{action: rows, with: {{rows: {json.dumps(rows)}}}}}
        - {{action: for_each, steps: [{{action: log, with: {{message: "{{{{n}}}}"}}}}]}}
    """)

    steps = every_result(api, f"runs/{done.pk}/steps/?limit=3")
    output = every_result(api, f"runs/{done.pk}/steps/1/output/?limit=2")

    assert [each["action"] for each in steps] == ["rows", "for_each", *["log"] * 5]
    assert [each["values"] for each in output] == rows
    assert api.get(f"runs/{done.pk}/steps/9/output/").status_code == 404


def test_a_cancelled_run_does_nothing(api):
    queued = start_by_hand(apply(FAILS), {}, SYSTEM)

    assert api.post(f"runs/{queued.pk}/cancel/").json()["status"] == "cancelled"
    settle()
    assert logged() == []


@pytest.mark.parametrize(("how", "lines"), [("resume", 1), ("again", 2)])
def test_resume_goes_on_and_again_starts_over(api, mended, how, lines):
    failed = run(FAILS)
    mended.add("down")

    started = api.post(f"runs/{failed.pk}/{how}/")
    settle()

    assert api.get(started["Location"]).json()["status"] == "succeeded"
    assert logged() == ["first"] * lines


def test_a_run_under_way_cannot_be_resumed(api):
    assert api.post(f"runs/{start_by_hand(apply(FAILS), {}, SYSTEM).pk}/resume/").status_code == 409


def test_what_a_run_left_unprocessed_is_dismissed(api, inbox, mended):
    inbox.receive()
    failed = run(FAILS.replace("log, with: {message: first}", "save_emails, with: {mailbox: ops}"))

    answers = [api.post(f"runs/{failed.pk}/dismiss/").json() for _ in range(2)]

    assert answers == [{"dismissed": 1}, {"dismissed": 0}]


def test_a_run_that_closes_to_its_caller_is_not_started_again_under_its_key(api, monkeypatch):
    workflow, board = apply(FAILS), Vault.objects.create(name="Board", limited=True)
    monkeypatch.setattr("workflows.api.base.wait_for", lambda run, _: run.vaults.add(board))
    address, key = f"/api/v1/workflows/{workflow.pk}/run/", {"Idempotency-Key": "1"}

    for _ in range(2):
        reply = api.http.post(address, {}, "application/json", headers=key)
        assert (reply.status_code, Run.objects.count()) == (403, 1)
